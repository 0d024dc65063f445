"""Where time and memory went."""

import gzip
import inspect
import json
import re

import pytest
import torch
from torch import nn

import tarry


def this_line():
    return inspect.currentframe().f_back.f_lineno


@pytest.mark.parametrize("name", ["trace.json", "trace.json.gz"])
def test_the_profiler_shows_each_kernel_with_its_line(name, tmp_path):
    x = torch.ones(64, 32).to("tarry").requires_grad_()
    with torch.profiler.profile() as profile:
        line, y = this_line(), x @ x.T
        y.tanh().sum().backward()
    rows = {each.key: each for each in profile.key_averages() if each.self_device_time_total > 0}
    assert rows[f"matmul [64,32] by [32,64] at test_profiles.py:{line}"].count == 1
    assert any(key.endswith(f":{line} (backward)") for key in rows)
    assert "Self TARRY" in profile.key_averages().table()

    profile.export_chrome_trace(str(tmp_path / name))
    with (gzip.open if name.endswith("gz") else open)(tmp_path / name) as file:
        events = json.load(file)["traceEvents"]
    recorded = next(each for each in events if each["name"] == "aten::mm")
    ran = next(each for each in events if each["name"].startswith("matmul [64,32]"))
    assert ran["args"]["lines"] == [f"{__file__}:{line}"]
    assert recorded["ts"] < ran["ts"] < recorded["ts"] + 600e6


def test_a_schedule_profiles_only_its_active_steps():
    x, counts = torch.ones(8, 8).to("tarry"), []

    def count(profile):
        counts.append(sum(each.name.startswith("matmul") for each in profile.events()))

    schedule = torch.profiler.schedule(wait=1, warmup=1, active=2)
    with torch.profiler.profile(schedule=schedule, on_trace_ready=count) as profile:
        for _ in range(8):
            (x @ x).sum().item()
            profile.step()
    assert counts == [2, 2]


def test_a_profile_of_the_cpu_is_as_it_was():
    with torch.profiler.profile() as profile:
        torch.ones(2).sum()
    assert "TARRY" not in profile.key_averages().table()


def test_the_memory_report_names_parameters_modules_and_lines(monkeypatch):
    monkeypatch.setattr(tarry._names, "_searches_left", 1)
    model = nn.ModuleDict({"wide": nn.Sequential(nn.Linear(1000, 1000), nn.Linear(1000, 1000))})
    optimizer = torch.optim.AdamW(model.to("tarry").parameters())
    for rows in (1, 3000):
        optimizer.zero_grad()
        line, y = this_line(), model["wide"](torch.ones(rows, 1000, device="tarry")).tanh().sum()
        y.backward()
        optimizer.step()
    assert "(wide.0.weight.exp_avg)" in tarry.pending_graph(
        optimizer.state[model["wide"][0].weight]["exp_avg"] + 1
    )

    now, _, at_peak = tarry.memory_report().partition("The peak was")
    assert "32.0 MB  wide.*\n" in now
    assert "4.0 MB  wide.1.weight.grad\n" in now
    assert re.search(rf"temporary +f32\[3000,1000\] +test_profiles.py:{line}", at_peak)
    assert re.search(r"input +f32\[1000,1000\] +wide.0.weight and others", at_peak)
