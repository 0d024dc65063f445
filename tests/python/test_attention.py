"""Attention under PyTorch's other features."""

import pytest
import torch
import torch.nn.functional as F
from conftest import assert_as_eager, assert_close
from torch._subclasses import FakeTensorMode
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import tarry

CALLS = {
    "plain": {},
    "causal": {"is_causal": True, "scale": 0.3},
    "grouped": {"enable_gqa": True},
    "biased": {},
}


def operands(device, name="plain"):
    heads = 2 if name == "grouped" else 4
    sizes = [(2, 4, 5, 8), (2, heads, 7, 8), (2, heads, 7, 8)] + [(4, 5, 7)] * (name == "biased")
    return [torch.randn(each).to(device).requires_grad_() for each in sizes]


@pytest.mark.parametrize("name", CALLS)
def test_second_derivatives(name):
    def program(device):
        inputs = operands(device, name)
        with sdpa_kernel(SDPBackend.MATH if device == "cpu" else SDPBackend.FLASH_ATTENTION):
            y = F.scaled_dot_product_attention(*inputs, **CALLS[name])
        slopes = torch.autograd.grad(y.square().sum(), inputs, create_graph=True)
        return slopes, torch.autograd.grad(sum(each.square().sum() for each in slopes), inputs)

    assert_as_eager(program, rtol=1e-4, atol=1e-3)


def test_differentiable_gradients_drop_the_same_weights():
    inputs = operands("tarry", "grouped")
    y = F.scaled_dot_product_attention(*inputs, dropout_p=0.4, enable_gqa=True).square().sum()
    assert_close(torch.autograd.grad(y, inputs, create_graph=True), torch.autograd.grad(y, inputs))


def test_sdpa_kernel_chooses():
    inputs = operands("tarry")
    for backend, is_fused in [(SDPBackend.MATH, False), (SDPBackend.EFFICIENT_ATTENTION, True)]:
        with sdpa_kernel(backend):
            y = F.scaled_dot_product_attention(*inputs)
        assert ("attention" in tarry.pending_graph(y)) == is_fused


@pytest.mark.filterwarnings("ignore:`torch.jit.script`")
def test_function_transforms():
    def program(device):
        q, k, v = (each.detach() for each in operands(device))

        def attend(x):
            return F.scaled_dot_product_attention(x, k, v)

        def transformed():
            per_sample = torch.func.vmap(torch.func.grad(lambda x: attend(x).square().sum()))
            return per_sample(torch.stack([q, -q])), torch.func.jvp(attend, (q,), (q.cos(),))

        return sdpa_kernel(SDPBackend.MATH)(transformed)() if device == "cpu" else transformed()

    assert_as_eager(program, atol=1e-4)


def test_flops_are_counted():
    inputs = operands("tarry")
    with FlopCounterMode(display=False) as counter:
        F.scaled_dot_product_attention(*inputs).sum().backward()
    assert counter.get_total_flops() == 7 * 2 * (2 * 4 * 5 * 7 * 8)


@pytest.mark.parametrize("rate", [0.0, 0.5])
@pytest.mark.parametrize("heads", [2, 4])
def test_fake_tensors_have_the_real_strides(rate, heads):
    def strides():
        x = torch.empty(2, 5, 4 + 2 * heads, 8, device="tarry", requires_grad=True)
        inputs = [each.transpose(1, 2) for each in x.split([4, heads, heads], 2)]
        y = F.scaled_dot_product_attention(*inputs, dropout_p=rate, enable_gqa=True)
        return [each.stride() for each in (y, *torch.autograd.grad(y.sum(), inputs))]

    with FakeTensorMode():
        fake = strides()
    assert fake == strides()


@pytest.mark.parametrize("is_causal", [False, True])
def test_jagged_sequences_attend_only_to_themselves(is_causal):
    rows = torch.randn(9, 2, 8, requires_grad=True)
    eager = torch.cat(
        [
            F.scaled_dot_product_attention(x, x, 2 * x, is_causal=is_causal).transpose(0, 1)
            for x in rows.transpose(0, 1).split([3, 1, 5], 1)
        ]
    )
    ours = rows.detach().to("tarry").requires_grad_()
    offsets = torch.tensor([0, 3, 4, 9], device="tarry")
    x = torch.nested.nested_tensor_from_jagged(ours, offsets).transpose(1, 2)
    result = (F.scaled_dot_product_attention(x, x, 2 * x, is_causal=is_causal) + x).transpose(1, 2)
    result.values().square().sum().backward()
    (eager + rows).square().sum().backward()
    assert_close((result.values(), ours.grad), (eager + rows, rows.grad))
    assert tarry.metrics.executed_fallback_ops() == []
