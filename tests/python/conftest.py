import os
import subprocess
from pathlib import Path

import pytest
import torch

import tarry

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("TARRY_BUILD_DIR", ROOT / "build"))


@pytest.fixture(scope="session")
def run():
    """Runs a program of the build, and returns all that it printed."""

    def run_program(program, *arguments, status=0):
        done = subprocess.run(
            [BUILD / program, *map(str, arguments)], check=False, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    return run_program


@pytest.fixture(autouse=True)
def fresh_device():
    torch.manual_seed(0)
    start_counting()
    yield
    tarry.set_automatic_cuts(True)
    tarry.set_fallback_allowed(True)


def start_counting():
    tarry.synchronize()
    tarry.metrics.clear_all()
    tarry.reset_peak_memory_stats()


def address_of(tensor):
    return tarry._bridge.address_of(tensor)


def assert_close(ours, eager, rtol=1.3e-5, atol=1.5e-5):
    torch.testing.assert_close(ours, eager, rtol=rtol, atol=atol, check_device=False)


def assert_as_eager(program, **tolerances):
    """`program` of a device gives the same on this one as on the CPU, with no fallback."""
    torch.manual_seed(0)
    eager = program("cpu")
    torch.manual_seed(0)
    assert_close(program("tarry"), eager, **tolerances)
    assert tarry.metrics.executed_fallback_ops() == []
