"""Storage, generators, optimizers and errors behave as on any device."""

import copy
import io
import pickle

import pytest
import torch
from conftest import assert_as_eager, assert_close, start_counting
from torch import distributions, nn, optim
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

import tarry


def test_storage_is_shared_resized_and_seen_as_other_dtypes():
    def program(device):
        x = torch.arange(12.0).to(device)
        other = torch.empty(0, device=device).set_(x.untyped_storage(), 2, (2, 3), (4, 1))
        other.data.mul_(2)
        x.detach()[3] = -1
        grown = x.clone().resize_(4, 4).flatten()[:12]
        x.view(torch.int32)[0] = 0x40400000
        half = torch.empty(2, 3, 2, 2, device=device, memory_format=torch.channels_last).fill_(1)
        out = torch.add(x, 1, out=torch.empty(0, device=device))
        return x, other, grown, out, x.view(torch.uint8), torch.tensor(half.stride())

    assert_as_eager(program)


def test_views_that_are_saved_or_copied_together_still_share():
    base = torch.arange(6, device="tarry")
    file = io.BytesIO()
    torch.save([base, base[2:]], file)
    for whole, part in [torch.load(io.BytesIO(file.getvalue())), copy.deepcopy([base, base[2:]])]:
        part.zero_()
        assert whole.tolist() == [0, 1, 0, 0, 0, 0]
    assert base.tolist() == [0, 1, 2, 3, 4, 5]


def test_a_storage_is_pickled_mapped_and_byte_swapped():
    x = torch.arange(3, dtype=torch.int16, device="tarry")
    file = io.BytesIO()
    torch.save(x.cpu(), file)
    loaded = torch.load(io.BytesIO(file.getvalue()), map_location="tarry")
    for twin in [loaded, pickle.loads(pickle.dumps(x))]:
        assert (twin.device.type, twin.tolist()) == ("tarry", [0, 1, 2])
    x.untyped_storage().byteswap(torch.int16)
    assert x.tolist() == [0, 256, 512]


def test_results_keep_the_order_of_axes_that_a_view_counts_on():
    def program(device):
        x = torch.randn(2, 4, 3, 5).to(device)
        image = x.contiguous(memory_format=torch.channels_last)
        filtered = torch.conv2d(image, x[:, :, :2, :2]).relu().permute(0, 2, 3, 1)
        heads = x.transpose(1, 2)
        mixed = nn.functional.scaled_dot_product_attention(heads, heads, heads).transpose(1, 2)
        return (x.mT * 2).mT.view(-1), filtered.view(-1, 2), mixed.view(2, 4, 15)

    assert_as_eager(program)


@pytest.mark.parametrize("pool", [nn.functional.max_pool3d, nn.functional.avg_pool3d])
def test_a_pooled_volume_is_laid_out_as_in_eager(pool):
    def program(device):
        volume = torch.randn(2, 3, 4, 4, 4).to(device, memory_format=torch.channels_last_3d)
        pooled = pool(volume, 2)
        return pooled, pooled.stride()

    assert_as_eager(program)


def test_narrow_integers_are_promoted_before_they_can_wrap():
    def program(device):
        small = torch.tensor([1, 200], dtype=torch.uint8, device=device)
        return (
            torch.add(small.float(), small, alpha=-3),
            small.clamp(-1, 256),
            torch.addcmul(small.int(), small.int(), small.int(), value=0.5),
            torch.arange(2**60, 2**60 + 3, device=device),
            small[:1].clone().expand(2, 3).fill_(4),
        )

    assert_as_eager(program)


def test_a_coefficient_of_whole_numbers_loses_its_fraction_first():
    def program(device):
        x = torch.tensor([1, 0], device=device)
        return x.index_add(0, x, x + 3, alpha=1.5)

    assert_as_eager(program)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64])
def test_a_whole_power_that_does_not_fit_wraps(dtype):
    limits = torch.iinfo(dtype)
    bases = torch.tensor([-3, -2, -1, 0, 1, 2, 3, 7, limits.min, limits.max]).to(dtype)
    exponents = torch.tensor([-3, -2, 0, 1, 5, 63, 64, 65, 100, limits.min, limits.max]).to(dtype)
    assert_as_eager(lambda device: bases.to(device)[:, None] ** exponents.to(device))


def test_whole_numbers_give_reals_of_the_default_dtype():
    torch.set_default_dtype(torch.float64)
    try:
        assert_as_eager(
            lambda device: (
                torch.arange(3, device=device).sqrt() + torch.arange(3, device=device) / 3
            ),
            rtol=1e-15,
            atol=0,
        )
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_reduction_computes_in_the_dtype_of_its_out():
    large = torch.full([2], 6e4, dtype=torch.half, device="tarry")
    assert torch.sum(large, 0, out=torch.empty([], device="tarry")).item() == 120_000


def test_a_list_is_updated_in_order_and_autograd_notices():
    x, y = torch.ones(1, device="tarry"), torch.ones(1, device="tarry")
    torch._foreach_add_([x, y, x], [y, x, y])
    assert (x.item(), y.item()) == (5, 3)
    loss = x.requires_grad_().square().sum()
    x.grad = y
    optim.SGD([x], foreach=True).step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_moving_and_printing_compile_nothing():
    x = torch.arange(6.0).view(2, 3).T
    assert str(x.to("tarry")[1:]).startswith(str(x[1:])[:-1])
    assert x.to("tarry").stride() == x.stride()
    assert tarry.metrics.graph_count() == 0


def test_a_generator_repeats_and_leaves_the_default_alone():
    generator = torch.Generator("tarry").manual_seed(4)
    state, default = generator.get_state(), torch.tarry.get_rng_state()
    first = torch.randn(5, device="tarry", generator=generator).tolist()
    assert torch.randn(5, device="tarry", generator=generator).tolist() != first
    assert torch.randn(5, device="tarry", generator=generator.set_state(state)).tolist() == first
    assert torch.tarry.get_rng_state().equal(default)
    with pytest.raises(RuntimeError, match="generator"):
        torch.rand(1, device="tarry", generator=torch.Generator())


DISTRIBUTIONS = {
    "Bernoulli": [0.3], "Beta": [2.0, 0.5], "Dirichlet": [[1.0, 2.0, 0.3]], "Exponential": [2.0],
    "Gamma": [0.4, 2.0], "Geometric": [0.2], "Gumbel": [1.0, 2.0], "Laplace": [1.0, 0.5],
    "LogNormal": [0.0, 0.3], "Normal": [1.0, 3.0], "OneHotCategorical": [[0.2, 0.0, 0.8]],
    "Poisson": [[3.0, 40.0]], "StudentT": [9.0], "Uniform": [-1.0, 3.0],
}  # fmt: skip


@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_a_distribution_has_its_moments_and_its_density(name):
    def made_on(device):
        return getattr(distributions, name)(
            *(torch.tensor(x, device=device) for x in DISTRIBUTIONS[name])
        )

    count, eager, ours = 10_000, made_on("cpu"), made_on("tarry")
    drawn = ours.sample([count])
    assert ((drawn.cpu().mean(0) - eager.mean).abs() <= 5 * eager.stddev / count**0.5).all()
    assert_close(drawn.cpu().var(0), eager.variance, rtol=0.2)
    assert_close(ours.log_prob(drawn[:9]), eager.log_prob(drawn[:9].cpu()), atol=1e-4)
    assert tarry.metrics.executed_fallback_ops() == []


def test_draws_without_replacement_are_permutations():
    assert sorted(torch.randperm(50, device="tarry").tolist()) == list(range(50))
    assert sorted(torch.ones(9, device="tarry").multinomial(9).tolist()) == list(range(9))


OPTIMIZERS = [
    (kind, options | form)
    for kind, options in [
        (optim.SGD, {"momentum": 0.9, "weight_decay": 0.1, "nesterov": True}),
        (optim.Adam, {"weight_decay": 0.1, "amsgrad": True, "maximize": True}),
        (optim.AdamW, {}),
    ]
    for form in [{"foreach": False}, {"foreach": True}, {"fused": True}]
] + [
    (kind, {"foreach": True})
    for kind in [
        optim.RMSprop,
        optim.Adagrad,
        optim.Adadelta,
        optim.Adamax,
        optim.NAdam,
        optim.RAdam,
    ]
]


@pytest.mark.parametrize(("kind", "options"), OPTIMIZERS)
def test_an_optimizer_with_clipping_and_averaging_gives_eagers_weights(kind, options):
    def program(device):
        model = nn.Sequential(nn.Linear(5, 4), nn.Tanh(), nn.Linear(4, 1)).to(device)
        average = optim.swa_utils.AveragedModel(model)
        optimizer = kind(model.parameters(), lr=0.05, **options)
        for x in torch.randn(4, 6, 5):
            optimizer.zero_grad()
            model(x.to(device)).square().mean().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.3)
            nn.utils.clip_grad_value_(model.parameters(), 0.1)
            optimizer.step()
            average.update_parameters(model)
        return list(average.parameters())

    assert_as_eager(program)


def test_a_gradient_scaler_skips_an_overflow():
    weight = torch.ones(2, device="tarry", requires_grad=True)
    optimizer, scaler = optim.SGD([weight], lr=1), torch.amp.GradScaler("tarry", init_scale=4)
    for factor in [torch.inf, 0.25]:
        optimizer.zero_grad()
        scaler.scale((weight * factor).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
    assert (weight.tolist(), scaler.get_scale()) == ([0.75, 0.75], 2)


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_draws_the_same_numbers_and_does_not_cut(reentrant):
    block = nn.Sequential(nn.Linear(4, 4), nn.Dropout(), nn.Tanh()).to("tarry")

    def gradient(call):
        torch.manual_seed(1)
        x = torch.ones(3, 4).to("tarry").requires_grad_()
        call(call(x)).sum().backward()
        return x.grad

    checkpointed = gradient(lambda x: checkpoint(block, x, use_reentrant=reentrant))
    assert tarry.metrics.graph_count() == 1
    assert_close(checkpointed, gradient(block))


def test_each_step_of_a_gru_keeps_only_its_state_and_its_workspace():
    cell, x = nn.GRUCell(32, 32).to("tarry"), torch.randn(64, 32).to("tarry")

    def peak(steps):
        cell.zero_grad()
        start_counting()
        hidden = x
        for _ in range(steps):
            hidden = cell(x, hidden)
        hidden.sum().backward()
        return tarry.max_memory_allocated()

    assert peak(20) - peak(10) < 10 * 7 * x.nbytes


def test_a_transformer_layer_trains_and_evaluates():
    def program(device):
        layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True).to(device)
        x, padding = torch.randn(2, 5, 8).to(device), (torch.arange(5) > 3).expand(2, 5).to(device)
        layer(x, src_key_padding_mask=padding).square().sum().backward()
        with torch.no_grad():
            return layer.linear1.weight.grad, layer.eval()(x)

    assert_as_eager(program)


def test_a_data_loader_forks_its_workers_while_work_is_pending():
    total = torch.ones(1, device="tarry") * 0
    for (batch,) in DataLoader(
        TensorDataset(torch.arange(20.0)), 4, num_workers=2, pin_memory=True
    ):
        total += batch.to("tarry", non_blocking=True).sum()
    assert total.item() == 190


def test_events_time_a_stream():
    start, end = torch.tarry.Event(enable_timing=True), torch.tarry.Event(enable_timing=True)
    start.record()
    x = torch.ones(3, device="tarry").exp()
    end.record()
    assert end.query()
    assert start.elapsed_time(end) > 0
    assert tarry.pending_graph(x) == "Nothing is pending.\n"


MISTAKES = [
    lambda x: x @ x,
    lambda x: x + x.T,
    lambda x: x.sum(2),
    lambda x: x.sum([0, 0]),
    lambda x: x.softmax(5),
    lambda x: x.long().mean(),
    lambda x: x.long().add_(0.5),
    lambda x: x.bool() - x.bool(),
    lambda x: x[:0].max(),
    lambda x: x[:0].argmax(0),
    lambda x: x[x],
    lambda x: x.topk(9),
    lambda x: x.double() @ x.T,
    lambda x: torch.cat([x, x.T]),
    lambda x: x.copy_(x.T),
    lambda x: x.gather(1, x),
    lambda x: x.new_empty(-1),
    lambda x: x.byte().fill_(300),
    lambda x: x.byte().scatter(0, x.long(), 300),
    lambda x: nn.functional.pad(x.byte(), (1, 0), value=300),
    lambda x: x.half().masked_fill(x > 0, -1e9),
    lambda x: x.byte().random_(-5, 5),
    lambda x: x[0, 1:].add_(x[0, :-1]),
    lambda x: torch.mm(x, x.T, out=x.new_empty(0, dtype=torch.double)),
    lambda x: nn.functional.conv1d(x.T, x[None]),
    lambda x: nn.functional.layer_norm(x, [2]),
    lambda x: nn.functional.cross_entropy(x, x[:, 0]),
    lambda x: nn.functional.embedding(x.long() + 9, x).tolist(),
    lambda x: nn.functional.cross_entropy(x, x[:, 0].long() + 9).item(),
    lambda x: x[x.long() + 9].tolist(),
    lambda x: x.gather(1, x.long() + 9).tolist(),
    lambda x: (-x).multinomial(1).tolist(),
]


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_raises_what_pytorch_raises(mistake):
    with pytest.raises(Exception) as eager:
        mistake(torch.ones(2, 3))
    with pytest.raises(Exception) as ours:
        mistake(torch.ones(2, 3, device="tarry"))
    assert ours.type is eager.type
    assert tarry.metrics.executed_fallback_ops() == []


def test_a_mistake_is_not_taken_for_an_unsupported_call(monkeypatch):
    monkeypatch.setattr(tarry._decompositions, "find", lambda op: lambda *args: args[0])
    x = torch.ones(2, 3, device="tarry")
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        x.mm(x)


EIGHT_AXES = (1, 1, 1, 1, 1, 1, 2, 3)
BEYOND_THE_LOWERINGS = [
    lambda x: torch.stack([x.view(EIGHT_AXES)] * 2),
    lambda x: x[x.long().clamp(max=1).view(EIGHT_AXES)],
    lambda x: torch.ops.aten.add.Scalar(x.view(1, *EIGHT_AXES), 1),
    lambda x: nn.functional.conv1d(x.long()[None], x.long()[None]),
    lambda x: nn.functional.max_pool2d(x.long()[None], 2, return_indices=True),
    lambda x: nn.functional.avg_pool2d(x.long()[None], 2),
    lambda x: nn.functional.nll_loss(x, x[0, :2].byte()),
    lambda x: torch.ops.aten.mse_loss(x, x[0]),
    lambda x: torch.where(x.byte(), x, -x),
]


@pytest.mark.parametrize("call", BEYOND_THE_LOWERINGS)
def test_a_call_that_a_lowering_declines_is_still_right(call):
    x = torch.arange(6.0).view(2, 3)
    assert_close(call(x.to("tarry")), call(x))


def test_tensors_on_two_devices_do_not_mix():
    x = torch.ones(2, device="tarry")
    assert (x * torch.tensor(3.0)).tolist() == [3, 3]
    with pytest.raises(RuntimeError, match="same device"):
        x + torch.ones(2)
    with pytest.raises(RuntimeError, match="same device"):
        torch.hypot(x, torch.ones(2))
    with pytest.raises(RuntimeError, match="one device"):
        torch.ones(1, device="tarry:1")


def test_only_pinned_memory_says_that_it_is():
    plain = torch.arange(6.0)
    pinned = plain.pin_memory()
    assert (plain.is_pinned(), pinned.is_pinned(), pinned[2:].is_pinned()) == (False, True, True)
    assert_close(pinned.to("tarry", non_blocking=True), plain)
