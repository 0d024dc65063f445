"""What grows with a program: its parameters, its threads, and the shapes that it has seen.

Each case runs in a process of its own, with no cache on the disk.
"""

import argparse
import os
import resource
import subprocess
import sys
import threading
import time

import torch

import tarry


def train(model: torch.nn.Module, device: str, steps: int) -> list[float]:
    """The seconds of each step."""
    optimizer = torch.optim.AdamW(model.to(device).parameters())
    x = torch.ones(4, 8, device=device)
    seconds = []
    for _ in range(steps):
        start = time.perf_counter()
        loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
        seconds.append(time.perf_counter() - start)
    return seconds


def layers(count: int) -> torch.nn.Module:
    return torch.nn.Sequential(*(torch.nn.Linear(8, 8) for _ in range(count)))


def parameters() -> None:
    for count in (1_000, 10_000):
        for device in ("cpu", "tarry"):
            seconds = ", ".join(f"{each:.2f}" for each in train(layers(count // 2), device, 3))
            print(f"{count} parameters on {device}: the first steps take {seconds} s")


def threads() -> None:
    for count in (1, 4):
        tarry.metrics.clear_all()
        jobs = [
            threading.Thread(target=train, args=(layers(3), "tarry", 200)) for _ in range(count)
        ]
        for job in jobs:
            job.start()
        for job in jobs:
            job.join()
        print(f"{count} threads: {tarry.metrics.graph_count()} graphs")


def shapes() -> None:
    model = layers(2).to("tarry")
    for count in range(1, 14_001):
        model(torch.ones(count % 120 + 1, count // 120 + 1, 8, device="tarry")).sum().backward()
        if count in (1, 1_400, 7_000, 14_000):
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            print(f"{count} shapes: the process has peaked at {peak / 1000:.0f} MB", flush=True)


def main() -> None:
    cases = {case.__name__: case for case in (parameters, threads, shapes)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", nargs="?", choices=cases, help="by default, all of them")
    if name := parser.parse_args().case:
        cases[name]()
        return
    for name in cases:
        environment = os.environ | {"TARRY_CACHE": "off"}
        subprocess.run([sys.executable, __file__, name], env=environment, check=True)


if __name__ == "__main__":
    main()
