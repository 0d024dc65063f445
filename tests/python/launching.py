"""Starts the processes of a job on this machine, on the CPU or on simulated GPUs."""

import contextlib
import os
import signal
import subprocess
import sys

import pytest
from conftest import BUILD, ROOT

HAS_NCCL = (BUILD / "tests" / "simulator" / "libnccl.so.2").exists()
GPU = pytest.mark.skipif(not HAS_NCCL, reason="the stand-in for NCCL needs CUDA and nccl.h")
DEVICES = ["cpu", pytest.param("cuda", marks=GPU)]


def torchrun(ranks):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    return [*launcher, "--local-addr", "127.0.0.1", "--nproc-per-node", ranks]


@contextlib.contextmanager
def started(command, device, folder, **environment):
    """The job has a session of its own, and none of its processes outlives the block."""
    simulator = [ROOT / "scripts" / "with-simulated-gpu"] if device == "cuda" else []
    ours = {"TARRY_DEVICE": device, "SIMULATED_GPU_COUNT": "4", "TMPDIR": str(folder)}
    with subprocess.Popen(
        [*simulator, *map(str, command)],
        env=os.environ | ours | {"GLOO_SOCKET_IFNAME": "lo"} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as job:
        try:
            yield job
        finally:
            kill(job)


def kill(job):
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):  # noqa: PTH208
        with contextlib.suppress(ProcessLookupError):
            if os.getsid(pid) == job.pid:
                os.kill(pid, signal.SIGKILL)


def output_of(job, status=0, seconds=120):
    output = job.communicate(timeout=seconds)[0]
    assert status is None or job.returncode == status, output
    return output
