"""Times some loops whose shapes change, in eager PyTorch and on Tarry from a cold cache."""

import argparse
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field

import torch
from torch import Tensor, nn

MODEL = "distilbert/distilgpt2"
SHORTEST, LONGEST = 20, 200
SETTLING_STEPS = 10
IGNORED = -100


@dataclass
class Run:
    seconds: dict[str, float] = field(default_factory=dict)
    results: list[float] = field(default_factory=list)
    notes: dict[str, float] = field(default_factory=dict)


def kernel_compiles(device: str) -> int:
    if device != "tarry":
        return 0
    return int(importlib.import_module("tarry").metrics.kernel_compile_count())


def language_model(device: str) -> nn.Module:
    # The two devices draw other random numbers, so with dropout the losses would differ.
    model = importlib.import_module("transformers").AutoModelForCausalLM.from_pretrained(
        MODEL, attn_pdrop=0, embd_pdrop=0, resid_pdrop=0
    )
    return model.to(device)


def words(*shape: int) -> Tensor:
    """Skewed as text is, so that there is something to learn."""
    return (50_000 ** torch.rand(shape)).long()


def fine_tune(device: str, options: argparse.Namespace) -> Run:
    model = language_model(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5, fused=device == "cpu" or None)
    torch.manual_seed(0)
    run = Run()
    start = time.perf_counter()
    for step in range(options.steps):
        if step == SETTLING_STEPS:
            run.notes["early kernels"] = kernel_compiles(device)
        longest = int(torch.randint(SHORTEST, LONGEST + 1, ()))
        lengths = torch.randint(SHORTEST, longest + 1, (options.batch_size, 1))
        lengths[0] = longest
        ids, mask = words(options.batch_size, longest), torch.arange(longest) < lengths
        loss = model(
            input_ids=ids.to(device),
            attention_mask=mask.long().to(device),
            labels=ids.where(mask, IGNORED).to(device),
            use_cache=False,
        ).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        run.results.append(loss.item())
    run.seconds["all steps"] = time.perf_counter() - start
    run.notes["later kernels"] = kernel_compiles(device) - run.notes.get("early kernels", 0)
    return run


def generate_twice(model: nn.Module, device: str, new_tokens: int) -> Run:
    """No length of the second call occurs in the first."""
    model.eval()
    # Eager has converted its weights by now, and the device has only recorded that.
    if device == "tarry":
        importlib.import_module("tarry").synchronize()
    torch.manual_seed(0)
    run = Run()
    for call, length in {"first call": 9, "later call": new_tokens + 26}.items():
        prompt = (words(1, length) % model.config.vocab_size).to(device)
        start = time.perf_counter()
        tokens = model.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            min_new_tokens=new_tokens,
            max_new_tokens=new_tokens,
            do_sample=False,
            pad_token_id=model.config.eos_token_id,
        )
        run.results += tokens[0].tolist()
        run.seconds[call] = time.perf_counter() - start
    return run


def generate(device: str, _: argparse.Namespace) -> Run:
    return generate_twice(language_model(device), device, new_tokens=64)


def generate_in_bfloat16(device: str, _: argparse.Namespace) -> Run:
    return generate_twice(language_model(device).bfloat16(), device, new_tokens=64)


def small_decoder(device: str, _: argparse.Namespace) -> Run:
    transformers = importlib.import_module("transformers")
    config = transformers.LlamaConfig(
        num_hidden_layers=4,
        hidden_size=384,
        intermediate_size=1024,
        num_attention_heads=6,
        vocab_size=8192,
    )
    torch.manual_seed(0)
    return generate_twice(transformers.LlamaForCausalLM(config).to(device), device, new_tokens=200)


class CartPole:
    """A pole on a cart, with the constants of Barto, Sutton and Anderson (1983)."""

    def __init__(self) -> None:
        self.state: list[float] = (0.1 * torch.rand(4) - 0.05).tolist()

    def push(self, right: bool) -> bool:
        """Whether the pole still stands. Its angle is taken to be small."""
        place, speed, angle, spin = self.state
        thrust = ((10 if right else -10) + 0.05 * spin**2 * angle) / 1.1
        turn = (9.8 * angle - thrust) / (0.5 * (4 / 3 - 0.1 / 1.1))
        rates = [speed, thrust - 0.05 * turn / 1.1, spin, turn]
        self.state = [x + 0.02 * rate for x, rate in zip(self.state, rates, strict=True)]
        return abs(place) < 2.4 and abs(angle) < 0.21


def reinforce(device: str, options: argparse.Namespace) -> Run:
    """An actor and a critic, each updated after every episode."""
    torch.manual_seed(0)
    actor, critic = (
        nn.Sequential(
            nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, outputs)
        ).to(device)
        for outputs in (2, 1)
    )
    optimizers = [torch.optim.Adam(net.parameters(), lr=3e-4) for net in (actor, critic)]
    run = Run()
    actions = 0
    start = time.perf_counter()
    while actions < options.actions:
        world = CartPole()
        states, chosen = [], []
        for chance in torch.rand(200).tolist():
            states.append(world.state)
            with torch.no_grad():
                odds = actor(torch.tensor(world.state, device=device)).softmax(-1)
                chosen.append(int(odds[1].item() > chance))
            if not world.push(bool(chosen[-1])):
                break
        actions += len(states)
        seen = torch.tensor(states, device=device)
        returns = (1 - 0.99 ** torch.arange(len(states), 0, -1, device=device)) / 0.01
        advantage = returns - critic(seen).squeeze(1)
        surprise = nn.functional.cross_entropy(
            actor(seen), torch.tensor(chosen, device=device), reduction="none"
        )
        losses = [(surprise * advantage.detach()).mean(), advantage.square().mean()]
        for optimizer, loss in zip(optimizers, losses, strict=True):
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        if len(run.results) < SETTLING_STEPS:
            run.results.append(losses[1].item())
    # Rounding may change one action and with it all that follows, so the time is per action.
    run.seconds[f"{options.actions} actions"] = (
        (time.perf_counter() - start) * options.actions / actions
    )
    return run


LOOPS: dict[str, Callable[[str, argparse.Namespace], Run]] = {
    "fine-tune": fine_tune,
    "generate": generate,
    "generate-bfloat16": generate_in_bfloat16,
    "small-decoder": small_decoder,
    "reinforce": reinforce,
}


def run_here(name: str, options: argparse.Namespace) -> Run:
    if options.on != "tarry":
        return LOOPS[name](options.on, options)
    metrics = importlib.import_module("tarry").metrics
    run = LOOPS[name]("tarry", options)
    run.notes |= {"graphs": metrics.graph_count(), "kernels": metrics.kernel_compile_count()}
    return run


def run_afresh(name: str, device: str, options: argparse.Namespace) -> Run:
    sizes = ["steps", "batch-size", "actions"]
    flags = [f"--{size}={vars(options)[size.replace('-', '_')]}" for size in sizes]
    with tempfile.TemporaryDirectory() as cache:
        output = subprocess.check_output(
            [sys.executable, __file__, name, "--on", device, *flags],
            env=os.environ | {"TARRY_CACHE_DIR": cache, "TARRY_DEVICE": "cpu"},
        )
    return Run(**json.loads(output.splitlines()[-1]))


def compare(name: str, options: argparse.Namespace) -> None:
    rounds = [
        (run_afresh(name, "cpu", options), run_afresh(name, "tarry", options))
        for _ in range(options.rounds)
    ]
    eager, ours = rounds[-1]
    pairs = zip(eager.results, ours.results, strict=True)
    difference = max(abs(a - b) / max(abs(a), 1) for a, b in pairs)
    for part in ours.seconds:
        times = [statistics.median(runs[side].seconds[part] for runs in rounds) for side in (0, 1)]
        ratios = [b.seconds[part] / a.seconds[part] for a, b in rounds]
        print(
            f"| {name}, {part} | {times[0]:.3g} | {times[1]:.3g} "
            f"| {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}) "
            f"| {difference:.1g} | {', '.join(f'{n} {what}' for what, n in ours.notes.items())} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loops", nargs="*", help=f"of {', '.join(LOOPS)}; by default, all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=100, help="of fine-tuning")
    parser.add_argument("--batch-size", type=int, default=4, help="of fine-tuning")
    parser.add_argument("--actions", type=int, default=50_000, help="of reinforcement")
    parser.add_argument("--on", choices=["cpu", "tarry"], help="run one side alone, as JSON")
    options = parser.parse_args()
    if unknown := [name for name in options.loops if name not in LOOPS]:
        parser.error(f"no such loop: {', '.join(unknown)}")
    if min(options.rounds, options.steps, options.batch_size, options.actions) < 1:
        parser.error("each count must be at least 1")
    if not options.on:
        print("| loop | eager s | Tarry s | ratio | results differ by | counts |")
        print("|---" * 6 + "|")
    for name in options.loops or LOOPS:
        if options.on:
            print(json.dumps(asdict(run_here(name, options))))
        else:
            compare(name, options)


if __name__ == "__main__":
    main()
