"""What each rank does in test_distributed.py."""

import contextlib
import copy
import io
import os
import signal
import sys
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from conftest import address_of, assert_close
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import tarry

MICRO_BATCHES = 4


def collectives_sent():
    return tarry.metrics.counter_value("Collectives") or 0


def check_collectives(rank, size, device):
    everyones = torch.arange(size * size * 2.0).view(size, size, 2)

    def own():
        return everyones[rank].to(device, copy=True)

    for op, expected in [("SUM", everyones.sum(0)), ("MAX", everyones[-1]), ("MIN", everyones[0])]:
        dist.all_reduce(x := own(), getattr(dist.ReduceOp, op), async_op=True).wait()
        assert_close(x, expected)
    dist.all_reduce(x := own().bfloat16(), dist.ReduceOp.AVG)
    assert_close(x.float(), everyones.mean(0))
    dist.broadcast((x := own()).T, size - 1)
    assert_close(x, everyones[-1])
    dist.reduce(x := own(), 1)
    assert_close(x, everyones.sum(0) if rank == 1 else everyones[rank])
    dist.all_gather(pieces := [own() for _ in range(size)], own())
    assert_close(torch.stack(pieces), everyones)
    dist.all_gather_into_tensor(x := torch.empty(size * size, 2, device=device), own())
    assert_close(x, everyones.flatten(0, 1))
    dist.reduce_scatter_tensor(x := torch.empty(1, 2, device=device), own())
    assert_close(x[0], everyones.sum(0)[rank])
    dist.reduce_scatter(x[0], list(-own()))
    assert_close(x[0], -everyones.sum(0)[rank])
    with pytest.raises(ValueError, match="is not"):
        dist.all_gather_into_tensor(x, own())
    with pytest.raises(ValueError, match=f"no rank {size} among"):
        dist.reduce(own(), size)
    with pytest.raises(ValueError, match=f"no rank {size} among"):
        dist.gather(own(), dst=size)


def check_objects_and_groups(rank, size):
    dist.all_gather_object(names := [None] * size, "x" * rank)
    assert names == ["x" * each for each in range(size)]
    dist.gather_object(rank, ranks := [None] * size if rank == 0 else None)
    assert ranks in (None, list(range(size)))
    ends = dist.new_group([0, size - 1])
    if rank in (0, size - 1):
        dist.all_reduce(x := torch.tensor(rank + 1, device="tarry"), group=ends)
        assert x.item() == size + 1
    dist.barrier()


def check_the_devices_names(rank, size):
    own = torch.device("tarry", rank)
    assert (torch.tarry.current_device(), torch.tarry.device_count()) == (rank, size)
    for name in ("tarry", "tarry:0", own, rank):
        x = torch.ones(2, device=name, requires_grad=True)
        assert x.device == torch.autograd.grad(x.to(name).sum(), x)[0].device == own
    assert x.to(own) is x
    with pytest.raises(RuntimeError, match="one device"):
        x.to(f"tarry:{size}")
    torch.save(x, file := io.BytesIO())
    for location in (None, own, {"tarry:0": str(own)}):
        assert torch.load(io.BytesIO(file.getvalue()), location).device == own
    assert torch.load(io.BytesIO(file.getvalue()), {"tarry:0": "cpu"}).is_cpu


def check_that_waiting_frees_the_other_ranks(rank, size):
    """Rank 0 reads nothing, and goes on to wait for the others by another back end."""
    side = dist.new_group(backend="cpu:gloo,tarry:tarry", timeout=timedelta(seconds=30))
    for wait in (
        lambda x: dist.all_reduce(x),
        lambda x: dist.all_reduce(x, async_op=True).wait(),
        lambda x: dist.all_reduce(x, async_op=True).is_completed(),
        lambda x: dist.all_reduce(x, async_op=True).get_future().wait(),
    ):
        wait(x := torch.ones(3, device="tarry"))
        assert rank == 0 or x.tolist() == [size] * 3
        dist.all_reduce(torch.ones(1), group=side)

    before = collectives_sent()
    works = [dist.all_reduce(x, async_op=True) for _ in range(3)]
    assert collectives_sent() == before
    works[0].wait()
    later = x + 1
    works[-1].wait()
    assert address_of(later) == 0


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(11, 8)
        self.block = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True)
        self.head = nn.Linear(8, 11, bias=False)
        self.head.weight = self.words.weight
        self.register_buffer("scale", torch.rand(()))

    def forward(self, ids):
        logits = self.head(self.block(self.words(ids))) * self.scale
        return nn.functional.cross_entropy(logits.flatten(0, 1), ids.roll(1, 1).flatten())


def check_training(rank, size, spare=False, **options):
    torch.manual_seed(0)
    ids = torch.randint(11, (MICRO_BATCHES, size, 2, 5))
    alone = Net()
    net = copy.deepcopy(alone) if rank == 0 else Net()
    if spare:
        net.spare = nn.Linear(2, 2)
    model = DistributedDataParallel(net.to("tarry"), bucket_cap_mb=0.001, **options)
    optimizers = [torch.optim.SGD(each.parameters(), 0.05, 0.9) for each in (model, alone)]
    weights = [each for name, each in net.named_parameters() if "spare" not in name]

    def step():
        gradients = set()
        for part in range(MICRO_BATCHES):
            is_last = part == MICRO_BATCHES - 1
            with contextlib.nullcontext() if is_last else model.no_sync():
                loss = model(ids[part, rank].to("tarry")) / MICRO_BATCHES
                if rank == 0:
                    loss.item()
                before = collectives_sent()
                loss.backward()
            assert (collectives_sent() > before) == is_last
            gradients.add(tuple(address_of(each.grad) for each in weights))
        assert len(gradients) == 1 or options.get("gradient_as_bucket_view")
        alone(ids.flatten(0, 2)).backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()

    def addresses():
        moments = [optimizers[0].state[each]["momentum_buffer"] for each in weights]
        return [address_of(each) for each in weights + moments]

    for _ in range(3):
        step()
    before = addresses()
    tarry.metrics.clear_all()
    held = tarry.memory_allocated()
    for _ in range(2):
        step()
    assert tarry.metrics.compile_count() == 0
    assert tarry.metrics.graph_count() <= 8
    # In each step DDP asks for one: out of the bucket that the embedding has to itself.
    assert (tarry.metrics.counter_value("Copies") or 0) <= 2
    assert tarry.metrics.executed_fallback_ops() == []
    assert (addresses(), tarry.memory_allocated()) == (before, held)
    assert_close(weights, list(alone.parameters()))


def check_the_graphs_of_a_step():
    """DDP waits for its broadcast of the buffers, which cuts."""
    for has_buffers, graphs in [(False, 2), (True, 3)]:
        net = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2, track_running_stats=has_buffers))
        model = DistributedDataParallel(net.to("tarry"))
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(3):
            tarry.metrics.clear_all()
            model(torch.ones(3, 2, device="tarry")).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
        assert tarry.metrics.graph_count() == graphs


def check_sync_batch_norm(rank, size):
    """Rank r has r samples, so the first has none."""
    torch.manual_seed(0)
    count = size * (size - 1) // 2
    x, g = torch.randn(2, count, 3, 4).unbind()
    own = slice(rank * (rank - 1) // 2, rank * (rank + 1) // 2)
    whole, shared = nn.BatchNorm1d(3), nn.SyncBatchNorm(3).to("tarry")
    part = x[own].to("tarry").requires_grad_()
    expected, graphs = whole(x.requires_grad_()), tarry.metrics.graph_count()
    y = shared(part)
    assert tarry.metrics.graph_count() == graphs
    expected.backward(g)
    y.backward(g[own].to("tarry"))
    dist.all_reduce(shared.weight.grad)
    assert_close(
        (y, part.grad, shared.weight.grad), (expected[own], x.grad[own], whole.weight.grad)
    )
    assert_close(shared.state_dict(), whole.state_dict())


def everything():
    own = torch.device("tarry", int(os.environ["LOCAL_RANK"]))
    torch.tarry.set_device(own)
    dist.init_process_group(device_id=own)
    rank, size = dist.get_rank(), dist.get_world_size()
    assert torch.tarry.get_device_name() in ("cpu", f"cuda:{rank}")
    for device in ("tarry", "cpu"):
        check_collectives(rank, size, device)
    check_objects_and_groups(rank, size)
    check_the_devices_names(rank, size)
    check_sync_batch_norm(rank, size)
    check_that_waiting_frees_the_other_ranks(rank, size)
    check_training(rank, size, device_ids=[rank])
    if size == 2:
        check_the_graphs_of_a_step()
        check_training(rank, size, gradient_as_bucket_view=True)
        check_training(rank, size, spare=True, find_unused_parameters=True)
    # The last is left to the exit on every rank but one.
    dist.all_reduce(x := torch.ones(3, device="tarry"), async_op=True)
    if rank == 0:
        assert x.sum().item() == 3 * size
        dist.destroy_process_group()
    print(f"rank {rank} is done")


def commit(fault, store, rank):
    size = 3
    dist.init_process_group("tarry", f"file://{store}", timedelta(seconds=60), size, rank)
    group = dist.new_group(timeout=timedelta(seconds=3))
    x = torch.ones(10, device="tarry")
    for _ in range(4 if fault == "late" else 0):
        dist.all_reduce(x, group=group)
    if rank < size - 1:
        dist.all_reduce(x, group=group)
    elif fault == "dies":
        os.kill(os.getpid(), signal.SIGKILL)
    elif fault == "stalls":
        time.sleep(600)
    else:
        dist.broadcast(x, 0, group)
    print(x.sum().item())


if __name__ == "__main__":
    commit(sys.argv[1], sys.argv[2], int(sys.argv[3])) if sys.argv[1:] else everything()
