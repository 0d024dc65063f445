"""What is recorded in one go, past PyTorch's dispatcher, behaves as the ops that it stands for."""

import copy
import io

import pytest
import torch
from conftest import assert_as_eager, assert_close
from torch import nn, optim
from torch.autograd import forward_ad
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import tarry


def operands(device, shape=(3, 5), dtype=torch.float32):
    return [torch.randn(each).to(device, dtype).requires_grad_() for each in [shape, (4, 5), (4,)]]


@pytest.mark.parametrize("shape", [[5], [3, 5], [2, 3, 5], [0, 5]])
def test_linear_is_the_same_with_and_without_gradients(shape):
    layer, x = torch.nn.Linear(5, 4).to("tarry"), torch.randn(shape, device="tarry")
    with torch.no_grad():
        quick = layer(x)
        with pytest.raises(RuntimeError, match="cannot be multiplied"):
            layer(torch.ones(2, 6, device="tarry"))
    assert quick.cpu().equal(layer(x).cpu())


def test_linear_without_gradients_still_carries_tangents_and_is_counted():
    layer, x = torch.nn.Linear(5, 4).to("tarry"), torch.randn(3, 5, device="tarry")
    with torch.no_grad():
        with forward_ad.dual_level():
            tangent = forward_ad.unpack_dual(layer(forward_ad.make_dual(x, x))).tangent
        assert_close(tangent, x @ layer.weight.T)
        with FlopCounterMode(display=False) as counter:
            layer(x)
    assert counter.get_total_flops() == 2 * 3 * 5 * 4


@pytest.mark.parametrize("shape", [[5], [3, 5], [2, 3, 5]])
@pytest.mark.parametrize("frozen", [None, 0, 1, 2])
@pytest.mark.parametrize("count", [2, 3])
def test_linear_has_one_node_and_eagers_gradients(shape, frozen, count):
    def program(device):
        given = operands(device, shape)
        if frozen is not None:
            given[frozen].requires_grad_(False)
        y = linear(*given[:count])
        assert (y.grad_fn.name() == "LinearBackward") == (device == "tarry")
        y.relu_().square().sum().backward()
        return y, [each.grad for each in given]

    assert_as_eager(program)


def test_linear_has_second_and_batched_derivatives():
    def program(device):
        given = operands(device, (2, 3, 5), torch.float64)
        y = linear(*given)
        seeds = torch.randn(2, *y.shape).to(y)
        batched = torch.autograd.grad(y, given, seeds, retain_graph=True, is_grads_batched=True)
        first = torch.autograd.grad(y.sin().sum(), given, create_graph=True)
        return batched, torch.autograd.grad(sum(each.square().sum() for each in first), given)

    assert_as_eager(program)


def test_linear_is_transformed_by_torch_func():
    def program(device):
        x, weight, bias = (each.detach() for each in operands(device))
        of_sample = torch.func.grad(lambda w, row: linear(row, w, bias).square().sum())
        return torch.func.vmap(of_sample, (None, 0))(weight, x)

    assert_as_eager(program)


def test_linear_under_autocast_gives_gradients_of_its_operands_dtype():
    def program(device):
        given = [each.detach().round().requires_grad_() for each in operands(device)]
        with torch.autocast(device, torch.bfloat16):
            y = linear(*given)
        y.sum().backward()
        return y, [each.grad for each in given]

    assert_as_eager(program)


def test_linear_saves_only_what_it_needs_and_checks_that():
    x, weight, bias = operands("tarry")
    frozen = weight.detach()
    loss = linear(x, frozen, bias).sum()
    x.detach().zero_()
    loss.backward(retain_graph=True)
    assert_close(x.grad, frozen.sum(0).expand(3, 5))
    frozen.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()

    loss = linear(x, weight, bias).sum()
    loss.backward()
    with pytest.raises(RuntimeError, match="a second time"):
        loss.backward()


def test_a_mode_around_only_the_backward_of_linear_sees_its_products():
    given = operands("tarry")
    for y in [linear(*given), checkpoint(linear, *given, use_reentrant=False)]:
        with FlopCounterMode(display=False) as counter:
            y.sum().backward()
        assert counter.get_total_flops() == 2 * (2 * 3 * 5 * 4)


@pytest.fixture
def taken(monkeypatch):
    """What the bridge answered to each step that it was offered."""
    answers, step_adam = [], tarry._bridge.step_adam

    def noted(*arguments):
        answers.append(step_adam(*arguments))
        return answers[-1]

    monkeypatch.setattr(tarry._bridge, "step_adam", noted)
    return answers


def trained(device, kind, dtype=torch.float32, **options):
    """The weights and the state after a few steps, one of which leaves a weight out."""
    starts = [torch.randn(3, 4).T, torch.randn(5), torch.randn([])]
    weights = [each.to(device, dtype).requires_grad_() for each in starts]
    optimizer = kind(weights, **{"lr": 0.1, "weight_decay": 0.2} | options)
    for step in range(4):
        optimizer.zero_grad()
        sum(each.sin().sum() for each in weights[1 if step == 1 else 0 :]).backward()
        optimizer.step()
        optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    return weights, optimizer.state_dict()["state"]


@pytest.mark.parametrize("kind", [optim.Adam, optim.AdamW])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_adam_steps_at_once_to_eagers_weights_and_state(kind, dtype, taken):
    assert_as_eager(lambda device: trained(device, kind, dtype))
    assert taken == [False] * 4 + [True] * 4  # The CPU's steps come first.


@pytest.mark.parametrize(
    "options",
    [
        {"foreach": True},
        {"foreach": False},
        {"amsgrad": True},
        {"maximize": True},
        {"betas": (0.0, 0.9)},
        {"lr": torch.tensor(0.1)},
    ],
)
def test_other_forms_of_adam_are_left_to_pytorch(options, taken):
    assert_as_eager(lambda device: trained(device, optim.AdamW, **options))
    assert not any(taken)


@pytest.mark.parametrize("size", [1, 2, 3, 2**62])
@pytest.mark.parametrize("dim", [0, -1])
def test_split_gives_eagers_views(size, dim):
    def pieces(device):
        x = torch.arange(20.0).to(device).view(4, 5)[1:].T
        return [(each, each.stride(), each.storage_offset()) for each in x.split(size, dim)]

    assert_as_eager(pieces)


def test_adam_at_once_is_noticed_by_autograd_and_compiles_once(taken):
    weight = torch.ones(2, device="tarry", requires_grad=True)
    optimizer = optim.AdamW([weight])
    weight.grad = torch.ones(2).to("tarry")
    for _ in range(2):
        optimizer.step()
    optimizer.param_groups[0]["lr"] = 0.5
    with tarry.no_compile_guard():
        optimizer.step()
    loss = weight.square().sum()
    optimizer.step()
    assert taken == [True] * 4
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("kind", [optim.AdamW, optim.NAdam, optim.RAdam, optim.Adamax])
def test_a_state_that_is_loaded_onto_the_device_gives_the_same_steps(kind):
    gradients = torch.randn(4, 500).to("tarry")

    def descend(optimizer, gradients):
        (weight,) = optimizer.param_groups[0]["params"]
        for weight.grad in gradients:
            optimizer.step()
        return weight

    whole = kind([torch.zeros(500, device="tarry")], lr=0.1)
    resumed = kind([descend(whole, gradients[:2]).clone()])
    torch.save(whole.state_dict(), file := io.BytesIO())
    resumed.load_state_dict(torch.load(io.BytesIO(file.getvalue()), map_location="tarry"))
    assert descend(resumed, gradients[2:]).tolist() == descend(whole, gradients[2:]).tolist()


def test_modes_see_the_ops_of_adam(taken):
    class Noting(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **(kwargs or {}))

    seen, layer = [], nn.Linear(2, 2).to("tarry")
    optimizer = optim.Adam(layer.parameters())
    layer(torch.ones(2, device="tarry")).sum().backward()
    with Noting():
        optimizer.step()
    with FlopCounterMode(display=False):
        optimizer.step()
    assert torch._foreach_addcdiv_ in seen
    assert not any(taken)
