"""A seeded sample of what op_database.py runs in full."""

import random

import pytest
import torch
from op_database import DTYPES, check_entry, entries_for, name_of

import tarry

ON_GPU = torch.tarry.get_device_name() != "cpu"


def sample_of(name, count):
    dtype = getattr(torch, name)
    entries = random.Random(name).sample(entries_for(dtype), count // 8 if ON_GPU else count)
    return [pytest.param(entry, dtype, id=f"{name_of(entry)}-{name}") for entry in entries]


def entry_named(name):
    return next(each for each in entries_for(torch.float32) if name_of(each) == name)


CASES = [case for name in DTYPES for case in sample_of(name, 220 if name == "float32" else 40)]


@pytest.mark.parametrize(("entry", "dtype"), CASES)
def test_it_is_not_wrong(entry, dtype):
    report = check_entry(entry, dtype, limit=1, layouts=["given", "mixed"])
    assert report["verdict"] != "wrong", report["reason"]


def test_more_entries_have_eagers_strides():
    entries = random.Random(2).sample(entries_for(torch.float32), 12 if ON_GPU else 100)
    reports = (
        check_entry(entry, torch.float32, limit=2, layouts=["channels_last", "mixed"], values=None)
        for entry in entries
    )
    assert [report for report in reports if report["verdict"] == "wrong"] == []


def test_most_entries_are_compiled():
    entries = random.Random(1).sample(entries_for(torch.float32), 20 if ON_GPU else 80)
    reports = [check_entry(entry, torch.float32, limit=1, layouts=["given"]) for entry in entries]
    assert sum(report["verdict"] == "compiled" for report in reports) >= 0.7 * len(entries)


def test_a_wrong_rule_is_caught(monkeypatch):
    monkeypatch.setattr(tarry._decompositions, "find", lambda *_: lambda x: x * 1)
    assert check_entry(entry_named("erfinv"), torch.float32)["verdict"] == "wrong"


def test_wrong_strides_are_caught_with_no_compile(monkeypatch):
    def contiguous_off_the_cpu(x):
        return x.neg() if x.is_cpu else x.neg().contiguous()

    entry = entry_named("neg")
    monkeypatch.setattr(entry, "op", contiguous_off_the_cpu)
    with tarry.no_compile_guard():
        report = check_entry(entry, torch.float32, values=None)
    assert report["reason"].startswith("result 0: strides")
