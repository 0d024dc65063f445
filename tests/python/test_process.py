"""What takes a process of its own to see."""

import json
import os
import signal
import subprocess
import sys
import textwrap

import pytest

import tarry

PRELUDE = "import os, sys, torch, tarry\n"
LONG_WORK = """
x = torch.rand(1500, 1500, device="tarry")
for _ in range(COUNT):
    x = (x @ x).tanh()
tarry.mark_step()
"""


def python(source, status=0, **environment):
    command = [sys.executable, "-c", textwrap.dedent(source)]
    done = subprocess.run(
        command,
        check=False,
        capture_output=True,
        text=True,
        timeout=300,
        env=os.environ | environment,
    )
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def test_exit_and_fork_are_clean_with_work_pending():
    child = """
if os.fork() == 0:
    try:
        x + 1
    except RuntimeError as error:
        print(error)
    del x
    sys.exit(7)
print("child", os.waitstatus_to_exitcode(os.wait()[1]))
y = x + 1
"""
    output = python(PRELUDE + LONG_WORK.replace("COUNT", "10") + child)
    assert "after fork()" in output
    assert "child 7" in output


def test_a_wait_lets_other_threads_run_and_ends_at_ctrl_c():
    wait = """
import threading
threading.Timer(0.3, os.kill, [os.getpid(), 2]).start()
try:
    x.cpu()
except KeyboardInterrupt:
    print("interrupted", tarry.metrics.metric_data("ExecuteTime"), flush=True)
os.kill(os.getpid(), 9)
"""
    output = python(PRELUDE + LONG_WORK.replace("COUNT", "2000") + wait, -signal.SIGKILL)
    assert "interrupted None" in output


def test_g7_a_second_process_compiles_nothing_and_the_cache_names_the_line(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        PRELUDE + "for size in [2, 3]:\n    (torch.ones(size).to('tarry') * 2).tolist()\n"
        "print('compiled', tarry.metrics.compile_count())\n"
    )
    source = f"import runpy; runpy.run_path({str(script)!r})"
    cache = {"TARRY_CACHE": "on", "TARRY_CACHE_DIR": str(tmp_path / "cache")}
    cold = python(source, TARRY_EXPLAIN="1", **cache)
    assert "compiled 2" in cold
    assert f"{script}:3: input 0 changed from f32[2] to f32[3]" in cold
    assert "compiled 0" in python(source, **cache)

    hashes = [entry["hash"] for entry in tarry.cache.entries(tmp_path / "cache")]
    assert "f32[" in tarry.cache.diff(*hashes, tmp_path / "cache")
    assert "tarry.fusion" in tarry.cache.stage(hashes[0], "fuse", tmp_path / "cache")
    command = [sys.executable, "-m", "tarry", "cache", "list", "--json"]
    listed = json.loads(subprocess.check_output(command, env=os.environ | cache))
    assert [entry["hash"] for entry in listed] == hashes


@pytest.mark.parametrize("order", ["jax, triton, torch, tarry", "tarry, torch, triton, jax"])
def test_it_shares_a_process_with_other_compilers(order):
    source = f"""
        import {order}
        import triton._C.libtriton
        x, weight = torch.rand(2, 3, 20, 20), torch.rand(4, 3, 3, 3)
        def compute(x, weight):
            y = torch.conv2d(x, weight).flatten(1)
            return (y @ y.T).cpu()
        eager = compute(x, weight)
        assert jax.jit(lambda a: a @ a)(jax.numpy.ones((3, 3)))[0, 0] == 3
        ours = compute(x.to("tarry"), weight.to("tarry"))
        torch.testing.assert_close(ours, eager, rtol=1e-5, atol=0)
        torch.testing.assert_close(compute(x, weight), eager)
        print("agreed")
    """
    assert "agreed" in python(source, JAX_PLATFORMS="cpu")


def test_it_does_nothing_until_it_is_imported():
    assert "False" in python("import torch; print(hasattr(torch, 'tarry'))")


def test_it_imports_no_hugging_face_library_and_reads_its_rank_at_first_use():
    source = """
        import os, sys, torch, tarry
        print({"accelerate", "peft", "safetensors", "transformers"} & set(sys.modules))
        os.environ["LOCAL_RANK"] = "2"
        print(torch.ones(1, device="tarry:2").device)
    """
    assert "set()\ntarry:2" in python(source, TARRY_DEVICE="cpu")


def test_a_backward_pass_on_cuda_is_explained():
    # Fake tensors go through the same engine as real ones, and need no GPU.
    source = """
        import pytest, torch, tarry
        torch._C._ensureCUDADeviceGuardSet()
        with torch._subclasses.FakeTensorMode():
            on_cuda = torch.ones(2, device="cuda", requires_grad=True)
            on_cpu = torch.ones(2, requires_grad=True)
            for call in (
                lambda: on_cuda.sum().backward(),
                lambda: torch.autograd.grad(on_cuda.sum(), on_cuda),
                lambda: on_cpu.to("cuda").sum().cpu().backward(),
            ):
                with pytest.raises(RuntimeError, match="on cuda:0, .* does not import tarry"):
                    call()
        with pytest.raises(RuntimeError, match="^element 0 of tensors does not require grad"):
            torch.ones((), device="tarry").backward()
        print("explained")
    """
    assert "explained" in python(source)


def test_another_pytorch_is_named():
    output = python("import torch; torch.__version__ = '1.2.3'; import tarry", status=1)
    assert "ImportError: tarry was built for PyTorch" in output
    assert "1.2.3" in output


def test_an_import_after_the_first_backward_pass_works():
    source = """
        import torch
        torch.ones(1, requires_grad=True).sum().backward()
        import tarry
        x = torch.ones(1, device="tarry", requires_grad=True)
        (3 * x).backward()
        print("gradient", x.grad.item())
        torch.autograd.backward([torch.autograd.graph.get_gradient_edge(2 * x)], [x.detach()])
        x.cpu().sum().backward()
        print("gradient", x.grad.item())
    """
    assert "gradient 3.0\ngradient 6.0" in python(source)


def test_models_and_optimizers_may_be_made_while_others_are_being_looked_through():
    # Each look at the weight stands for another thread's turn.
    meanwhile = """
model, made = torch.nn.Linear(2, 2).to("tarry"), []

class Meddling(torch.nn.Parameter):
    @property
    def device(self):
        model.register_parameter(f"p{len(made)}", None)
        made.append(torch.optim.SGD([torch.zeros(1)]))
        return super().device

model.weight = Meddling(model.weight.detach())
optimizer = torch.optim.SGD(model.parameters())
model.bias.sum().backward()
print(len(made) > 2, model.bias.grad.tolist())
"""
    assert "True [1.0, 1.0]" in python(PRELUDE + meanwhile)


def test_threads_that_train_at_once_soon_stop_cutting_one_anothers_steps():
    threads = """
import concurrent.futures, copy, sys, threading
sys.setswitchinterval(1e-5)
first = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Tanh(), torch.nn.Linear(8, 8))

def train(device, meet=lambda: None):
    model = copy.deepcopy(first).to(device)
    optimizer = torch.optim.AdamW(model.parameters())
    for step in range(100):
        loss = model(torch.ones(4, 8, device=device)).square().mean()
        meet()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if step == 50 and device == "tarry":
            meet()
            tarry.metrics.clear_all()
    return model[0].weight.cpu()

with concurrent.futures.ThreadPoolExecutor(4) as pool:
    weights = list(pool.map(train, ["tarry"] * 4, [threading.Barrier(4, timeout=60).wait] * 4))
torch.testing.assert_close(weights, [train("cpu")] * 4)
print(tarry.metrics.graph_count(), "graphs")
"""
    assert "\n2 graphs" in "\n" + python(PRELUDE + threads)


def test_narrower_vectors_are_a_target_of_their_own(run, monkeypatch):
    monkeypatch.setenv("TARRY_CPU_VECTORS", "Portable")
    assert "generic" in run("tarry", "info")
    monkeypatch.setenv("TARRY_CPU_VECTORS", "sse")
    assert "expected portable, avx2 or avx512, got 'sse'" in run("tarry", "info", status=2)
