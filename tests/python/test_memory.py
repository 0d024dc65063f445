"""A limit on memory, and losses that never store their logits."""

import json
import subprocess
import sys

import pytest
import torch
import transformers
from conftest import assert_close, start_counting
from torch.nn import functional

import tarry


@pytest.fixture(autouse=True)
def no_limit_afterwards():
    yield
    tarry.set_memory_limit(None)


def gpt2():
    config = transformers.GPT2Config(
        n_layer=6, n_embd=32, n_head=2, vocab_size=101, use_cache=False
    )
    tokens = torch.randint(101, (8, 64))
    return transformers.GPT2LMHeadModel(config), {"input_ids": tokens, "labels": tokens}


def resnet():
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[32, 32], depths=[6, 4])
    batch = {"pixel_values": torch.randn(8, 3, 64, 64), "labels": torch.randint(2, (8,))}
    return transformers.ResNetForImageClassification(config), batch


def train(job, room=None, reads=False):
    """The state after two steps, and the second's peak beyond what is held between them."""
    tarry.set_memory_limit(None)
    torch.manual_seed(0)
    model, batch = job()
    model.to("tarry").train()
    batch = {key: value.to("tarry") for key, value in batch.items()}
    optimizer = torch.optim.AdamW(model.parameters())
    for step in range(2):
        if step == 1:
            start_counting()
            held = tarry.memory_allocated()
            tarry.set_memory_limit(room and held + room)
        loss = model(**batch).loss
        assert not reads or loss.item() > 0
        loss.backward()
        del loss
        optimizer.step()
        optimizer.zero_grad()
    peak = tarry.max_memory_allocated() - held
    return {key: value.cpu() for key, value in model.state_dict().items()}, peak


@pytest.mark.parametrize("job", [gpt2, resnet])
def test_a_third_of_the_memory_gives_the_same_bits(job):
    expected, peak = train(job)
    state, limited = train(job, peak // 3)
    assert limited <= peak // 3
    assert_close(state, expected, rtol=0, atol=0)


def test_gradients_need_not_all_exist_at_once():
    def run(limit):
        torch.manual_seed(0)
        start_counting()
        before = tarry.memory_allocated()
        tarry.set_memory_limit(limit and before + limit)
        layers = [torch.nn.Linear(256, 256, bias=False) for _ in range(16)]
        model = torch.nn.Sequential(*layers).to("tarry")
        optimizer = torch.optim.AdamW(model.parameters())
        for _ in range(3):
            model(torch.randn(4, 256).to("tarry")).square().sum().backward()
            optimizer.step()
            optimizer.zero_grad()
        return [
            each.weight.detach().cpu() for each in layers
        ], tarry.max_memory_allocated() - before

    weights = 16 * 256 * 256 * 4
    expected, peak = run(None)
    assert peak > 4 * weights
    found, peak = run(int(3.25 * weights))
    assert peak <= 3.25 * weights
    assert_close(found, expected, rtol=0, atol=0)


def test_reading_the_loss_before_backward_does_not_defeat_the_limit():
    _, peak = train(gpt2)
    expected, _ = train(gpt2, reads=True)
    state, limited = train(gpt2, peak // 3, reads=True)
    assert limited <= peak // 3
    assert_close(state, expected)


@pytest.mark.parametrize(
    ("limit", "error"), [(-1, RuntimeError), ("lots", RuntimeError), (0.5, ValueError)]
)
def test_a_limit_that_makes_no_sense_is_refused(limit, error):
    with pytest.raises(error, match="set_memory_limit"):
        tarry.set_memory_limit(limit)


SCRIPT = """
import torch, tarry
w = torch.eye(64).to("tarry").requires_grad_()
x = torch.ones(1024, 64).to("tarry")
for _ in range(24):
    x = (x @ w).tanh()
loss = x.sum()
del x
loss.backward()
print(tarry.max_memory_allocated(), tarry.metrics.compile_count())
"""


def test_the_variable_is_explained_and_cached_only_where_it_changes_the_plan(
    run, tmp_path, monkeypatch
):
    monkeypatch.setenv("TARRY_CACHE", "on")
    monkeypatch.setenv("TARRY_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TARRY_EXPLAIN", "1")
    (tmp_path / "train.py").write_text(SCRIPT)

    def under(limit):
        monkeypatch.setenv("TARRY_MEMORY_LIMIT", limit)
        return subprocess.run(
            [sys.executable, tmp_path / "train.py"], check=False, capture_output=True, text=True
        )

    first = under("3MB")
    peak, compiles = map(int, first.stdout.split())
    assert (peak <= 3e6, compiles) == (True, 1)
    assert "under the memory limit" in first.stderr
    assert under("3MB").stdout.split() == [str(peak), "0"]
    [entry] = json.loads(run("tarry", "cache", "list", "--json"))
    shown = run("tarry", "cache", "show", entry["hash"]).split("Recomputed")[1]
    assert "matmul [1024,64] by [64,64]" in shown.split("Aliases")[0]
    assert "train.py:6" in shown.split("Aliases")[0]

    assert under("1GB").stdout.split()[1] == "1"
    assert under("2GB").stdout.split()[1] == "0"
    refused = under("600kB").stderr
    assert "OutOfMemoryError" in refused
    assert "train.py:6" in refused.split("these are then alive")[1]


def test_what_is_recomputed_with_no_limit_is_shown_too(run, tmp_path, monkeypatch):
    monkeypatch.setenv("TARRY_CACHE", "on")
    monkeypatch.setenv("TARRY_CACHE_DIR", str(tmp_path))
    script = (
        "import torch, tarry\n"
        "from torch.nn import GELU, Linear, Sequential\n"
        "model = Sequential(*(Sequential(Linear(512, 512), GELU()) for _ in range(12)))\n"
        "model.to('tarry')(torch.ones(1024, 512, device='tarry')).sum().backward()\n"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    entries = json.loads(run("tarry", "cache", "list", "--json"))
    shown = run("tarry", "cache", "show", max(entries, key=lambda e: e["arena_bytes"])["hash"])
    assert "To save memory" in shown
    recomputed = shown.split("Recomputed")[1].split("Aliases")[0]
    assert "erf" in recomputed
    assert "matmul" not in recomputed


def plain(z, labels, teacher):
    return functional.cross_entropy(z.flatten(0, 1), labels.flatten())


def shifted_and_capped(z, labels, teacher):
    z = 30 * torch.tanh(z / 30)
    return functional.cross_entropy(z[:, :-1].flatten(0, 1), labels[:, 1:].flatten())


def smoothed_and_ignored(z, labels, teacher):
    labels = labels.masked_fill(labels % 3 == 0, -100)
    return functional.cross_entropy(
        (z.float() * 0.5).flatten(0, 1), labels.flatten(), label_smoothing=0.1
    )


def with_z_loss(z, labels, teacher):
    return plain(z, labels, teacher) + 1e-2 * z.logsumexp(-1).square().mean()


def distilled(z, labels, teacher):
    return functional.kl_div(z.log_softmax(-1), teacher().softmax(-1), reduction="sum") / 2048


def by_hand(z, labels, teacher):
    picked = z.log_softmax(-1).gather(-1, labels[..., None])
    return -(picked * (1 - picked.exp()) ** 2).mean()


def with_one_more_class(z, labels, teacher):
    return plain(torch.cat([z, z[..., :1] * 2], -1), labels, teacher)


def of_the_whole_loss(z, labels, teacher):
    return plain(z, labels, teacher).sqrt()


LOSSES = [plain, shifted_and_capped, smoothed_and_ignored, with_z_loss, distilled, by_hand]
WORDS = 8200


def head_step(device, loss_of, shape):
    """Two micro-batches through a head with a bias, whose weight is the embedding's."""
    torch.manual_seed(0)
    table, bias, other = (
        torch.randn(size).div(4).to(device) for size in ([WORDS, 16], [WORDS], [WORDS, 16])
    )
    leaves = table.requires_grad_(), bias.requires_grad_()
    tokens = torch.randint(WORDS, shape).to(device)
    start_counting()
    held = tarry.memory_allocated()
    for _ in range(2):
        x = functional.embedding(tokens, table).sin()
        logits = functional.linear(x, table, bias)
        loss = loss_of(logits, tokens, lambda x=x: x.detach() @ other.T)
        loss.backward()
    share = (tarry.max_memory_allocated() - held) / (tokens.numel() * WORDS * 4)
    return [loss, *(leaf.grad for leaf in leaves), logits[-1, -1]], share


@pytest.mark.parametrize("loss_of", LOSSES)
def test_a_row_wise_loss_stores_no_logits(loss_of):
    # A stream of its own has not seen the other tests read their logits.
    with torch.tarry.stream(torch.tarry.Stream()):
        ours, share = head_step("tarry", loss_of, (4, 512))
        assert_close(ours, head_step("cpu", loss_of, (4, 512))[0])
    assert share <= 0.3


@pytest.mark.parametrize(
    ("loss_of", "shape"),
    [
        (shifted_and_capped, (37, 29)),
        (shifted_and_capped, (1, 1031)),
        (with_one_more_class, (2, 512)),
        (of_the_whole_loss, (2, 512)),
    ],
)
def test_other_shapes_and_losses_are_right(loss_of, shape):
    assert_close(head_step("tarry", loss_of, shape)[0], head_step("cpu", loss_of, shape)[0])


def test_a_read_after_batch_norms_keeps_within_the_limit():
    def train(room):
        torch.manual_seed(0)
        nn = torch.nn
        blocks = (
            nn.Sequential(nn.Linear(16, 16), nn.BatchNorm1d(16), nn.Tanh()) for _ in range(10)
        )
        model = nn.Sequential(*blocks).to("tarry")
        start_counting()
        tarry.set_memory_limit(room and tarry.memory_allocated() + room)
        loss = model(torch.randn(1024, 16).to("tarry")).square().mean()
        value = loss.item()
        loss.backward()
        return value, [x.cpu() for x in (*model.buffers(), *(p.grad for p in model.parameters()))]

    assert_close(train(800_000), train(None))


@pytest.mark.parametrize(
    "keep",
    [
        lambda h: h[0].clone(),
        lambda h: h[0].expand(512, 128) * 2,
        lambda h: functional.pad(h[1], (0, 128))[:128],
        lambda h: torch.complex(h[0], h[1]).imag,
    ],
    ids=["clone", "formula", "padded", "complex"],
)
def test_a_copy_of_a_row_does_not_keep_its_whole_tensor(keep):
    def run(device):
        torch.manual_seed(0)
        h, weight = torch.randn(8192, 128).to(device), (torch.randn(128, 128) / 11).to(device)
        start_counting()
        held, rows = tarry.memory_allocated(), []
        for _ in range(8):
            h = (h @ weight).tanh()
            rows.append(keep(h))
        h = h[:512]
        while rows:
            h = (h * rows.pop() + 1) @ weight
        return h.cpu(), tarry.max_memory_allocated() - held

    result, peak = run("tarry")
    assert_close(result, run("cpu")[0])
    assert peak < 4 * 8192 * 128 * 4


@pytest.mark.parametrize(
    "frame",
    [
        lambda x, t: x[:, t],
        lambda x, t: x[1:][:, t, 8:],
        lambda x, t: x.mT[..., t],
        lambda x, t: x[:, t : t + 3].sum(1),
    ],
    ids=["selected", "nested", "transposed", "overlapping"],
)
def test_a_loop_over_frames_sums_their_gradients_in_one_buffer(frame):
    def run(device):
        torch.manual_seed(0)
        x = torch.randn(16, 40, 256).to(device).requires_grad_()
        start_counting()
        held, state = tarry.memory_allocated(), 0
        for t in range(40):
            state = (state / 2 + frame(x, t)).tanh()
        (state.sum() + x.square().sum()).backward()
        return x.grad.cpu(), (tarry.max_memory_allocated() - held) / x.nbytes

    gradient, copies = run("tarry")
    assert_close(gradient, run("cpu")[0])
    assert copies < 4


@pytest.mark.parametrize(
    "move",
    [
        lambda x, k: x.roll(k, 1),
        lambda x, k: x.flip(1),
        lambda x, k: x.T,
        lambda x, k: torch.stack([x, x + k]).sum(0),
    ],
    ids=["rolled", "flipped", "transposed", "stacked"],
)
def test_a_long_sum_holds_few_of_its_terms(move):
    def run(device):
        torch.manual_seed(0)
        x = torch.randint(9, (256, 520)).float().to(device)
        start_counting()
        held = tarry.memory_allocated()
        total = sum(move(x * k, k) for k in range(2, 50)).cpu()
        return total, (tarry.max_memory_allocated() - held) / x.nbytes

    total, copies = run("tarry")
    assert_close(total, run("cpu")[0])
    assert copies < 24


def test_a_long_sum_of_broadcast_terms_is_not_stored_to_free_them():
    x, scales = torch.randn(140_000).to("tarry"), torch.randn(8, 64).to("tarry")
    start_counting()
    held = tarry.memory_allocated()
    terms = (((x * k).sin().flip(0).mul(2)[:, None] * scales[k]).sin() for k in range(8))
    sum(terms).sum(1).cpu()
    assert tarry.max_memory_allocated() - held < 16 * x.nbytes
