"""What holds the device's memory now, and what did at its peak."""

import re
from collections import Counter
from collections.abc import Iterator

from torch import Tensor
from torch.optim import Optimizer

from tarry import _bridge, _device, _names

_MOST_ROWS = 12


def size_text(size: float) -> str:
    for unit, name in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB")):
        if size >= unit:
            return f"{size / unit:.1f} {name}"
    return f"{size:.0f} B"


def _described_tensors() -> Iterator[tuple[str, str, Tensor]]:
    """Each with its module and its name. Those that have none come last."""
    optimizers = [each for each in _bridge.instances_of(Optimizer) if "state" in vars(each)]
    for name, tensor in _names.named_tensors():
        # The layers of a list are counted together.
        module = re.sub(r"\b\d+\b", "*", name.rpartition(".")[0]) or "the outermost module"
        yield module, name, tensor
        for role, derived in _names.derived_from(tensor, optimizers):
            yield module, f"{name}.{role}", derived
    for tensor in _bridge.instances_of(Tensor):
        if _bridge.bytes_held_by(tensor):
            dtype = str(tensor.dtype).removeprefix("torch.")
            yield "tensors of no module", f"{dtype}{list(tensor.shape)}", tensor


def _table(title: str, sizes: Counter[str]) -> str:
    rows = sizes.most_common(_MOST_ROWS)
    if rest := sizes.total() - sum(size for _, size in rows):
        rows.append(("the rest", rest))
    return f"{title}:\n" + "".join(f"  {size_text(size):>8}  {name}\n" for name, size in rows)


def memory_report() -> str:
    """What is alive now, by module and by tensor, and what was at the peak. It cuts nothing."""
    by_module: Counter[str] = Counter()
    by_name: Counter[str] = Counter()
    seen = set()
    for module, name, tensor in _described_tensors():
        size = _bridge.bytes_held_by(tensor)
        if size and (storage := tensor.untyped_storage().data_ptr()) not in seen:
            seen.add(storage)
            by_module[module] += size
            by_name[name] += size
    allocated = _device.memory_allocated()
    if (rest := allocated - by_module.total()) > 0:
        by_module["saved for backward, or read by pending ops"] = rest
    return (
        f"{size_text(allocated)} are allocated.\n"
        + _table("By module, with gradients and optimizer state", by_module)
        + _table("By tensor", by_name)
        + f"The peak was {size_text(_device.max_memory_allocated())}. {_bridge.peak_table()}"
    ).strip() + "\n"
