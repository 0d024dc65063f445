"""A seeded sample of what op_database.py runs in full."""

import random

import pytest
import torch
from op_database import check_entry, entries_for, name_of

import tarry

ON_GPU = torch.tarry.get_device_name() != "cpu"


def sample_of(dtype, count):
    entries = random.Random(0).sample(entries_for(dtype), count // 8 if ON_GPU else count)
    return [pytest.param(entry, dtype, id=f"{name_of(entry)}-{dtype}") for entry in entries]


CASES = sample_of(torch.float32, 400) + sample_of(torch.bfloat16, 120) + sample_of(torch.int64, 120)


@pytest.mark.parametrize(("entry", "dtype"), CASES)
def test_it_is_not_wrong(entry, dtype):
    report = check_entry(entry, dtype, limit=2)
    assert report["verdict"] != "wrong", report["reason"]


def test_most_entries_are_compiled():
    entries = random.Random(1).sample(entries_for(torch.float32), 20 if ON_GPU else 80)
    verdicts = [check_entry(entry, torch.float32, limit=1)["verdict"] for entry in entries]
    assert verdicts.count("compiled") >= 0.7 * len(entries)


def test_a_wrong_rule_is_caught(monkeypatch):
    entry = next(each for each in entries_for(torch.float32) if name_of(each) == "erfinv")
    monkeypatch.setattr(tarry._decompositions, "find", lambda op: lambda x: x * 1)
    assert check_entry(entry, torch.float32)["verdict"] == "wrong"
