"""Training in bfloat16, where the simulated GPU can say what its matmuls were given."""

import copy
import ctypes
import sys

import pytest
import torch
from conftest import ROOT
from transformers import GPT2Config, GPT2LMHeadModel, LlamaConfig, LlamaForCausalLM
from transformers.models.llama.modeling_llama import LlamaRMSNorm

import tarry

sys.path.append(str(ROOT / "benchmarks"))

import published

pytestmark = pytest.mark.skipif(
    tarry._bridge.device_name() == "cpu", reason="the simulated GPU's suite runs this"
)


def losses(model, device, steps):
    model = copy.deepcopy(model).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    batches = (torch.arange(2 * 2 * 16).view(2, 2, 16) ** 2 % 47).to(device)
    found = []
    for _ in range(steps):
        for batch in batches:
            with torch.autocast(device, torch.bfloat16):
                loss = model(batch, labels=batch).loss
            loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        found.append(loss.item())
    return found


def test_a_small_gpt2_trains_with_every_matmul_in_16_bits():
    steps, layers = 8, 2
    plain = {"attn_pdrop": 0, "resid_pdrop": 0, "embd_pdrop": 0, "use_cache": False}
    model = GPT2LMHeadModel(
        GPT2Config(vocab_size=47, n_positions=16, n_embd=32, n_head=2, n_layer=layers, **plain)
    )
    simulator = ctypes.CDLL("libcuda.so.1")
    simulator.simulator_reset_counters()

    ours = losses(model, "tarry", steps)
    tarry.synchronize()

    assert ours == pytest.approx(losses(model, "cpu", steps), rel=0.02)
    assert ours[-1] < 0.6 * ours[0]
    assert tarry.metrics.executed_fallback_ops() == []
    # A linear layer has three matmuls, forward and backward, and attention seven.
    in_a_pass = 3 + layers * (4 * 3 + 7)
    assert simulator.simulator_matmul_runs(b"bfloat16") >= steps * 2 * in_a_pass
    assert simulator.simulator_matmul_runs(b"float32") == 0


def gradients(model, device, run, autocast):
    model = copy.deepcopy(model).to(device)
    with torch.autocast(device, torch.bfloat16, enabled=autocast):
        loss = run(model, device)
    loss.backward()
    return torch.cat([p.grad.flatten().cpu() for p in model.parameters() if p.grad is not None])


def relative_error(model, run, device="tarry"):
    """Of the gradients in bfloat16, from the CPU's in float32."""
    expected = gradients(model, "cpu", run, autocast=False)
    return float((gradients(model, device, run, autocast=True) - expected).norm() / expected.norm())


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_padded_llama_has_the_cpus_gradients(side):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = LlamaConfig(vocab_size=47, initializer_range=0.2, use_cache=False, **sizes, **heads)
    ids = torch.randint(47, (2, 13))
    mask = torch.arange(13) < torch.tensor([[13], [6]])
    mask = mask.flip(1) if side == "left" else mask

    def run(model, device):
        labels = ids.where(mask, -100).to(device)
        return model(ids.to(device), attention_mask=mask.to(device), labels=labels).loss

    assert relative_error(LlamaForCausalLM(config), run) < 0.03


def test_multihead_attention_has_the_cpus_gradients():
    torch.manual_seed(0)
    x = torch.randn(11, 3, 32)
    is_padding = torch.arange(11) >= torch.tensor([[11], [4], [7]])

    def run(model, device):
        y = x.to(device)
        mixed, _ = model(y, y, y, key_padding_mask=is_padding.to(device), need_weights=False)
        return mixed.float().square().sum()

    assert relative_error(torch.nn.MultiheadAttention(32, 4), run) < 0.03


@pytest.mark.parametrize("name", published.JOBS)
def test_a_published_model_has_the_cpus_gradients(name):
    model, batch = published.JOBS[name](small=True)
    # The device's dropout draws other bits.
    model.train(name != "bert")

    def run(model, device):
        return model(**{key: value.to(device) for key, value in batch.items()}).loss

    eager_error = relative_error(model, run, "cpu")
    assert relative_error(model, run) < 1.5 * eager_error
    assert tarry.metrics.executed_fallback_ops() == []


class ThinBlock(torch.nn.Module):
    """A transformer's norm, projections and residual, with matmuls that are cheap to simulate."""

    def __init__(self, norm, width):
        super().__init__()
        self.norm = norm(width)
        self.projections = torch.nn.ModuleList(torch.nn.Linear(width, 8) for _ in range(3))
        self.output = torch.nn.Linear(8, width)

    def forward(self, x):
        normal = self.norm(x)
        gate, up, other = (each(normal) for each in self.projections)
        return x + self.output(torch.nn.functional.silu(gate) * up + other)


@pytest.mark.parametrize("norm", [torch.nn.LayerNorm, LlamaRMSNorm])
def test_norms_that_are_large_enough_for_strips_have_the_cpus_gradients(norm):
    width, words = 200, 301
    head = [torch.nn.Linear(width, 8), torch.nn.Linear(8, words)]
    model = torch.nn.Sequential(ThinBlock(norm, width), ThinBlock(norm, width), *head)
    x, labels = torch.randn(16 * 1000, width), torch.randint(words // 4, [16 * 1000])

    def run(model, device):
        return torch.nn.functional.cross_entropy(model(x.to(device)), labels.to(device))

    expected = gradients(model, "cpu", run, autocast=False)
    with tarry.Profile() as profile:
        ours = gradients(model, "tarry", run, autocast=True)
    sizes = [each.numel() for each in model.parameters()]
    for mine, exact in zip(ours.split(sizes), expected.split(sizes), strict=True):
        assert (mine - exact).norm() < 0.02 * exact.norm()
    assert f"over [4000,4,{width}]" in profile.table()
