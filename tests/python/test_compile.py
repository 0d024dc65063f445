"""torch.compile on the device: the same values as without it, from far fewer recorded ops."""

import copy
import threading

import pytest
import torch
import torch.nn.functional as F
from conftest import assert_close
from torch import nn
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.utils.checkpoint import checkpoint

import tarry
from tarry import _replay


@pytest.fixture(autouse=True)
def graph_runs(monkeypatch):
    """Counts the runs of the graphs that Dynamo hands over, whether captured or op by op."""
    torch.compiler.reset()
    runs = []
    init = _replay.Replayed.__init__

    def counting(self, function, *rest, **named):
        init(self, lambda *args: runs.append(1) or function(*args), *rest, **named)

    monkeypatch.setattr(_replay.Replayed, "__init__", counting)
    return runs


def on_device(*sizes, grad=False):
    return torch.randn(sizes).to("tarry").requires_grad_(grad)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(11, 16)
        self.qkv = nn.Linear(16, 48)
        self.norm = nn.LayerNorm(16)

    def forward(self, ids):
        x = F.dropout(self.words(ids), 0.2)
        q, k, v = (t.unflatten(2, (2, 8)).transpose(1, 2) for t in self.qkv(x).split(16, 2))
        y = F.scaled_dot_product_attention(q, k, v, is_causal=True, dropout_p=0.1)
        logits = F.linear(self.norm(x + y.transpose(1, 2).flatten(2)), self.words.weight)
        return logits, F.cross_entropy(logits.flatten(0, 1), ids.flatten())


class Convolutional(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True))

    def forward(self, ids):
        y = F.interpolate(self.layers(ids[:, None, None].expand(-1, 1, 4, -1).float()), (3, 5))
        return None, y.square().mean()


class Checkpointed(Convolutional):
    def forward(self, ids):
        x = ids[:, None, None].expand(-1, 1, 4, -1).float()
        y = checkpoint(lambda t: F.dropout(self.layers(t), 0.5).tanh(), x, use_reentrant=False)
        return None, F.dropout(y, 0.5).mean()


def train(model, wrap, lengths=(6,) * 4, dtype=None):
    model = copy.deepcopy(model).to("tarry")
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    forward = wrap(model)
    torch.manual_seed(1)
    losses = []
    for length in lengths:
        with torch.autocast("tarry", dtype, enabled=dtype is not None):
            loss = forward(torch.randint(11, (3, length)).to("tarry"))[1]
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses, model.state_dict(), torch.tarry.get_rng_state()


@pytest.mark.parametrize("dtype", [None, torch.bfloat16])
@pytest.mark.parametrize("kind", [Decoder, Convolutional, Checkpointed])
def test_training_is_the_same_and_is_replayed(kind, dtype, graph_runs):
    model = kind()
    expected = train(model, lambda m: m, dtype=dtype)
    with tarry.donation_guard():
        assert_close(train(model, torch.compile, dtype=dtype), expected)
    # The decoder is captured once more, for a backward pass that has no gradient of its logits.
    assert len(graph_runs) == (2 if kind is Decoder else 1)
    assert tarry.metrics.executed_fallback_ops() == []


@pytest.mark.parametrize(
    "options",
    [{"mode": "max-autotune"}, {"mode": "reduce-overhead", "fullgraph": True}, {"dynamic": True}],
    ids=str,
)
def test_options_and_changing_lengths(options, graph_runs):
    model, lengths = Decoder(), (6, 7, 9, 7, 9, 7)
    compiled = train(model, lambda m: torch.compile(m, **options), lengths)
    assert_close(compiled, train(model, lambda m: m, lengths))
    assert len(graph_runs) == 6


def test_a_whole_step_with_a_graph_break_and_its_optimizer():
    def run(wrap):
        torch.manual_seed(0)
        layer = nn.Linear(4, 4).to("tarry")
        optimizer = torch.optim.Adam(layer.parameters())
        schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)

        def step(x):
            y = layer(x).sin()
            y = layer(y) if y.sum().item() > 0 else y * 2
            y.relu_().sum().backward()
            optimizer.step()
            optimizer.zero_grad()

        step = wrap(step)
        for _ in range(5):
            step(on_device(2, 4))
            schedule.step()
        assert tarry.pending_graph(layer.weight) == tarry.pending_graph(on_device(4, 4))
        return layer.state_dict()

    assert_close(run(torch.compile), run(lambda f: f))


def test_a_compiled_optimizer_step_compiles_no_graph_for_a_new_rate():
    weight = on_device(3, grad=True)
    optimizer = torch.optim.SGD([weight], lr=1)
    step, expected = torch.compile(optimizer.step), weight.detach().cpu() - 55
    for rate in range(1, 11):
        weight.grad = torch.ones(3).to("tarry")
        optimizer.param_groups[0]["lr"] = rate + 0.0
        step()
    assert tarry.metrics.graph_count() <= 2
    assert_close(weight.detach(), expected)


def test_second_derivatives(graph_runs):
    def penalty(wrap):
        torch.manual_seed(0)
        norm = nn.BatchNorm1d(8).to("tarry")
        x = on_device(2, 8, 4, grad=True)

        def f(a, b):
            y = F.dropout(norm(a) * b, 0.3)[:, None]
            return F.scaled_dot_product_attention(y, y, y).tanh().sum()

        (slope,) = torch.autograd.grad(wrap(f)(x, x.sin()), x, create_graph=True)
        slope.square().sum().backward()
        return slope, x.grad, norm.weight.grad, norm.running_mean, norm.num_batches_tracked

    assert_close(penalty(torch.compile), penalty(lambda f: f), rtol=1e-4, atol=1e-4)


def test_slices_of_one_tensor_share_a_capture_and_a_graph(graph_runs):
    data = torch.arange(60.0).view(10, 6)
    on, double = data.to("tarry"), torch.compile(lambda x: x * 2)
    for i in range(1, 8):
        assert_close(double(on[i : i + 2, 1:4].t()), data[i : i + 2, 1:4].t() * 2)
    assert (len(graph_runs), tarry.metrics.graph_count()) == (1, 1)


def test_writes_to_arguments_and_aliases():
    def program(device, wrap):
        @wrap
        def f(a, b):
            a.mul_(2)
            return a + b, b[1:]

        base = torch.arange(12.0).view(3, 4).to(device)
        results = [f(base[:, 1], base[:, 1] + 1), f(base[0], base[0]), f(base[0, :3], base[0, 1:])]
        results[2][1].add_(100)
        wrap(lambda a: a.add_(1).sum())(base[:, 2])
        return results, base, base._version

    assert_close(program("tarry", torch.compile), program("cpu", lambda f: f))


def test_a_write_gives_its_target_a_history():
    def f(total, w):
        total.add_(w * 2)
        return w.sin()

    total, w = on_device(3), on_device(3, grad=True)
    (torch.compile(f)(total, w) + total).sum().backward()
    assert_close(w.grad, w.detach().cos() + 2)


def test_a_weight_that_is_clamped_keeps_its_second_derivative():
    def f(w):
        with torch.no_grad():
            w.clamp_(-0.5, 0.5)
        return w.sin().sum()

    w = on_device(3, grad=True)
    torch.autograd.grad(torch.compile(f)(w), w, create_graph=True)[0].sum().backward()
    assert_close(w.grad, -w.detach().sin())


def test_a_weight_may_not_change_its_layout_before_backward():
    w, x = on_device(2, 2, grad=True), on_device(2, 2, grad=True)
    y = torch.compile(torch.mul)(w, x).sum()
    w.data = w.T.contiguous().T
    with pytest.raises(RuntimeError, match="has been modified"):
        y.backward()


def test_a_frozen_weight_may_change_its_layout_before_backward():
    w, x = on_device(2, 2), on_device(2, 2, grad=True)
    y = torch.compile(torch.mul)(w, x).sum()
    w.data = w.T.contiguous().T
    y.backward()
    assert_close(x.grad, w)


def test_a_bad_index_from_the_host_raises_at_the_call_and_waits_for_nothing(graph_runs):
    table = nn.Embedding(4, 2).to("tarry")
    look_up = torch.compile(lambda ids: table(ids[1:]))
    look_up(torch.tensor([9, 1, 3]).to("tarry")).sum().backward()
    assert tarry.metrics.graph_count() == 1
    with pytest.raises(IndexError, match="index 4 is out of range"):
        look_up(torch.tensor([0, 4, 0]).to("tarry"))
    assert len(graph_runs) == 1


def test_a_bad_index_from_the_device_raises_later_and_is_not_trained_on():
    table = nn.Embedding(4, 2).to("tarry")
    optimizer = torch.optim.SGD(table.parameters(), lr=1)
    before = table.weight.detach().cpu()
    look_up = torch.compile(lambda x: table(x.exp().long()).sum())
    loss = look_up(torch.tensor([0.0, 3.0]).to("tarry"))
    with pytest.raises(IndexError, match="index 20 is out of range"):
        loss.backward()
        optimizer.step()
        loss.item()
    assert_close(table.weight.detach(), before)


def test_autograd_keeps_its_errors():
    f = torch.compile(lambda x, w, unsaved: (x * w + unsaved).sum())
    x, w, unsaved = on_device(3), on_device(3, grad=True), on_device(3)
    y = f(x, w, unsaved)
    unsaved.add_(1)
    y.backward(retain_graph=True)
    y.backward()
    assert_close(w.grad, 2 * x)
    with pytest.raises(RuntimeError, match="a second time"):
        y.backward()
    y = f(x, w, unsaved)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


@pytest.mark.parametrize("is_replayed", [True, False])
def test_the_input_of_a_checkpoint_may_not_change(is_replayed):
    x, w = on_device(3), on_device(3, grad=True)
    f = torch.compile(lambda: checkpoint(lambda t: (t.exp() * w).sum(), x, use_reentrant=False))
    with torch.autograd.set_detect_anomaly(not is_replayed, check_nan=False):
        y = f()
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


def test_an_unused_output_leaves_its_weights_without_gradients():
    a, b = on_device(2, grad=True), on_device(2, grad=True)
    torch.compile(lambda: (a.exp(), b.log()))()[0].sum().backward()
    assert b.grad is None
    assert_close(a.grad, a.detach().exp())


@torch.library.custom_op("tarry_tests::counted", mutates_args=())
def counted(x: torch.Tensor) -> torch.Tensor:
    counted.calls += 1
    return x + counted.calls


counted.register_fake(torch.empty_like)


@pytest.mark.filterwarnings("ignore::tarry.FallbackWarning")
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + torch.rand(2, 2).to(x.device),
        lambda x: counted(x),
        lambda x: torch.special.airy_ai(x),
        lambda x: torch.linalg.eigvalsh(x @ x.T),
        lambda x: x[:0] + 1,
    ],
    ids=["host_randomness", "custom_op", "fallback", "read", "empty"],
)
def test_what_a_replay_would_miss_is_run_each_time(function):
    def run(f):
        torch.manual_seed(0)
        counted.calls = 0
        return [f(on_device(2, 2)) for _ in range(3)]

    assert_close(run(torch.compile(function)), run(function))


def test_numbers_that_change():
    f, x = torch.compile(lambda x, rate, count: x * rate + count), on_device(3)
    for i in range(24):
        assert_close(f(x, i / 3, i), x.cpu() * (i / 3) + i)
    assert tarry.metrics.graph_count() <= 3


def test_inference_mode_is_replayed(graph_runs):
    layer = nn.Linear(3, 3).to("tarry")
    f = torch.compile(layer)
    with torch.inference_mode():
        for _ in range(3):
            x = on_device(2, 3)
            assert_close(f(x), layer(x))
    assert len(graph_runs) == 1


def test_flex_attention():
    q, k, v = (on_device(1, 2, 128, 16, grad=True) for _ in range(3))
    mask = create_block_mask(lambda b, h, i, j: i >= j, None, None, 128, 128, device="tarry")
    attend = torch.compile(flex_attention)
    y = attend(q, k, v, lambda score, b, h, i, j: score + (j - i) / 8, block_mask=mask)
    positions = torch.arange(128, device="tarry")
    distance = positions - positions[:, None]
    bias = (distance / 8).masked_fill(distance > 0, -torch.inf)
    expected = F.scaled_dot_product_attention(q, k, v, bias)
    gradients = [torch.autograd.grad(each.square().sum(), (q, k, v)) for each in (y, expected)]
    assert_close((y, gradients[0]), (expected, gradients[1]), rtol=1e-4, atol=1e-4)


def leaf_gradients(wrap, use):
    """What `use` sees, and the weights' gradients, over three passes of which two accumulate."""
    draw = torch.Generator().manual_seed(0)
    a, b, c = (torch.randn(4, 4, generator=draw).to("tarry") for _ in range(3))
    weights = [a.requires_grad_(), b.T.detach().requires_grad_(), c.requires_grad_()]
    loss_of = wrap(lambda a, b, c: ((a @ b).tanh() + c.T).square().sum())
    seen = []
    for clears in (True, False, True):
        if clears:
            for weight in weights:
                weight.grad = None
        use(loss_of, weights, seen)
        seen += [x.grad if x.grad is None else (x.grad.cpu(), x.grad.stride()) for x in weights]
    return seen


def hooked(register):
    def use(loss_of, weights, seen):
        loss = loss_of(*weights)
        handle = register(weights[0], lambda *_: seen.append(True))
        loss.backward()
        handle.remove()

    return use


def with_a_wider_gradient(loss_of, weights, seen):
    weights[0].grad_dtype = torch.float64
    loss_of(*weights).backward()


def frozen_before_backward(loss_of, weights, seen):
    loss = loss_of(*weights)
    weights[0].requires_grad_(False)
    loss.backward()
    weights[0].requires_grad_()


@pytest.mark.parametrize(
    "use",
    [
        lambda f, w, _: f(*w).backward(),
        lambda f, w, _: (w[0].sum() + f(*w) + w[1].sum()).backward(),
        lambda f, w, _: (f(*w) * f(*w)).backward(),
        lambda f, w, _: f(*w).backward(inputs=w[1]),
        lambda f, w, seen: seen.extend(g.cpu() for g in torch.autograd.grad(f(*w), w)),
        hooked(torch.Tensor.register_hook),
        hooked(torch.Tensor.register_post_accumulate_grad_hook),
        hooked(lambda x, hook: torch.autograd.graph.get_gradient_edge(x).node.register_hook(hook)),
        with_a_wider_gradient,
        frozen_before_backward,
    ],
)
def test_leaves_get_their_gradients_as_from_pytorchs_engine(use):
    torch.testing.assert_close(leaf_gradients(torch.compile, use), leaf_gradients(lambda f: f, use))


def test_a_backward_pass_leaves_the_graph_as_it_was():
    weight = on_device(3, grad=True)
    loss = torch.compile(lambda x: x.square().sum())(weight)
    loss.backward()
    assert loss.grad_fn.next_functions[0][0].variable is weight


@pytest.mark.parametrize("copied", [torch.clone, lambda queue: queue.T.contiguous().T])
@pytest.mark.parametrize("target", [lambda queue: queue, lambda queue: queue.data])
def test_a_copy_of_an_argument_keeps_its_value_for_backward(copied, target):
    x, queue = on_device(2, 4, grad=True), on_device(4, 8)
    expected = queue.sum(1).expand(2, 4).cpu()
    loss = torch.compile(lambda x, queue: (x @ copied(queue)).sum())(x, queue)
    target(queue).zero_()
    loss.backward()
    assert_close(x.grad, expected)


@pytest.mark.parametrize("has_history", [True, False])
def test_updating_an_argument_with_the_result_leaks_nothing(has_history):
    weight = on_device(64, 64, grad=True)
    block = torch.compile(lambda h: h.relu() @ weight)

    def held_after_a_pass():
        h = on_device(64, 64, grad=has_history) * 2
        h += block(h)
        h.sum().item()
        del h
        return tarry.memory_allocated()

    assert held_after_a_pass() == held_after_a_pass()


def test_a_second_derivative_reaches_through_an_arguments_history():
    def second(wrap):
        x = torch.linspace(-1, 1, 5).to("tarry").requires_grad_()
        (slope,) = torch.autograd.grad(wrap(lambda h: h.sin().sum())(x * x), x, create_graph=True)
        return torch.autograd.grad(slope.sum(), x)

    assert_close(second(torch.compile), second(lambda f: f))


@pytest.mark.parametrize("needs_gradient", [False, True])
def test_a_copy_of_an_argument_keeps_its_value_for_a_second_derivative(needs_gradient):
    def gradients(wrap):
        x = torch.linspace(-1, 1, 4).to("tarry").requires_grad_()
        scale = torch.arange(4.0).to("tarry").requires_grad_(needs_gradient)
        loss = wrap(lambda x, scale: (x * scale.clone()).sin().sum())(x, scale)
        scale.data.zero_()
        (slope,) = torch.autograd.grad(loss, x, create_graph=True)
        slope.sum().backward()
        return slope, x.grad, scale.grad

    assert_close(gradients(torch.compile), gradients(lambda f: f))


def drawn_by_another_thread(device):
    drawn = []
    other = threading.Thread(target=lambda: drawn.extend(torch.rand(4, device=device).tolist()))
    other.start()
    other.join()
    return tuple(drawn)


@pytest.mark.parametrize("computes_on_host", [False, True])
@pytest.mark.parametrize("device", ["cpu", "tarry"])
def test_a_replay_does_not_take_back_the_draws_of_another_thread(device, computes_on_host):
    drawn = []

    def meanwhile(x):
        drawn.append(drawn_by_another_thread(device))
        return [(x * torch.rand_like(x)).square()]

    replayed = _replay.Replayed(meanwhile, [0], computes_on_host)
    x = torch.ones(4, device="tarry", requires_grad=True)
    replayed(x)
    traces = len(drawn)
    (y,) = replayed(x)
    assert len(drawn) == traces
    (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    assert_close(slope, 2 * y)
    drawn += [drawn_by_another_thread(device) for _ in range(4)]
    assert len(set(drawn)) == len(drawn) == traces + 5
