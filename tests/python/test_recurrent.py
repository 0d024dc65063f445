"""nn.LSTM, nn.GRU and nn.RNN, which the device records a layer at a time."""

import pytest
import torch
from conftest import assert_as_eager, assert_close
from torch import nn
from torch.nn.utils import rnn
from torch.utils import _pytree
from torch.utils.checkpoint import checkpoint

import tarry


def rectified_rnn(*sizes, **options):
    return nn.RNN(*sizes, nonlinearity="relu", **options)


each_kind = pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN, rectified_rnn])


def random_like(x):
    return torch.randn(x.shape, dtype=x.dtype).to(x.device)


def results_and_gradients(layer, x, state=None, use=lambda results: results):
    results = use([y for y in _pytree.tree_leaves(layer(x, state)) if y is not None])
    results = [y for y in results if y.is_floating_point()]
    given = [x.data if isinstance(x, rnn.PackedSequence) else x, *_pytree.tree_leaves(state)]
    leaves = [each for each in (*given, *layer.parameters()) if each is not None]
    leaves = [each for each in leaves if each.requires_grad]
    return results, torch.autograd.grad(results, leaves, [random_like(y) for y in results])


def random_state(layer, batch, device):
    shape = (layer.num_layers * (1 + layer.bidirectional), batch, layer.hidden_size)
    parts = [torch.randn(shape).to(device).requires_grad_() for _ in range(2)]
    return tuple(parts) if isinstance(layer, nn.LSTM) else parts[0]


@each_kind
@pytest.mark.parametrize("steps", [2, 5])
@pytest.mark.parametrize(
    "options",
    [{"bias": False}, {"num_layers": 2, "bidirectional": True, "batch_first": True}],
    ids=["plain", "stacked"],
)
def test_padded_sequences(kind, steps, options):
    def program(device):
        layer = kind(3, 4, **options).to(device)
        x = torch.randn(steps, steps, 3).to(device).requires_grad_()
        results, gradients = results_and_gradients(layer, x, random_state(layer, steps, device))
        return results, gradients, [y.stride() for y in results]

    assert_as_eager(program)


@each_kind
def test_packed_sequences_of_unequal_lengths(kind):
    def program(device):
        layer = kind(3, 4, num_layers=2, bidirectional=True).to(device)
        x = torch.randn(5, 4, 3).to(device).requires_grad_()
        packed = rnn.pack_padded_sequence(x, [2, 5, 1, 2], enforce_sorted=False)
        return results_and_gradients(layer, packed, random_state(layer, 4, device))

    assert_as_eager(program)


@each_kind
def test_a_loss_of_the_last_state_alone_with_a_frozen_weight(kind):
    def program(device):
        layer = kind(3, 4).to(device)
        layer.weight_hh_l0.requires_grad_(False)
        return results_and_gradients(layer, torch.randn(6, 3).to(device), use=lambda y: y[-1:])

    assert_as_eager(program)


@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_an_lstm_that_projects_its_output():
    def program(device):
        layer = nn.LSTM(3, 4, proj_size=2).to(device)
        return results_and_gradients(layer, torch.randn(5, 2, 3).to(device))

    assert_as_eager(program)


@each_kind
def test_a_penalty_on_the_gradient_has_a_gradient(kind):
    def program(device):
        layer = kind(3, 4, bidirectional=True).to(device)
        x = torch.randn(4, 2, 3).to(device).requires_grad_()
        y = layer(rnn.pack_padded_sequence(x, [4, 2]))[0].data
        (slope,) = torch.autograd.grad(y.square().sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), [x, *layer.parameters()])

    assert_as_eager(program)


@each_kind
def test_dropout_between_layers_draws_what_a_checkpoint_does(kind):
    """A checkpoint runs PyTorch's own composition."""
    layer, x = kind(3, 4, num_layers=3, dropout=0.5).to("tarry"), torch.randn(5, 2, 3).to("tarry")
    torch.manual_seed(0)
    composed = checkpoint(layer, x, use_reentrant=False)
    torch.manual_seed(0)
    assert_close(layer(x), composed)
    assert not torch.allclose(layer.eval()(x)[0], composed[0])


@each_kind
def test_autocast_gives_16_bits_and_float32_gradients(kind):
    layer, x = kind(3, 4).to("tarry"), torch.randn(5, 2, 3).to("tarry")
    exact = layer(x)[0]
    with torch.autocast("tarry", torch.bfloat16):
        rounded = layer(x)[0]
    assert rounded.dtype == torch.bfloat16
    ours, wanted = (
        (y.float(), torch.autograd.grad(y.sum(), layer.weight_hh_l0)) for y in (rounded, exact)
    )
    assert_close(ours, wanted, rtol=0.02, atol=0.02)


@each_kind
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_only_the_hidden_state_has_a_matmul_in_each_step(kind, mode):
    layer, x = kind(3, 4).to("tarry"), torch.randn(20, 2, 3).to("tarry")
    tarry.mark_step()
    with tarry.Profile() as profile, mode():
        layer(x)[0].cpu()
    assert sum(row["calls"] for row in profile.rows() if "matmul" in row["work"]) == 21


def update_the_output(layer, x):
    with torch.no_grad():
        y = layer(x)[0]
    y += x
    return y


def update_the_input(layer, x):
    z = x * 2
    z += layer.requires_grad_(False)(z)[0]
    return torch.autograd.grad(z.square().sum(), x)


def infer_with_gradients_enabled(layer, x):
    with torch.inference_mode(), torch.enable_grad():
        return layer(x)[0]


def go_back_under_hooks(layer, x):
    y = layer(x)[0]
    with torch.autograd.graph.save_on_cpu():
        return torch.autograd.grad(y.square().sum(), x)


def go_back_twice(layer, x):
    y = layer(x)[0].relu_()
    return [torch.autograd.grad(each.sum(), x, retain_graph=True) for each in (y, y * y)]


def go_back_in_a_batch(layer, x):
    slopes = torch.randn(2, *x.shape).to(x.device)
    return torch.autograd.grad(layer(x)[0], x, slopes, is_grads_batched=True)


def compile_around_it(layer, x):
    function = torch.compile(lambda x: layer(x.sin())[0].cos().sum(), backend="eager")
    return torch.autograd.grad(function(x), x)


@pytest.mark.parametrize(
    "use",
    [
        update_the_output,
        update_the_input,
        infer_with_gradients_enabled,
        go_back_under_hooks,
        go_back_twice,
        go_back_in_a_batch,
        compile_around_it,
    ],
)
def test_a_layer_behaves_as_its_ops_would(use):
    assert_as_eager(
        lambda device: use(
            nn.GRU(3, 3).to(device), torch.randn(5, 2, 3).to(device).requires_grad_()
        )
    )


@each_kind
def test_a_state_of_another_dtype_is_not_converted_in_silence(kind):
    layer = kind(3, 4).to("tarry")
    state = _pytree.tree_map(torch.Tensor.double, random_state(layer, 2, "tarry"))
    with pytest.raises(RuntimeError):
        layer(torch.randn(5, 2, 3).to("tarry"), state)
