"""Errors that depend on data, and running out of memory."""

import copy
import pickle
import subprocess
import sys
import threading

import pytest
import torch
from accelerate.utils import find_executable_batch_size
from conftest import start_counting
from torch import nn
from torch.nn import functional

import tarry

NAN = float("nan")


def uploaded(values):
    return torch.as_tensor(values).to("tarry")


def computed(values):
    """The host knows nothing of these."""
    x = uploaded(values)
    return x + (torch.rand((), device="tarry") * 0).to(x.dtype)


def rows(like):
    return torch.ones(2, 3, device=like.device)


# Each takes good values and then bad ones.
CHECKED = {
    "cross_entropy": (lambda v: functional.cross_entropy(rows(v), v), [-100, 2], [0, 3]),
    "embedding": (lambda v: functional.embedding(v.int(), rows(v)), [0, 1], [0, -1]),
    "index": (lambda v: rows(v)[v, v], [-2, 1], [0, 2]),
    "index_put": (lambda v: rows(v).index_put((v,), rows(v)), [-1, 0], [-3, 0]),
    "gather": (lambda v: rows(v).gather(1, v[:, None]), [0, 2], [0, 3]),
    "scatter": (lambda v: rows(v).scatter(1, v[:, None], 5), [0, 2], [0, 3]),
    "scatter_reduce": (
        lambda v: rows(v).scatter_reduce(1, v[:, None], rows(v), "amax"),
        [0, 2],
        [0, 3],
    ),
    "index_add": (lambda v: rows(v).index_add(0, v, rows(v)), [1, 1], [1, 2]),
    "index_copy": (lambda v: rows(v).index_copy(0, v, rows(v)), [1, 0], [1, 2]),
    "index_fill": (lambda v: rows(v).index_fill(0, v, 5), [1, -1], [1, 2]),
    "take": (lambda v: rows(v).take(v), [5, -6], [6, 0]),
    "put": (lambda v: rows(v).put(v, rows(v)[:, 0]), [5, -6], [6, 0]),
    "one_hot": (lambda v: functional.one_hot(v, 3), [0, 2], [0, 3]),
    "masked_scatter": (
        lambda v: rows(v).masked_scatter(v[:, None] > 0, rows(v)[0] * 2),
        [0, 1],
        [1, 1],
    ),
    "max_unpool": (
        lambda v: functional.max_unpool1d(rows(v)[None, :1, :2], v[None, None], 2),
        [0, 3],
        [0, 4],
    ),
    "multi_margin": (lambda v: functional.multi_margin_loss(rows(v), v), [0, 2], [0, 3]),
    "multilabel_margin": (
        lambda v: functional.multilabel_margin_loss(rows(v)[0, :2], v),
        [1, -1],
        [2, -1],
    ),
    "sorter": (lambda v: torch.searchsorted(rows(v)[0, :2], 0.0, sorter=v), [0, 1], [0, 2]),
    "floor_divide": (lambda v: 7 // v, [-2, 2], [1, 0]),
    "trunc_divide": (lambda v: v.div(v, rounding_mode="trunc"), [-2, 2], [1, 0]),
    "remainder": (lambda v: 7 % v, [-2, 2], [1, 0]),
    "fmod": (lambda v: v.fmod(v), [-2, 2], [1, 0]),
    "repeat_size": (lambda v: rows(v).repeat_interleave(v, 0, output_size=3), [1, 2], [2, 2]),
    "repeat_sign": (lambda v: rows(v).repeat_interleave(v, 0, output_size=3), [0, 3], [-1, 4]),
    "bernoulli": (torch.bernoulli, [0.0, 1.0], [0.5, 1.5]),
    "bernoulli_nan": (lambda v: rows(v)[:, 0].bernoulli_(v) * 1, [0.0, 1.0], [NAN, 0.5]),
    "normal": (lambda v: torch.normal(0.0, v), [0.0, 0.0], [1.0, -1.0]),
    "poisson": (torch.poisson, [0.0, 0.0], [1.0, -1.0]),
    "multinomial": (lambda v: v.multinomial(1), [0.0, 1.0], [-1.0, 2.0]),
    "multinomial_many": (lambda v: v.multinomial(3, True), [0.0, 1.0], [-1.0, 2.0]),
    "multinomial_many_zeros": (lambda v: v.multinomial(3, True), [0.0, 1.0], [0.0, 0.0]),
    "multinomial_zeros": (lambda v: v.multinomial(1), [0.0, 1.0], [0.0, 0.0]),
    "bce_input": (lambda v: functional.binary_cross_entropy(v, v * 0), [0.5, 0.0], [0.5, 2.0]),
    "bce_target": (lambda v: functional.binary_cross_entropy(v * 0, v), [0.5, 0.0], [0.5, 2.0]),
    "histc": (lambda v: v.histc(2), [0.0, 1.0], [0.0, NAN]),
    "quantile": (lambda v: rows(v).quantile(v), [0.0, 1.0], [0.0, 1.01]),
}


@pytest.mark.parametrize("source", [uploaded, computed])
@pytest.mark.parametrize("name", CHECKED)
def test_what_eager_checks_in_the_data_is_checked(name, source):
    op, good, bad = CHECKED[name]
    torch.testing.assert_close(op(source(good)).cpu(), op(torch.tensor(good)))
    with pytest.raises((IndexError, RuntimeError)):
        op(torch.tensor(bad))
    results = []
    with pytest.raises((IndexError, RuntimeError)):
        results.append(op(source(bad)))
        results[0].tolist()
    for result in results:
        with pytest.raises((IndexError, RuntimeError)):
            result.tolist()
    tarry.synchronize()


def dropped(values):
    """A cut has dropped these, and nobody has heard of it yet."""
    x = uploaded(values) * uploaded([1.0])[computed([7])]
    tarry.mark_step()
    return x


FINISHED_IN_PLACE = {
    "cat": lambda x: torch.cat([x.new_ones(2), x]),
    "pad": lambda x: functional.pad(x, (1, 1)),
    "pad_sequence": lambda x: nn.utils.rnn.pad_sequence([x.new_ones(3), x]),
    "block_diag": lambda x: torch.block_diag(x.new_ones(2), x),
    "diag_embed": torch.diag_embed,
    "select_scatter": lambda x: rows(x).select_scatter(x, 1, 0),
    "index_put": lambda x: x.new_ones(2).index_put((uploaded([1, 0]),), x),
    "put": lambda x: rows(x).put(uploaded([1, 0]), x),
    "index_fill": lambda x: rows(x).index_fill(0, uploaded([1]), x[0]),
    "masked_scatter": lambda x: x.new_ones(2).masked_scatter(uploaded([True, False]), x),
}


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize("name", FINISHED_IN_PLACE)
def test_a_result_is_never_read_unfinished(name, mode):
    with mode():
        result = FINISHED_IN_PLACE[name](dropped([1.0, 2.0]))
        for _ in range(2):
            with pytest.raises(IndexError, match="index 7"):
                result.tolist()


WRITES = {
    "add_": lambda x, y: x.add_(y),
    "out": lambda x, y: torch.neg(y, out=x),
    "foreach": lambda x, y: torch._foreach_add_([x], [y]),
    "data": lambda x, y: x.data.copy_(y),
    "all": lambda x, y: x.__setitem__(..., y),
    "row": lambda x, y: x.__setitem__(0, y[0]),
    "slice": lambda x, y: x.__setitem__(slice(1, None), y[1:]),
    "new_axis": lambda x, y: x.__setitem__(None, y),
    "index": lambda x, y: x.__setitem__(uploaded([1, 0]), y),
    "decomposed": lambda x, y: x.index_fill_(0, uploaded([1]), y[0]),
}


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize("name", WRITES)
def test_a_tensor_that_the_program_writes_to_keeps_its_earlier_value(name, mode):
    with mode():
        source = dropped([1.0, 2.0])
        target = torch.cat([source.new_ones(1), source.new_zeros(1)])
        WRITES[name](target, source)
        with pytest.raises(IndexError, match="index 7"):
            target.tolist()
        assert target.tolist() == [1, 0]


def test_a_gradient_that_python_has_never_held_keeps_its_earlier_value():
    tarry.set_automatic_cuts(False)
    w = nn.Parameter(uploaded([0.0, 0.0]))
    (w * 2).sum().backward()
    w[computed([2])].sum().backward()
    with pytest.raises(IndexError):
        w.grad.tolist()
    assert w.grad.tolist() == [2, 2]


def test_labels_from_the_host_are_checked_at_their_line_with_no_graph():
    def shifted_loss(labels):
        labels = functional.pad(labels, (0, 1), value=-100)[..., 1:].contiguous()
        return functional.cross_entropy(torch.zeros(6, 4, device="tarry"), labels.view(-1))

    kept = uploaded([[9, 1, 2], [0, 4, -100]]).int().long()
    start_counting()
    shifted_loss(uploaded([[9, 1, 2], [0, 3, -100]]))
    with pytest.raises(IndexError, match="index 4"):
        shifted_loss(kept)
    assert tarry.metrics.graph_count() == 0
    assert not tarry._bridge.is_in_doubt()


def test_a_computed_index_names_its_line_and_stays_with_its_readers():
    table, results = uploaded([1.0, 2.0]), []

    def look_up():
        results.append(table[computed([7])])

    (thread := threading.Thread(target=look_up)).start()
    thread.join()
    assert (table * 2).tolist() == [2, 4]
    tarry.synchronize()
    line = look_up.__code__.co_firstlineno + 1
    with pytest.raises(IndexError, match=f"index 7 .*test_errors.py:{line}"):
        results[0].item()


class Halving(torch.optim.SGD):
    """Its step calls another that has hooks too."""

    def step(self, closure=None):
        for parameter in self.param_groups[0]["params"]:
            parameter.data = parameter.data / 2
        return super().step(closure)


class Training:
    def __init__(self, optimizer, closure=False, set_to_none=True, source=computed):
        torch.manual_seed(0)
        self.model = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 3)).to("tarry")
        self.optimizer = optimizer(self.model.parameters())
        self.x = torch.randn(3, 2).to("tarry")
        self.closure, self.set_to_none, self.source = closure, set_to_none, source

    def step(self, label=1):
        def backward():
            self.optimizer.zero_grad(set_to_none=self.set_to_none)
            loss = functional.cross_entropy(self.model(self.x), self.source([0, label, 2]))
            loss.backward()
            return loss

        if self.closure:
            return self.optimizer.step(backward)
        loss = backward()
        self.optimizer.step()
        return loss

    def state(self):
        return copy.deepcopy([self.model.state_dict(), self.optimizer.state_dict()["state"]])


@pytest.mark.parametrize("good_steps", [0, 1])
@pytest.mark.parametrize(
    ("optimizer", "options", "automatic"),
    [
        (torch.optim.AdamW, {}, True),
        (torch.optim.AdamW, {"closure": True}, True),
        (torch.optim.AdamW, {}, False),
        (lambda p: torch.optim.AdamW(p, fused=True), {}, True),
        (lambda p: torch.optim.AdamW(p, foreach=True), {"set_to_none": False}, True),
        (lambda p: torch.optim.SGD(p, 0.1, momentum=0.9, weight_decay=0.1), {}, True),
        (torch.optim.NAdam, {}, True),
        (lambda p: torch.optim.Adafactor(p, lr=0.1, weight_decay=0.5), {}, True),
        (Halving, {}, True),
    ],
)
def test_a_bad_step_and_those_after_it_change_nothing(optimizer, options, automatic, good_steps):
    tarry.set_automatic_cuts(automatic)
    clean, troubled = (Training(optimizer, **options) for _ in range(2))
    for _ in range(good_steps):
        clean.step(), troubled.step()
    with pytest.raises(IndexError, match="index 3"):
        troubled.step(label=3), troubled.step(label=4)
        troubled.step().item()
    for _ in range(2):
        torch.testing.assert_close(troubled.state(), clean.state(), rtol=0, atol=0)
        clean.step(), troubled.step()
    tarry.synchronize()


def too_large(x):
    """Zero, by way of a product of four terabytes."""
    tall = x.sum().expand(2**20, 4)
    return (tall @ tall.T).sum() * 0


class Rebinding(torch.optim.Optimizer):
    """It updates nothing in place."""

    runs_out = False

    def __init__(self, parameters):
        super().__init__(parameters, {"lr": 0.1})
        self.steps = 0

    def step(self):
        self.steps += 1
        for p in self.param_groups[0]["params"]:
            state = self.state[p]
            state["mean"] = state.get("mean", 0) * 0.5 + p.grad / self.steps
            with torch.no_grad():
                state.setdefault("last", torch.zeros_like(p)).set_(p.grad * 2)
            state["history"] = [*state.get("history", []), p.grad.sum()]
            p.data = (
                p.data - 0.1 * state["mean"] - (too_large(p.grad) if type(self).runs_out else 0)
            )


@pytest.mark.parametrize("automatic", [True, False])
@pytest.mark.parametrize("is_aliased", [False, True])
@pytest.mark.parametrize("good_steps", [0, 2])
def test_a_step_that_rebinds_loses_nothing_for_lack_of_memory(
    good_steps, is_aliased, automatic, monkeypatch
):
    tarry.set_automatic_cuts(automatic)
    clean, troubled = Training(Rebinding, source=uploaded), Training(Rebinding, source=uploaded)
    for _ in range(good_steps):
        clean.step(), troubled.step()
    aliases = [p.data for p in troubled.model.parameters() if is_aliased]
    with monkeypatch.context() as patch, pytest.raises(torch.OutOfMemoryError):
        patch.setattr(Rebinding, "runs_out", True)
        troubled.step().item()
    assert troubled.optimizer.steps == good_steps
    for _ in range(2):
        torch.testing.assert_close(troubled.state(), clean.state(), rtol=0, atol=0)
        clean.step(), troubled.step()
    del aliases


class OneAtATime(torch.optim.Optimizer):
    """It counts, and then lowers each weight by one in a way that reads."""

    runs_out_at = None

    def __init__(self, parameters, update):
        super().__init__(parameters, {})
        self.update, self.steps = update, 0

    @torch.no_grad()
    def step(self):
        self.steps += 1
        for i, p in enumerate(self.param_groups[0]["params"]):
            state = self.state[p]
            state["count"] = state.get("count", 0) + 1
            state.setdefault("step", torch.zeros(())).add_(1)
            self.update(p, state, 1 + too_large(p) if i == self.runs_out_at else p.new_ones(()))


def update_and_read(p, state, one):
    p.sub_(one).sum().item()


def update_on_the_cpu(p, state, one):
    one = one.cpu()
    p.copy_(state.setdefault("master", p.cpu()).sub_(one))


def rebind_and_read(p, state, one):
    p.data = p - one
    p.sum().item()


def swap_and_read(p, state, one):
    torch.utils.swap_tensors(p, nn.Parameter(p - one))
    p.sum().item()


@pytest.mark.parametrize("good_steps", [0, 2])
@pytest.mark.parametrize("runs_out_at", [0, 2])
@pytest.mark.parametrize(
    "update", [update_and_read, update_on_the_cpu, rebind_and_read, swap_and_read]
)
def test_a_step_that_reads_leaves_each_weight_level_with_its_counters(
    update, runs_out_at, good_steps
):
    weights = [nn.Parameter(uploaded(torch.zeros(3))) for _ in range(4)]
    optimizer = OneAtATime(weights, update)
    for _ in range(good_steps):
        optimizer.step()
    optimizer.runs_out_at = runs_out_at
    with pytest.raises(torch.OutOfMemoryError):
        optimizer.step()
    optimizer.runs_out_at = None
    optimizer.step()
    updates = [-p[0].item() for p in weights]
    assert updates[runs_out_at:] == [good_steps + 1] * (4 - runs_out_at)
    for name in ("count", "step"):
        assert [float(optimizer.state[p][name]) for p in weights] == updates
    assert optimizer.steps == max(updates)


def test_a_step_that_rebinds_reuses_its_buffers_and_spares_their_aliases():
    w = nn.Parameter(uploaded(torch.zeros(2**18)))
    w.grad, optimizer = uploaded(torch.ones(2**18)), Rebinding([w])
    optimizer.step()
    start_counting()
    before = tarry.memory_allocated()
    optimizer.step()
    assert tarry.max_memory_allocated() - before < w.nbytes
    kept = [w.data, optimizer.state[w]["mean"]]
    values = [each.cpu() for each in kept]
    optimizer.step()
    assert all(each.cpu().equal(value) for each, value in zip(kept, values, strict=True))


@pytest.mark.parametrize("good_steps", [0, 1])
@pytest.mark.parametrize("optimizer", [torch.optim.Adam, torch.optim.NAdam])
def test_counters_go_back_when_a_later_cut_runs_out_of_memory(optimizer, good_steps):
    tarry.set_automatic_cuts(False)
    clean, troubled = Training(optimizer, source=uploaded), Training(optimizer, source=uploaded)
    for _ in range(good_steps):
        clean.step(), troubled.step()
    x = troubled.x
    troubled.x = x + too_large(x)
    troubled.step(), troubled.step()
    troubled.x = x
    troubled.optimizer.zero_grad()
    for each in (clean, troubled):
        each.optimizer.param_groups[0]["lr"] = 0.5
    with pytest.raises(torch.OutOfMemoryError):
        tarry.mark_step()
    for _ in range(2):
        torch.testing.assert_close(troubled.state(), clean.state(), rtol=0, atol=0)
        clean.step(), troubled.step()


def test_a_loss_that_failed_gives_no_gradient_even_if_its_gradient_could_be_computed():
    w = nn.Parameter(uploaded([0.5, 2.0]))
    functional.binary_cross_entropy(w * 1, torch.zeros_like(w)).backward()
    torch.optim.SGD([w], lr=1).step()
    with pytest.raises(RuntimeError, match="between 0 and 1"):
        w.tolist()
    assert w.tolist() == [0.5, 2]
    w.sum().backward()
    assert w.grad.tolist() == [1, 1]


@pytest.mark.parametrize("unscales", [False, True])
def test_a_gradient_scaler_goes_on_after_a_bad_batch(unscales):
    w, scaler = nn.Parameter(uploaded([0.0, 0.0])), torch.amp.GradScaler("tarry")
    optimizer = torch.optim.SGD([w], lr=1)

    def step(index):
        optimizer.zero_grad()
        scaler.scale(w[computed([index])].sum()).backward()
        if unscales:
            scaler.unscale_(optimizer)
        scaler.step(optimizer)
        scaler.update()

    with pytest.raises(IndexError):
        step(2)
    step(1)
    assert w.tolist() == [0, -1]


def test_a_bad_index_is_reported_once_though_its_gradient_is_taken():
    w = nn.Parameter(uploaded([0.0, 0.0]))
    picked = w[computed([2])].sum()
    (slope,) = torch.autograd.grad(picked, w)
    with pytest.raises(IndexError):
        picked.item()
    tarry.synchronize()
    with pytest.raises(IndexError):
        slope.tolist()


def test_memory_that_was_never_written_is_not_read_as_a_result():
    x = uploaded([1.0])
    target = torch.empty(1, device="tarry")
    assert (target + x).shape == (1,)
    target.copy_(x[computed([1])])
    for _ in range(2):
        with pytest.raises(IndexError):
            target.item()


def save_by_name(state, path):
    torch.save(state, path)


def save_to_an_open_file(state, path):
    with path.open("wb") as file:
        torch.save(state, file)


def save_with_pickle(state, path):
    with path.open("wb") as file:
        pickle.dump(state, file)


@pytest.mark.parametrize("save", [save_by_name, save_to_an_open_file, save_with_pickle])
def test_an_earlier_error_leaves_the_last_checkpoint(save, tmp_path):
    training, path = Training(torch.optim.AdamW), tmp_path / "last.pt"
    save(training.model.state_dict(), path)
    before = path.read_bytes()
    loss = training.step(label=3)
    with pytest.raises(IndexError, match="index 3"):
        save(training.model.state_dict(), path)
    with pytest.raises(IndexError, match="index 3"):
        torch.save({"loss": loss}, path)
    assert path.read_bytes() == before


def test_an_error_that_nobody_saw_fails_the_process():
    program = "import torch, tarry\nx = torch.rand(1, device='tarry')\nx[(x + 5).long()]"
    done = subprocess.run(
        [sys.executable, "-c", program], check=False, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "index 5 is out of range" in done.stderr
    assert "<string>:3" in done.stderr


@pytest.mark.parametrize("set_to_none", [False, True, None])
def test_accelerate_finds_a_batch_size_and_the_failed_tries_leave_no_trace(set_to_none):
    def train(first_size):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4, device="tarry"), nn.Tanh())
        model[0] = nn.Linear(4, 4, device="tarry")
        optimizer = torch.optim.AdamW(model.parameters())
        x = uploaded(torch.randn(1, 4, 4))
        if set_to_none is not None:
            model(x[0]).sum().backward()

        @find_executable_batch_size(starting_batch_size=first_size)
        def step(size):
            loss = model(x.repeat(2**36 if size > 1 else 1, 1, 1).flatten(0, 1)).square().mean()
            if set_to_none is not None:
                optimizer.zero_grad(set_to_none)
            loss.backward()
            optimizer.step()

        step()
        return [*model.parameters(), model[1].running_mean, *(p.grad for p in model.parameters())]

    torch.testing.assert_close(train(2), train(1), rtol=0, atol=0)


def test_an_evaluation_loop_keeps_few_batches():
    batch, correct = torch.ones(1024, 1024), 0
    before = tarry.memory_allocated()
    for _ in range(20):
        correct += (batch.to("tarry").argmax(1) == 0).sum()
    assert correct.item() == 20 * 1024
    assert tarry.max_memory_allocated() - before < 2 * batch.nbytes


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_a_nan_has_a_sign(dtype):
    x = torch.tensor([NAN, NAN, 0.0, 0.0], dtype=dtype)
    x.view(torch.uint8).view(4, -1)[::2, -1] &= 0x7F
    x.view(torch.uint8).view(4, -1)[1::2, -1] |= 0x80
    ours = x.to("tarry").flip(0).flip(0)
    assert ours.signbit().tolist() == [False, True] * 2
    assert torch.ones_like(ours).copysign(ours).tolist() == [1, -1] * 2


def test_a_custom_op_that_finishes_its_result_in_place_leaves_no_draft():
    @torch.library.custom_op("tarry_tests::picked_sum", mutates_args=())
    def picked_sum(x: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
        total = x.new_zeros([])
        total += x[index].sum()
        return total

    x = torch.ones(2, device="tarry")
    assert picked_sum(x, computed([0, 1])).item() == 2
    total = picked_sum(x, computed([0, 5]))
    for _ in range(2):
        with pytest.raises((IndexError, RuntimeError)):
            total.item()


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros([]))

    def forward(self, x, index):
        return self.total.add_(x[index].sum()) + 0


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript")
def test_a_buffer_that_python_never_holds_keeps_its_value():
    counter = torch.jit.script(Counter()).to("tarry")
    x = torch.ones(2, device="tarry")
    assert counter(x, computed([0, 1])).item() == 2
    with pytest.raises((IndexError, RuntimeError)):
        counter(x, computed([0, 5])).item()
    assert counter.total.item() == 2
