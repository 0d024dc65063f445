"""Times each of the compiler's stages on a training step, and on one that is ten times as deep."""

import argparse
import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
import transformers
from torch import Tensor, nn

import tarry

OPTIMIZER = Path(__file__).parents[1] / "build/tools/tarry-opt"
FACTOR = 10
RUNS = 3
# A stage that takes less of the deeper graph is not listed.
LEAST_SHARE = 0.01

Step = tuple[nn.Module, Callable[[], Tensor]]


def decoder(depth: int) -> Step:
    config = transformers.LlamaConfig(
        num_hidden_layers=12 * depth, hidden_size=128, intermediate_size=256, num_attention_heads=2
    )
    model = transformers.LlamaForCausalLM(config)
    tokens = torch.zeros(4, 256, dtype=torch.long, device="tarry")
    return model, lambda: model(tokens, labels=tokens).loss


def convolutional(depth: int) -> Step:
    config = transformers.ResNetConfig(depths=[4 * depth] * 4, hidden_sizes=[64] * 4)
    model = transformers.ResNetModel(config)
    images = torch.zeros(8, 3, 64, 64).to("tarry")
    return model, lambda: model(images).pooler_output.mean()


def recurrent(depth: int) -> Step:
    model = nn.LSTM(64, 64)
    frames = torch.zeros(48 * depth, 32, 64).to("tarry")
    return model, lambda: model(frames)[0].mean()


MODELS = {each.__name__: each for each in (decoder, convolutional, recurrent)}


def graph_of(step: Step) -> tuple[str, int]:
    """The MLIR of forward, backward and the update together, and the bytes of its arena."""
    model, loss = step
    optimizer = torch.optim.AdamW(model.to("tarry").parameters())
    tarry.mark_step()
    known = {entry["hash"] for entry in tarry.cache.entries()}
    with torch.autocast("tarry", torch.bfloat16):
        loss().backward()
    optimizer.step()
    optimizer.zero_grad()
    tarry.synchronize()
    new = (entry for entry in tarry.cache.entries() if entry["hash"] not in known)
    entry = max(new, key=lambda each: each["node_count"])
    return tarry.cache.stage(entry["hash"], "import"), entry["arena_bytes"]


def seconds_by_stage(graph: str, options: list[str]) -> dict[str, float]:
    """The least of a few runs."""
    timing = ["--mlir-timing", "--mlir-timing-display=list", "--mlir-output-format=json"]
    command = [str(OPTIMIZER), "--tarry-all-stages", "--verify-each=0", "-o", os.devnull]
    least: dict[str, float] = {}
    for _ in range(RUNS):
        done = subprocess.run(
            command + timing + options, input=graph, text=True, stderr=subprocess.PIPE, check=True
        )
        for row in json.loads(done.stderr):
            if row["name"].startswith("tarry-"):
                seconds = row["wall"]["duration"]
                least[row["name"]] = min(least.get(row["name"], seconds), seconds)
    return least


def compare(name: str) -> None:
    graphs = [graph_of(MODELS[name](depth)) for depth in (1, FACTOR)]
    for target in (["--target=cpu"], ["--target=cuda", "--features=+cudnn"]):
        for is_limited in (False, True):
            usual, deep = (
                seconds_by_stage(graph, target + [f"--room={arena // 2}"] * is_limited)
                for graph, arena in graphs
            )
            total = sum(deep.values())
            print(f"{name}, {target[0]}{', in half of its arena' * is_limited}:", end=" ")
            print(f"{sum(usual.values()):.2f} s, and then {total:.2f} s")
            for stage, seconds in deep.items():
                is_listed = stage == "tarry-fit-memory" or not is_limited
                if is_listed and seconds > LEAST_SHARE * total:
                    print(f"  {stage:28}{seconds:7.3f} s, {seconds / usual[stage]:5.1f} times")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", choices=MODELS, help="by default, all of them")
    chosen = parser.parse_args().model
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(TARRY_CACHE_DIR=cache, TARRY_DEVICE="dry:h100")
        tarry.set_automatic_cuts(False)
        for name in [chosen] if chosen else MODELS:
            compare(name)


if __name__ == "__main__":
    main()
