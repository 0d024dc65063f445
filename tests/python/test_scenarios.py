"""The scenarios of tests/scenarios/, as far as PyTorch can express them, and its own."""

import copy
import io

import pytest
import torch
from conftest import address_of, assert_as_eager, assert_close, start_counting
from torch import nn

import tarry
from tarry import mark_step, metrics


def ready(*values):
    return torch.tensor(values, dtype=torch.float, device="tarry")


def test_d1_a_gradient_accumulates_in_its_own_buffer():
    eager = nn.Linear(784, 10, bias=False)
    x, label = torch.rand(1, 784), torch.tensor([5])
    layer, ours, our_label = copy.deepcopy(eager).to("tarry"), x.to("tarry"), label.to("tarry")
    start_counting()
    addresses = set()
    for _ in range(4):
        nn.functional.nll_loss(eager(x).log_softmax(1), label).backward()
        nn.functional.nll_loss(layer(ours).log_softmax(1), our_label).backward()
        mark_step()
        addresses.add(address_of(layer.weight.grad))
    assert_close(layer.weight.grad, eager.weight.grad)
    assert metrics.metric_data("InputOutputAliasCount")[:2] == (2, 1.0)
    assert len(addresses) == 1
    assert metrics.counter_value("Copies") is None


def test_d3_d4_d6_d7_what_was_computed_keeps_the_old_values():
    a, b = ready(1, 2), ready(3, 4)
    total, twin = a + b, a.clone()
    a += 1
    b += 1
    saved = io.BytesIO()
    torch.save(b, saved)
    assert metrics.alias_count() == 2
    assert [x.tolist() for x in (total, twin, a, b)] == [[4, 6], [1, 2], [2, 3], [4, 5]]
    b += a
    mark_step()
    c = b + a
    mark_step()
    assert (b.tolist(), c.tolist()) == ([6, 8], [8, 11])


def test_d5_writes_to_a_few_rows_keep_the_buffer():
    table = torch.zeros(5000, 64, device="tarry")
    start_counting()
    for row in range(10):
        table[400 * row : 400 * row + 3] = row
    mark_step()
    assert metrics.alias_count() == 1
    assert tarry.max_memory_allocated() - tarry.memory_allocated() < table.nbytes / 10
    assert table.sum().item() == 45 * 3 * 64


def test_d8_d9_updates_in_place_read_the_old_values():
    def program(device):
        results = []
        for _ in range(2):
            answer = torch.tensor(42.0, device=device)
            mark_step()
            results.append(answer.add_(1))
        x, y = torch.arange(9.0).view(3, 3).to(device), torch.ones(3, 3).to(device)
        x += x
        x += x.flip(0)
        x += x.T.clone()
        swap = x.clone()
        x.copy_(y)
        y.copy_(swap)
        return [*results, x, y]

    assert_as_eager(program)


def test_d10_rebinding_donates_the_old_value():
    w, g = ready(1, 2), ready(4, 8)
    address = address_of(w)
    w = w - 0.25 * g
    mark_step()
    assert (address_of(w), w.tolist()) == (address, [0, 0])


def test_d11_eight_backward_passes_in_one_cut_need_the_memory_of_one():
    tarry.set_automatic_cuts(False)

    def peak(passes):
        model = nn.Sequential(nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 32)).to("tarry")
        batches = torch.randn(8, 256, 32).to("tarry")
        start_counting()
        before = tarry.memory_allocated()
        for batch in batches[:passes]:
            model(batch).square().mean().backward()
        assert metrics.graph_count() == 0
        mark_step()
        return tarry.max_memory_allocated() - before

    assert peak(8) < 1.2 * peak(1)


def test_d12_a_step_too_large_for_memory_leaves_the_weights():
    layer = nn.Linear(16, 16).to("tarry")
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
    before = layer.weight.cpu()

    def step(samples):
        optimizer.zero_grad()
        layer(torch.ones(1, 16, device="tarry").expand(samples, 16)).tanh().mean().backward()
        optimizer.step()

    with pytest.raises(torch.OutOfMemoryError):
        step(2**36)
    assert layer.weight.cpu().equal(before)
    step(4)
    assert not layer.weight.cpu().equal(before)


def test_v1_v2_v4_views_share_one_buffer():
    base = ready(0, 1, 2, 3) + 1
    part, square = base[1:3], base.view(2, 2)
    before = tarry.memory_allocated()
    mark_step()
    assert tarry.memory_allocated() <= before + base.nbytes
    part.mul_(10)
    base[0] = -1
    assert square.tolist() == [[-1, 20], [30, 4]]
    with pytest.raises(RuntimeError, match="more than one element"):
        base.expand(2, 4).add_(1)


def test_v3_g4_a_moving_offset_is_one_graph():
    data, log = torch.arange(600.0).view(100, 6).to("tarry"), torch.zeros(10, 5).to("tarry")
    for step in range(10):
        log.flatten()[5 * step : 5 * step + 5] = data[7 * step : 7 * step + 5].sum(1)
        mark_step()
    assert metrics.graph_count() == 1
    assert log[9, 4].item() == sum(range(67 * 6, 68 * 6))


def test_g1_g2_operands_are_told_apart_and_numbers_are_not():
    def program(device):
        a, b, c = torch.randn(3, 2, 2).to(device)
        first = a.T * b.T + c.T
        mark_step()
        return first, a.T * c.T + b.T

    assert_as_eager(program)
    x = ready(1, 2)
    start_counting()
    for number in [-1.0, 0.0, 0.5, 1.0, 2.0]:
        assert (x * number + 0.5).tolist() == [number + 0.5, 2 * number + 0.5]
    assert metrics.graph_count() == 1


@pytest.mark.parametrize("form", [{"foreach": False}, {"foreach": True}, {"fused": True}])
def test_g3_a_schedule_and_clipping_compile_nothing_after_the_second_step(form):
    model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1)).to("tarry")
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01, **form)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: min(n / 10, (100 - n) / 90))
    x = torch.randn(5, 4).to("tarry")

    def step():
        model(x).square().mean().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()

    step()
    step()
    with tarry.no_compile_guard(), tarry.donation_guard():
        for _ in range(98):
            step()
    assert metrics.executed_fallback_ops() == []


def test_g5_dropout_draws_anew_and_repeats_after_a_seed():
    x = torch.ones(200).to("tarry")

    def masks():
        torch.manual_seed(3)
        return [tuple(nn.functional.dropout(x).tolist()) for _ in range(4)]

    first = masks()
    assert len(set(first)) == 4
    assert masks() == first
    assert metrics.graph_count() == 1


def test_g6_a_long_chain_is_dropped_or_evaluated():
    x = ready(0)
    for _ in range(150_000):
        x = x + 1
    assert x.item() == 150_000


def test_a1_a2_a3_a6_gradients_are_taken_over_and_stay_apart():
    a, b, unused = (ready(1, 0).requires_grad_() for _ in range(3))
    kept = []
    a.register_hook(kept.append)
    a.sqrt()
    (a + b).sum().backward()
    a.grad.mul_(5)
    (a * 2).sum().backward()
    assert (a.grad.tolist(), b.grad.tolist(), kept[0].tolist()) == ([7, 7], [1, 1], [1, 1])
    assert unused.grad is None
    start_counting()
    (unused * unused).sum().backward()
    assert metrics.counter_value("Copies") is None


@pytest.mark.parametrize("passes", [1, 5])
def test_a4_gradients_from_side_streams_can_be_used_at_once(passes):
    x = ready(1, 2).requires_grad_()
    first, second = torch.tarry.Stream(), torch.tarry.Stream()
    for _ in range(passes):
        with torch.tarry.stream(first):
            twice = 2 * x
        with torch.tarry.stream(second):
            thrice = 3 * x
        (twice + thrice).sum().backward()
    assert (x.grad * 1).tolist() == [5 * passes] * 2
    assert metrics.graph_count() > 2


def test_a5_each_pattern_of_absent_gradients_is_a_graph():
    x = ready(1, 2).requires_grad_()
    for used in [[0], [1], [0, 1], [0]]:
        x.grad = None
        sum(torch.var_mean(x.sin())[i] for i in used).backward()
    assert metrics.graph_count() == 3


def test_a7_changing_what_backward_needs_is_an_error():
    y = ready(1, 2).requires_grad_().exp()
    y.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_m1_m2_m3_autocast_is_fixed_when_an_op_is_recorded():
    layer, x = nn.Linear(33, 4).to("tarry"), torch.randn(2, 33).to("tarry")
    plain = layer(x).tolist()
    with torch.autocast("tarry", torch.bfloat16):
        low = layer(x)
        assert (low.dtype, low.softmax(1).dtype) == (torch.bfloat16, torch.float)
    assert low.tolist() != plain
    with tarry.no_compile_guard():
        assert layer(x).tolist() == plain
    low.sum().backward()
    assert layer.weight.grad.dtype == torch.float
    with torch.autocast("cpu", torch.bfloat16):
        assert_close(low, layer.cpu()(x.cpu()), rtol=1.6e-2)


def test_p1_a_model_moves_with_its_parameters_still_tied():
    model = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
    model[1].weight = model[0].weight
    before = list(model.parameters())
    for device in ["tarry", "cpu"]:
        model.to(device)
        assert all(a is b for a, b in zip(model.parameters(), before, strict=True))
        assert model[1].weight is model[0].weight
        assert model[0].weight.device.type == device


@pytest.mark.parametrize("reads", [False, True])
def test_p2_a_loop_that_never_cuts_stays_bounded(reads):
    layer, x = nn.Linear(8, 8).to("tarry"), torch.randn(4, 8).to("tarry")
    optimizer = torch.optim.Adam(layer.parameters())
    held = []
    for _ in range(30):
        loss = layer(x).square().mean()
        if reads:
            loss.item()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        held.append(tarry.memory_allocated())
    assert metrics.graph_count() <= 5
    assert len(set(held[2:])) == 1


def test_p2_a_loop_with_no_backward_pass_stays_bounded():
    x = ready(0)
    for _ in range(300_000):
        x.add_(1)
    assert metrics.counter_value("RecordedOps") > 2 * 131_072
    assert x.item() == 300_000
    assert metrics.graph_count() <= 4


def test_p3_a_copy_and_a_checkpoint_go_on_with_the_same_losses():
    model = nn.Sequential(nn.Linear(6, 6), nn.BatchNorm1d(6), nn.Dropout(), nn.Linear(6, 1))
    optimizer = torch.optim.AdamW(model.to("tarry").parameters())

    def train(model, optimizer):
        for _ in range(3):
            loss = model(torch.randn(8, 6, device="tarry")).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            yield loss.item()

    list(train(model, optimizer))
    twin = copy.deepcopy(model)
    file = io.BytesIO()
    torch.save([model.state_dict(), optimizer.state_dict(), torch.tarry.get_rng_state()], file)
    expected = list(train(model, optimizer))

    for from_file in [False, True]:
        weights, state, random = torch.load(io.BytesIO(file.getvalue()))
        assert weights["0.weight"].device.type == "tarry"
        if from_file:
            twin.load_state_dict(weights)
        optimizer = torch.optim.AdamW(twin.parameters())
        optimizer.load_state_dict(state)
        torch.tarry.set_rng_state(random)
        assert list(train(twin, optimizer)) == expected


def test_p4_an_op_with_no_lowering_runs_on_the_cpu_with_one_warning(recwarn, monkeypatch):
    monkeypatch.setattr(tarry._fallback, "_warned", set())
    matrix = torch.tensor([[4.0, 1], [1, 3]])
    for _ in range(2):
        assert_close(torch.special.airy_ai(matrix.to("tarry") * 1), torch.special.airy_ai(matrix))
    assert metrics.executed_fallback_ops() == ["aten::special_airy_ai"]
    assert metrics.counter_value("aten::special_airy_ai") == 2
    assert len([each for each in recwarn if "aten::special_airy_ai" in str(each.message)]) == 1
    tarry.set_fallback_allowed(False)
    with pytest.raises(tarry.FallbackError, match="aten::special_airy_ai"):
        torch.special.airy_ai(matrix.to("tarry"))
