"""What eager PyTorch refuses, the device refuses, and at no cost to the calls that it takes."""

import json
import math
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

import tarry


def test_the_databases_error_inputs_and_seeded_mistakes_are_refused():
    script = Path(__file__).with_name("op_refusals.py")
    done = subprocess.run(
        [sys.executable, script, "--samples", "1"], check=False, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    totals = json.loads(done.stdout)
    assert totals["error input"] > 800
    assert totals["refused by eager"] > 5000


# Each takes a function that makes ones of a shape and a dtype. Sizes over 8 are shrunk for a trial.
MISTAKES = {
    "softmax of integers": lambda t: t(20, torch.long).softmax(0),
    "log_softmax of bools": lambda t: t(20, torch.bool).log_softmax(0),
    "index_add of too many": lambda t: t(20).index_add(0, t(2, torch.long), t(3)),
    "index_add of no axes": lambda t: t(20).index_add(0, t(1, torch.long), t(())),
    "index_add of a column": lambda t: t((20, 30)).index_add(0, t(2, torch.long), t((2, 1))),
    "layer_norm": lambda t: F.layer_norm(t(20), [20], t(20, torch.double)),
    "layer_norm's bias": lambda t: F.layer_norm(t(2, torch.half), [2], t(2), t(2, torch.half)),
    "group_norm": lambda t: F.group_norm(t((2, 4, 3)), 2, t(4, torch.bfloat16)),
    "batch_norm": lambda t: F.batch_norm(t((2, 4), torch.double), t(4), t(4)),
    "full": lambda t: t(1, torch.half).new_full([2], 65505),
    "masked_fill": lambda t: t(20, torch.int8).masked_fill(t(20, torch.bool), 128),
    "masked_fill of one": lambda t: t(1, torch.half).masked_fill(t(1, torch.bool), 1e9),
    "masked_fill from the host": lambda t: t(2, torch.uint8).masked_fill(
        t(2, torch.bool), torch.tensor(300)
    ),
    "index_fill from the host": lambda t: t(2, torch.half).index_fill(
        0, t(1, torch.long), torch.tensor(1e9)
    ),
    "alpha": lambda t: t(20, torch.int8).add(t(20, torch.int8), alpha=300),
    "floor into a wider dtype": lambda t: torch.floor(t(20), out=t(20, torch.double)),
    "signbit into floats": lambda t: torch.signbit(t(20), out=t(20)),
    "a list of bools": lambda t: torch._foreach_sub([t(2), t(2, torch.bool)], 1),
    "elu of integers": lambda t: F.elu(t((300, 200), torch.long)),
    "glu of an odd size": lambda t: F.glu(t((300, 201))),
    "huber_loss's delta": lambda t: F.huber_loss(t(300), t(300), delta=-1),
    "kthvalue past the end": lambda t: t(300).kthvalue(301),
    "addr_ that would grow": lambda t: t(()).addr_(t(2), t(3)),
    "avg_pool3d's window": lambda t: F.avg_pool3d(t((1, 4, 1, 4)), 3, padding=1),
    "a shifted copy": lambda t: (x := t(20))[1:].copy_(x[:-1]),
    "a shifted sum of lists": lambda t: torch._foreach_add_([(x := t(20))[1:]], [x[:-1]]),
    "gather over its source": lambda t: torch.gather(x := t(2), 0, t(2, torch.long), out=x),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_raises_eagers_error_every_time(name):
    def error_on(device):
        with pytest.raises((RuntimeError, IndexError)) as caught:
            MISTAKES[name](lambda shape, dtype=None: torch.ones(shape, dtype=dtype, device=device))
        return caught.type

    assert error_on("tarry") is error_on("tarry") is error_on("cpu")


def test_a_number_is_checked_after_another_was_taken():
    x = torch.ones(4, dtype=torch.int8, device="tarry")
    assert x.add(x, alpha=100).tolist() == [101] * 4
    with pytest.raises(RuntimeError, match="overflow"):
        x.add(x, alpha=200)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int32, torch.half])
def test_a_fill_checks_a_value_that_is_on_the_device(dtype):
    def outcome(fill, value, device):
        try:
            return str(fill(torch.ones(2, dtype=dtype, device=device), value.to(device)).tolist())
        except RuntimeError:
            return "refused"

    for fill in (
        lambda x, value: x.masked_fill(x > 0, value),
        lambda x, value: x.index_fill(0, x[:1].long(), value),
    ):
        for number in (-256, -255, 127, 300, 2**31, -0.5, 255.5, 1e9, math.inf, math.nan):
            value = torch.tensor(number)
            assert outcome(fill, value, "tarry") == outcome(fill, value, "cpu"), number


def test_a_fill_records_no_check_of_a_value_that_must_fit():
    x = torch.ones(2, device="tarry")
    for value in (x[0], x[0].half(), x[0].long(), torch.tensor(2.0).double()):
        assert "f64" not in tarry.pending_graph(x.masked_fill(x > 0, value))


def test_a_mistake_is_refused_after_a_good_call_on_the_same_tensors():
    x = torch.ones(2, 8, 48, 48, device="tarry")
    F.unfold(x, 7, dilation=2)
    with pytest.raises(RuntimeError, match="padding"):
        F.unfold(x, 7, dilation=2, padding=-1)


def test_good_calls_are_checked_without_a_read_or_a_draw():
    x = torch.ones(300, 200, device="tarry") * 2
    counts = x.long()
    state = torch.get_rng_state()
    torch.maximum(x, x + counts, out=x)
    F.glu(F.elu(x.half())).kthvalue(70)
    F.interpolate(x[None], size=1000, mode="linear")
    F.pixel_shuffle(x.view(12, 50, 100), 2)
    F.unfold(x[None], 7, dilation=3)
    torch.narrow_copy(x, 0, 140, 150)
    torch.histc(counts % 3)
    x.cauchy_()
    assert tarry.metrics.graph_count() == 0
    assert torch.get_rng_state().equal(state)


def test_a_result_over_its_operand_is_asked_about_once():
    x = torch.ones(3, device="tarry")
    torch.cumsum(x, 0, out=x)
    tarry.metrics.clear_all()
    torch.cumsum(x, 0, out=x)
    assert tarry.metrics.graph_count() == 0
    assert x.tolist() == [1, 3, 6]


@pytest.mark.parametrize("shape", [(2**40, 2**22), (2**31,) * 3, (2**62,), (0, 2**62, 2**62)])
def test_sizes_beyond_any_memory_raise(shape):
    with pytest.raises(RuntimeError):
        (torch.ones(1, device="tarry").expand(shape) + 1).cpu().view(1)


def test_a_cells_gradient_raises_for_a_workspace_of_another_size():
    x = torch.ones(2, 2, device="tarry")
    with pytest.raises(RuntimeError):
        torch.ops.aten._thnn_fused_gru_cell_backward(x, x, False)
    with pytest.raises(RuntimeError):
        torch.ops.aten._thnn_fused_lstm_cell_backward_impl(x, x, x, x, x, False)


@pytest.mark.filterwarnings("ignore::tarry.FallbackWarning")
def test_a_composite_that_reads_addresses_runs_on_the_cpu():
    def draws_and_range(device):
        state = torch.zeros(2, 30, dtype=torch.long, device=device)
        torch._sobol_engine_initialize_state_(state, 2)
        draws, _ = torch._sobol_engine_draw(state[:, 0] * 0, 4, state, 2, 0, torch.float)
        bounds = torch.choose_qparams_optimized(draws.flatten(), 8, 4, 0.5, 8)
        return [each.tolist() for each in (draws, *bounds)]

    assert draws_and_range("tarry") == draws_and_range("cpu")
