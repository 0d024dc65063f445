"""A training script with the habits of published ones. It knows nothing of Tarry."""

import json
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn

checkpoint, last_step = Path(sys.argv[1]), int(sys.argv[2])
device = "cuda"
distributed = "RANK" in os.environ
if distributed:
    dist.init_process_group(backend="nccl")
    device = f"cuda:{os.environ['LOCAL_RANK']}"
    torch.cuda.set_device(device)
rank = dist.get_rank() if distributed else 0
torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True
assert torch.cuda.is_available()
assert torch.cuda.is_bf16_supported()


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(16, 32), nn.Embedding(8, 32)
        self.qkv, self.head = nn.Linear(32, 96), nn.Linear(32, 16, bias=False)
        self.head.weight = self.words.weight

    def forward(self, ids, targets):
        x = self.words(ids) + self.places(torch.arange(0, ids.shape[1], device=ids.device))
        q, k, v = (t.unflatten(2, (4, 8)).transpose(1, 2) for t in self.qkv(x).split(32, 2))
        x = x + F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)
        logits = self.head(F.layer_norm(x, [32]))
        return logits, F.cross_entropy(logits.view(-1, 16), targets.view(-1), ignore_index=-1)


def batch(number):
    generator = torch.Generator().manual_seed(2 * number + rank)
    text = (torch.randint(16, (4, 1), generator=generator) + torch.arange(9)) % 16
    parts = text[:, :-1].contiguous(), text[:, 1:].contiguous()
    return [each.pin_memory().to(device, non_blocking=True) for each in parts]


torch.manual_seed(0)
model = plain = Model().to(device)
optimizer = torch.optim.AdamW(model.parameters(), lr=0.05, fused=True)
scaler = torch.cuda.amp.GradScaler(enabled=False)
step = 0
if checkpoint.exists():
    saved = torch.load(checkpoint, map_location=device)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    step = saved["step"]
model = torch.compile(model)
if distributed:
    model = nn.parallel.DistributedDataParallel(model, device_ids=[int(os.environ["LOCAL_RANK"])])

losses = []
while step < last_step:
    for micro_step in range(2):
        if distributed:
            model.require_backward_grad_sync = micro_step == 1
        with torch.amp.autocast(device_type="cuda", dtype=torch.bfloat16):
            logits, loss = model(*batch(2 * step + micro_step))
        assert logits.dtype == torch.bfloat16
        scaler.scale(loss / 2).backward()
    scaler.unscale_(optimizer)
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad(set_to_none=True)
    losses.append(loss.item())
    step += 1

if rank == 0:
    state = {"model": plain.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
    torch.save(state, checkpoint)
    print("losses", json.dumps(losses))
if distributed:
    dist.destroy_process_group()
