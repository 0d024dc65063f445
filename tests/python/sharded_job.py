"""A small transformer, sharded in each of PyTorch's ways, against one process on the CPU.

Usage: sharded_job.py FOLDER CHECK...   under torchrun. Its sizes do not divide by the ranks,
unless the way of sharding requires that.
"""

import copy
import sys
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoint
import torch.nn.functional as F
from torch import nn
from torch.distributed._functional_collectives import all_to_all_single_autograd
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor import DTensor, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import tarry

WORDS, WIDTH, HEAD, HEADS, EXPERTS = 31, 20, 4, 6, 6
# Two and three ranks have equal shares of these.
SEQUENCES, TOKENS = 6, 5
STEPS = 4


class Experts(nn.Module):
    """Each token goes to one. With a group, each rank has some of them."""

    group = None

    def __init__(self):
        super().__init__()
        self.router = nn.Linear(WIDTH, EXPERTS, bias=False)
        self.weight = nn.Parameter(torch.randn(EXPERTS, WIDTH, WIDTH) / 4)

    def apply_own(self, rows, choices):
        """A row whose choice is not among this rank's experts gives zeros."""
        order = choices.argsort(stable=True)
        own = torch.arange(len(self.weight), device=rows.device)
        ends = (choices <= own[:, None]).sum(1).int()
        outputs = torch._grouped_mm(rows[order], self.weight, ends)
        return outputs.new_zeros(outputs.shape).index_copy(0, order, outputs.tanh())

    def forward(self, x):
        rows = x.flatten(0, 1)
        gates, choices = self.router(rows).softmax(1).max(1)
        if self.group is None:
            return (self.apply_own(rows, choices) * gates[:, None]).view_as(x)
        # A rank has room for all of another's tokens, so no size depends on the routing.
        ranks, each = self.group.size(), len(self.weight)
        wanted = choices - each * torch.arange(ranks, device=x.device)[:, None]
        wanted = wanted.where((wanted >= 0) & (wanted < each), each).flatten()

        def swapped(tensor):
            return all_to_all_single_autograd(tensor, None, None, self.group)

        outputs = swapped(self.apply_own(swapped(rows.repeat(ranks, 1)), swapped(wanted)))
        return (outputs.view(ranks, -1, WIDTH).sum(0) * gates[:, None]).view_as(x)


class Block(nn.Module):
    def __init__(self, has_experts):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.query, self.key, self.value = (
            nn.Linear(WIDTH, HEADS * HEAD, bias=False) for _ in range(3)
        )
        self.out = nn.Linear(HEADS * HEAD, WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 37), nn.Linear(37, WIDTH)
        self.experts = Experts() if has_experts else nn.Identity()

    def forward(self, x):
        layers = self.query, self.key, self.value
        heads = [each(self.norm(x)).unflatten(2, (-1, HEAD)).transpose(1, 2) for each in layers]
        attended = F.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        return x + self.experts(self.down(F.gelu(self.up(x))))


class Transformer(nn.Module):
    def __init__(self, has_experts=False):
        super().__init__()
        self.words = nn.Embedding(WORDS, WIDTH)
        self.blocks = nn.Sequential(Block(has_experts), Block(has_experts))
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, tokens):
        logits = self.head(self.blocks(self.words(tokens[:, :-1])))
        return F.cross_entropy(logits.flatten(0, 1).float(), tokens[:, 1:].flatten())


def new_model(**options):
    torch.manual_seed(0)
    return Transformer(**options)


def batch(step):
    return torch.randint(
        WORDS, (SEQUENCES, TOKENS + 1), generator=torch.Generator().manual_seed(step)
    )


def new_optimizer(model):
    return torch.optim.AdamW(model.parameters(), lr=0.01, eps=1e-4)


def train(model, optimizer, steps=range(STEPS), mesh=None, before_update=None):
    """The losses. The ranks of `mesh` share each batch."""
    device = next(model.parameters()).device
    losses = []
    for step in steps:
        tokens = batch(step)
        tokens = tokens if mesh is None else tokens.chunk(mesh.size())[mesh.get_local_rank()]
        loss = model(tokens.to(device))
        loss.backward()
        if before_update:
            before_update()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.detach())
    losses = torch.stack(losses)
    if mesh is not None:
        dist.all_reduce(losses, dist.ReduceOp.AVG, mesh.get_group())
    return losses


def alone(steps=range(STEPS), clips=False, **options):
    model = new_model(**options)
    clip = (lambda: nn.utils.clip_grad_norm_(model.parameters(), 0.3)) if clips else None
    return train(model, new_optimizer(model), steps, before_update=clip)


def expect(ours, eager, tolerance=2e-5):
    torch.testing.assert_close(ours, eager, rtol=tolerance, atol=tolerance, check_device=False)


def everyone():
    return init_device_mesh("tarry", (dist.get_world_size(),))


def sharded(model, mesh, **options):
    for part in [*model.blocks, model]:
        fully_shard(part, mesh=mesh, **options)
    return model


def split_by_tensors(model, mesh):
    plan = {name: ColwiseParallel() for name in ("query", "key", "value")}
    plan |= {"out": RowwiseParallel(), "down": RowwiseParallel()}
    # This width is uneven, so the next layer needs a DTensor, which knows the whole.
    plan["up"] = ColwiseParallel(use_local_output=False)
    for block in model.blocks:
        parallelize_module(block, mesh, plan)
    return model


def check_fully_shard(_):
    mesh = everyone()
    model = sharded(new_model(), mesh)
    optimizer = new_optimizer(model)
    expect(train(model, optimizer, mesh=mesh), alone())
    tarry.metrics.clear_all()
    with tarry.no_compile_guard():
        model(batch(0).chunk(mesh.size())[0].to("tarry")).backward()
        optimizer.step()
    assert tarry.metrics.graph_count() == 2


def check_options(_):
    """From the meta device, in bfloat16, with accumulation and clipping."""
    mesh = everyone()
    with torch.device("meta"):
        model = Transformer()
    sharded(model, mesh, mp_policy=MixedPrecisionPolicy(torch.bfloat16, torch.float32))
    model.to_empty(device="tarry")
    with torch.no_grad():
        for parameter, value in zip(model.parameters(), new_model().parameters(), strict=True):
            parameter.copy_(distribute_tensor(value.to("tarry"), mesh, [Shard(0)]))
    optimizer = new_optimizer(model)
    losses = []
    for step in range(STEPS):
        rows = batch(step).chunk(mesh.size())[mesh.get_local_rank()].split(1)
        for i, row in enumerate(rows, 1):
            model.set_requires_gradient_sync(i == len(rows) or step == 0)
            losses.append(model(row.to("tarry")) / len(rows))
            losses[-1].backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.3)
        optimizer.step()
        optimizer.zero_grad()
    losses = torch.stack(losses).detach().view(STEPS, -1).sum(1)
    dist.all_reduce(losses, dist.ReduceOp.AVG)
    expect(losses, alone(clips=True), 5e-3)


def check_random_shards(_):
    x = distribute_tensor(torch.zeros(7, 40, device="tarry"), everyone(), [Shard(0)])
    rows = torch.cat([x.normal_().full_tensor(), x.normal_().full_tensor()])
    assert len(rows.unique(dim=0)) == 14


def check_tensors(_):
    model = split_by_tensors(new_model().to("tarry"), everyone())
    expect(train(model, new_optimizer(model)), alone())


def check_both(_):
    mesh = init_device_mesh("tarry", (2, 2), mesh_dim_names=("data", "tensors"))
    model = sharded(split_by_tensors(new_model().to("tarry"), mesh["tensors"]), mesh["data"])
    expect(train(model, new_optimizer(model), mesh=mesh["data"]), alone())


def check_replicas_of_shards(_):
    mesh = init_device_mesh("tarry", (2, 2), mesh_dim_names=("replicas", "shards"))
    model = sharded(new_model(), mesh)
    expect(train(model, new_optimizer(model), mesh=mesh["shards"]), alone())


def check_experts(_):
    mesh = everyone()
    model = new_model(has_experts=True).to("tarry")
    for block in model.blocks:
        own = block.experts.weight.detach().chunk(mesh.size())[mesh.get_local_rank()]
        block.experts.weight, block.experts.group = nn.Parameter(own.clone()), mesh.get_group()

    def average():
        shared = [x.grad for name, x in model.named_parameters() if "experts.weight" not in name]
        dist.group.WORLD.allreduce_coalesced(shared).wait()
        torch._foreach_div_([x.grad for x in model.parameters()], mesh.size())

    optimizer = new_optimizer(model)
    first = train(model, optimizer, range(2), mesh, average)
    with tarry.no_compile_guard():
        rest = train(model, optimizer, range(2, 4), mesh, average)
    expect(torch.cat([first, rest]), alone(has_experts=True))


def check_zero(_):
    model = nn.parallel.DistributedDataParallel(new_model().to("tarry"))
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.AdamW, lr=0.01, eps=1e-4)
    expect(train(model, optimizer, mesh=everyone()), alone())
    optimizer.consolidate_state_dict()
    assert dist.get_rank() or len(optimizer.state_dict()["state"]) == len([*model.parameters()])


def check_saving(folder):
    mesh = everyone()
    model = sharded(new_model(), mesh)
    optimizer = new_optimizer(model)
    train(model, optimizer, range(2), mesh)
    weights, state = get_state_dict(model, optimizer)
    checkpoint.save({"model": weights, "optimizer": state}, checkpoint_id=folder / "checkpoint")


def check_resuming(folder):
    mesh = everyone()
    model = sharded(new_model(), mesh)
    optimizer = new_optimizer(model)
    weights, state = get_state_dict(model, optimizer)
    checkpoint.load({"model": weights, "optimizer": state}, checkpoint_id=folder / "checkpoint")
    set_state_dict(model, optimizer, model_state_dict=weights, optim_state_dict=state)
    assert all(isinstance(x, DTensor) for x in model.parameters())
    expect(train(model, optimizer, range(2, STEPS), mesh), alone()[2:])


def check_pieces(_):
    """Scatter, all-to-all, sends and bitwise reductions, of tensors on the device and the host."""
    rank, size = dist.get_rank(), dist.get_world_size()
    for device in ("tarry", "cpu"):
        x = torch.empty(2, device=device)
        pieces = [torch.full_like(x, i) for i in range(size)]
        dist.scatter(x, pieces if rank == 1 else None, 1)
        assert x.tolist() == [rank] * 2
        # Rank i sends i * j rows to rank j, so rank 0 moves nothing.
        counts = [rank * other for other in range(size)]
        rows = torch.empty(sum(counts), 3, dtype=torch.bfloat16, device=device)
        dist.all_to_all_single(rows, torch.full_like(rows, rank), counts, counts)
        assert rows[:, 0].tolist() == [i for i in range(size) for _ in range(rank * i)]
        dist.all_to_all(pieces, [10 * rank + each for each in pieces])
        assert [each[0].item() for each in pieces] == [10 * i + rank for i in range(size)]
        # Every rank sends before it receives.
        works = [dist.isend(x.clone(), (rank + 1) % size), dist.irecv(x, (rank - 1) % size)]
        for work in works:
            work.wait()
        assert x.tolist() == [(rank - 1) % size] * 2
        bits = torch.tensor([1 << rank, 5], device=device)
        dist.all_reduce(bits, dist.ReduceOp.BXOR)
        assert bits.tolist() == [2**size - 1, 5 * (size % 2)]


def check_a_rank_that_pauses(folder):
    """Rank 0 reads a tensor that the others have only asked for, and they wait for it to."""
    whole = distribute_tensor(torch.arange(5.0, device="tarry"), everyone(), [Shard(0)])
    whole = copy.deepcopy(whole).full_tensor()
    store = dist.FileStore(str(folder / "pause"))
    if dist.get_rank() == 0:
        store.set("sum", str(whole.sum().item()))
    assert store.get("sum") == b"10.0"


if __name__ == "__main__":
    dist.init_process_group("tarry")
    tarry.set_fallback_allowed(False)
    for check in sys.argv[2:]:
        globals()[f"check_{check}"](Path(sys.argv[1]))
    print(f"rank {dist.get_rank()} is done")
    dist.destroy_process_group()
