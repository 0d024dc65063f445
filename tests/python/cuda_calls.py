"""What scripts ask of "cuda". test_run.py runs this under `tarry run`."""

import io
import pickle
import sys

import safetensors.torch
import torch
import torch.multiprocessing
from torch.profiler import ProfilerActivity


def check(*tensors):
    assert [each.device.type for each in tensors] == ["tarry"] * len(tensors)


def in_child(_):
    check(torch.ones(1).cuda())


def places():
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    assert device.type == "cuda"
    x = torch.zeros(2, device=device)
    assert x.to(device) is x.cuda() is x
    check(x, torch.tensor([1.0], device="cuda:0"), torch.ones(1).to("cuda", torch.half))
    check(torch.ones(1).cuda(0), torch.ones(1).new_zeros(1, device="cuda"), torch.ones(1).to(0))
    check(torch.nn.Linear(1, 1).cuda().weight, torch.nn.Linear(1, 1, device="cuda").bias)
    check(torch.compile(lambda y: y + torch.arange(2, device="cuda"), fullgraph=True)(x))
    check(torch.cuda.LongTensor([1]), torch.ones(1).type(torch.cuda.HalfTensor))
    check(torch.nn.DataParallel(torch.nn.Linear(2, 1).cuda())(torch.ones(1, 2)))
    torch.cuda.random.set_rng_state(torch.cuda.random.get_rng_state())
    assert isinstance(x, torch.cuda.FloatTensor)
    assert pickle.loads(pickle.dumps(torch.zeros)) is torch.zeros
    with torch.device("cuda"):
        check(torch.eye(2))
    generator = torch.Generator(device="cuda").manual_seed(1)
    assert isinstance(generator, torch.Generator)
    check(torch.rand(1, device="cuda", generator=generator))
    assert torch.ones(1).device.type == "cpu"


def files():
    file = io.BytesIO()
    torch.save(torch.ones(2).cuda(), file)
    assert b"tarry" not in file.getvalue()
    for location in (None, "cuda", torch.device("cuda:0"), lambda storage, _: storage.cuda()):
        check(torch.load(io.BytesIO(file.getvalue()), map_location=location))
    safetensors.torch.save_file({"x": torch.ones(2).cuda()}, sys.argv[1])
    check(safetensors.torch.load_file(sys.argv[1], device="cuda")["x"])


def mixed_precision():
    layer = torch.nn.Linear(2, 2).cuda()
    optimizer, scaler = torch.optim.SGD(layer.parameters(), lr=1), torch.amp.GradScaler()
    with torch.cuda.amp.autocast():
        y = layer(torch.ones(2, device="cuda"))
        assert torch.is_autocast_enabled()
    with torch.autocast("cuda", torch.bfloat16):
        assert torch.get_autocast_dtype("cuda") == torch.bfloat16
        assert torch.compile(layer, fullgraph=True)(torch.ones(2).cuda()).dtype == torch.bfloat16
    assert y.dtype == torch.float16
    scaler.scale(y.float().sum()).backward()
    scaler.step(optimizer)
    scaler.update()
    assert scaler.get_scale() == 2**15


def timing_and_memory():
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    activities = [ProfilerActivity.CPU, ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=activities) as profile, torch.cuda.nvtx.range("work"):
        start.record()
        with torch.cuda.stream(torch.cuda.Stream()):
            x = torch.rand(512, 512, device="cuda")
        end.record()
        torch.cuda.synchronize("cuda")
    assert start.elapsed_time(end) > 0
    assert "philox" in profile.key_averages().table(sort_by="cuda_time_total")
    assert x.nbytes <= torch.cuda.max_memory_allocated("cuda") <= torch.cuda.max_memory_reserved()
    assert torch.cuda.get_device_properties(0).total_memory == torch.cuda.mem_get_info()[1]
    assert torch.cuda.get_device_capability() >= (7, 5)
    assert "float32[512, 512]" in torch.cuda.memory_summary()


def older_habits():
    torch.cuda.profiler.start()
    assert torch.cuda.nvtx.range("a range")(lambda: 1)() == 1
    torch.cuda.profiler.stop()
    layer, x = torch.nn.Linear(3, 2).cuda(), torch.ones(2, 3)
    assert torch.nn.parallel.data_parallel(layer, x, [0]).equal(layer(x.cuda()))


def tensor_float_32():
    def is_rounded():
        x = torch.full((32, 32), 1 + 2**-20, device="cuda")
        return (x @ torch.eye(32, device="cuda"))[0, 0].item() == 1

    assert not is_rounded()
    torch.set_float32_matmul_precision("high")
    assert is_rounded() == (torch.cuda.get_device_name() != "cpu")
    torch.backends.cuda.matmul.allow_tf32 = False
    assert not is_rounded()


if __name__ == "__main__":
    for each in (places, files, mixed_precision, timing_and_memory, older_habits, tensor_float_32):
        each()
    torch.multiprocessing.spawn(in_child)
    sys.exit(7)
