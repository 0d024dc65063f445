"""`tarry run`, on scripts that are written for CUDA."""

import json
import re
import sys
from pathlib import Path

import pytest
import torch
from launching import DEVICES, output_of, started, torchrun

HERE = Path(__file__).parent
RUN = ["-m", "tarry", "run"]


def run(folder, *words, launcher=(sys.executable,), device="cpu", status=0):
    with started([*launcher, *RUN, *words], device, folder) as job:
        return output_of(job, status)


@pytest.mark.parametrize("launcher", [[sys.executable], torchrun(2)], ids=["alone", "two_ranks"])
def test_a_script_trains_saves_and_resumes(launcher, tmp_path):
    def train(checkpoint, steps):
        script = [HERE / "cuda_script.py", tmp_path / checkpoint, steps]
        output = run(tmp_path, *script, launcher=launcher)
        return json.loads(re.search("losses (.*)", output)[1]), output

    whole, output = train("whole", 12)
    assert whole[-1] < whole[0] / 4
    assert train("parts", 4)[0] + train("parts", 12)[0] == whole
    assert len(re.findall(r"tarry: 12 steps on cpu, with \d+ graphs", output)) == 1
    assert "on the CPU" not in output


@pytest.mark.parametrize("device", DEVICES)
def test_the_calls_that_name_cuda(device, tmp_path):
    run(tmp_path, HERE / "cuda_calls.py", tmp_path / "file", device=device, status=7)


def test_the_summary_names_what_costs_time(tmp_path):
    script = tmp_path / "slow.py"
    script.write_text(
        "import torch\nfor _ in range(10):\n"
        "    torch.eye(2, device='cuda').igamma(torch.ones(2).cuda())\n"
        "    torch.cuda.synchronize()\n"
    )
    output = run(tmp_path, script)
    assert "tarry: ran on the CPU: aten::igamma 10 times" in output
    assert re.search(r"tarry: .* at .*slow.py:\d waited \d+ times", output)


def test_a_module_gets_its_own_options(tmp_path):
    assert "json.tool" in run(tmp_path, "-m", "json.tool", "--help")


def test_a_missing_script_is_named(tmp_path):
    assert "there is no file absent.py" in run(tmp_path, "absent.py", status=2)


def test_importing_tarry_leaves_cuda_alone():
    assert torch.cuda.is_available.__module__ == "torch.cuda"
    assert "cuda" not in vars(torch.Tensor)
