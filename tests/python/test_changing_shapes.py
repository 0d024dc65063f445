"""Loops whose shapes change stop compiling kernels, and give eager's results."""

import pytest
import torch
import transformers as hf
from conftest import assert_close

import tarry

CONFIG = hf.GPT2Config(vocab_size=67, n_embd=40, n_layer=2, n_head=4, n_positions=96)
# From 20 on, and none of them a size of the model's.
LENGTHS = [21, 33, 26, 58, 47, 23, 35, 52, 29, 61, 44, 38]


def model_on(device):
    torch.manual_seed(0)
    return hf.GPT2LMHeadModel(CONFIG).to(device).eval()


def fine_tune(device):
    model = model_on(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for length in LENGTHS:
        ids = torch.randint(67, [3, length]).to(device)
        mask = (torch.arange(length) < torch.tensor([[length], [20], [7]])).to(device)
        loss = model(ids, attention_mask=mask, labels=ids.where(mask, -100), use_cache=False).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        yield loss.item()


def generate(device):
    model = model_on(device)
    for length in LENGTHS:
        prompt = torch.randint(67, [1, length]).to(device)
        mask = torch.ones_like(prompt)
        yield model.generate(prompt, attention_mask=mask, max_new_tokens=6, pad_token_id=0).tolist()


def mask_and_go_on(device):
    for count in LENGTHS:
        x = torch.linspace(-1, 1, 64 * 5).view(64, 5).to(device)
        chosen = x[(torch.arange(64) < count).to(device)]
        yield (chosen.softmax(0) * chosen.mean(0)).cpu()


def slices(device):
    x = torch.linspace(-1, 1, 6 * 64).view(6, 64).to(device)
    for length in LENGTHS:
        yield x[:, 2 : 2 + length].tanh().logsumexp(1).cpu()


@pytest.mark.parametrize("loop", [fine_tune, generate, mask_and_go_on, slices])
def test_later_sizes_compile_no_kernel(loop):
    results, kernels = zip(
        *((result, tarry.metrics.kernel_compile_count()) for result in loop("tarry")), strict=True
    )
    assert_close(list(results), list(loop("cpu")))
    assert tarry.metrics.compile_count() >= len(LENGTHS)
    assert kernels[-1] == kernels[3]
