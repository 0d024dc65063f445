"""Tests that need the process to be on a dry device. test_dry.py runs them there."""

import inspect
import json
import operator
import os
import re
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import transformers
from conftest import ROOT, start_counting

import tarry

sys.path.append(str(ROOT / "benchmarks"))

import plan_published
import published


def test_seven_billion_weights_plan_in_little_host_memory():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    config = transformers.LlamaConfig(use_cache=False)
    with torch.device("tarry"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    assert model.num_parameters() > 6.7e9
    optimizer = torch.optim.AdamW(model.parameters())
    tokens = torch.randint(config.vocab_size, [1, 512]).to("tarry")
    start_counting()
    model(input_ids=tokens, labels=tokens).loss.backward()
    optimizer.step()

    assert tarry.max_memory_allocated() > 8 * model.num_parameters()
    flops = tarry.metrics.estimate()["flops"]["bfloat16"]
    assert flops == pytest.approx(6 * 512 * model.num_parameters(), rel=0.03)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 2**20, "kilobytes"


def test_three_billion_weights_train_on_long_sequences_in_80_gb():
    tarry.set_memory_limit("80GB")
    try:
        figures, _ = plan_published.plan(tarry, "llama3b", small=False)
    finally:
        tarry.set_memory_limit(None)
    assert 70e9 < figures["peak_bytes"] <= 80e9
    assert figures["flops"]["bfloat16"] < 1.35 * 6 * 8 * 4096 * 3.6e9


@pytest.mark.parametrize("name", published.JOBS)
def test_a_published_model_plans_with_no_fallback(name):
    figures, table = plan_published.plan(tarry, name, small=True)
    assert figures["fallbacks"] == []
    assert figures["flops"]["bfloat16"] > 0.9 * sum(figures["flops"].values())
    assert sum(row["seconds"] for row in figures["work"]) == pytest.approx(figures["seconds"])
    assert "(backward)" in table


def test_a_model_may_look_at_its_mask_but_not_at_its_loss():
    mask = torch.tensor([[1, 1, 0], [1, 0, 0]]).to("tarry")
    x = torch.randn(2, 3, device="tarry")
    assert not mask.all()
    assert mask.float().mean(1).tolist() == pytest.approx([2 / 3, 1 / 3])
    assert x[mask.bool()].shape == (3,)
    with pytest.raises(RuntimeError, match="dry device dry:h100"):
        x.sum().item()
    assert torch.tarry.get_device_name() == "dry:h100"


def test_flops_of_a_convolution_and_of_causal_attention():
    def flops_of(compute, *shapes):
        options = {"device": "tarry", "dtype": torch.bfloat16, "requires_grad": True}
        operands = [torch.randn(shape, **options) for shape in shapes]
        start_counting()
        _kept = compute(*operands)
        tarry.mark_step()
        forward = tarry.metrics.estimate()["flops"]["bfloat16"]
        start_counting()
        compute(*operands).square().sum().backward()
        return forward, tarry.metrics.estimate()["flops"]["bfloat16"] - forward

    def convolve(x, w):
        return torch.nn.functional.conv2d(x, w, stride=2, padding=1, groups=2)

    def attend(q, k, v):
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)

    forward = 2 * (8 * 64 * 16 * 16) * (16 * 3 * 3)
    assert flops_of(convolve, [8, 32, 32, 32], [64, 16, 3, 3]) == (forward, 2 * forward)
    forward = 4 * 2 * 4 * 512 * 512 * 64 // 2
    assert flops_of(attend, *3 * [[2, 4, 512, 64]]) == (forward, 2.5 * forward)


def test_a_kernel_has_its_line_in_both_passes():
    layer = torch.nn.Linear(256, 128, bias=False).to("tarry")
    x = torch.randn(64, 256, device="tarry")
    tarry.mark_step()
    first = inspect.currentframe().f_lineno + 2
    with tarry.Profile() as profile:
        y = x.exp()
        y = layer(y)
        y.cos().sum().backward()

    def lines_of(word):
        found = {line for row in profile.rows() if word in row["work"] for line in row["lines"]}
        return {line.removeprefix(f"{__file__}:") for line in found}

    assert lines_of("exp") == {f"{first}"}
    assert lines_of("matmul") == {f"{first + 1}", f"{first + 1} (backward)"}
    assert f"{first + 2} (backward)" in lines_of("sin")
    [entry] = [e for e in tarry.cache.entries() if e["cut"].endswith(f"{__file__}:{first + 2}")]
    shown = tarry.cache.show(entry["hash"])
    assert f"{__file__}:{first + 1} (backward)" in json.dumps(shown["estimate"]["breakdown"])


def test_a_job_that_would_not_fit_says_what_is_alive():
    w = torch.randn(4096, 4096, device="tarry", requires_grad=True)
    y = torch.randn(2**21, 4096, device="tarry")
    tarry.mark_step()
    line = inspect.currentframe().f_lineno + 2
    for _ in range(8):
        y = (y @ w).tanh()
    alive = rf"(?s)at its peak.*temporary +f32\[2097152,4096\] +dry_job.py:{line}"
    with pytest.raises(torch.OutOfMemoryError, match=alive):
        y.sum().backward()


# The bytes that kernels move, the bytes at the peak, and the modelled seconds.
BUDGETS = {"gpt2": (32e9, 8e9, 36e-3), "resnet50": (75e9, 14e9, 40e-3)}


def spills_of(ptx):
    command = [os.environ.get("PTXAS", "ptxas"), "-v", "-arch=sm_90", "-o", os.devnull, "-"]
    report = subprocess.run(command, input=ptx, check=True, capture_output=True, text=True).stderr
    return sum(map(int, re.search(r"(\d+) bytes spill stores, (\d+) bytes", report).groups()))


@pytest.mark.parametrize("name", published.JOBS)
def test_a_real_size_keeps_to_its_budget_and_spills_nothing(name):
    earlier = {entry["hash"] for entry in tarry.cache.entries()}
    figures, _ = plan_published.plan(tarry, name, small=False)
    assert figures["fallbacks"] == []
    assert figures["flops"]["bfloat16"] >= 0.99 * sum(figures["flops"].values())
    if name in BUDGETS:
        spent = figures["kernel_bytes"], figures["peak_bytes"], figures["seconds"]
        assert all(map(operator.le, spent, BUDGETS[name])), spent
    if name != "resnet50":
        in_libraries = sum(row["seconds"] for row in figures["work"] if row["flops"])
        assert figures["seconds"] <= 2 * in_libraries

    graphs = {entry["hash"] for entry in tarry.cache.entries()} - earlier
    modules = "".join(tarry.cache.stage(graph, "ptx") for graph in graphs).split(".version ")[1:]
    kernels = {re.search(r"\.entry (\w+)", each)[1]: f".version {each}" for each in modules}
    assert len(kernels) > 20
    with ThreadPoolExecutor(2) as pool:
        spills = dict(zip(kernels, pool.map(spills_of, kernels.values()), strict=True))
    assert {kernel: count for kernel, count in spills.items() if count} == {}
