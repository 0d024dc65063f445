"""Rare ops in terms of others: PyTorch's own decompositions, and those that it lacks."""

import functools
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._ops import OpOverload

from tarry import _bridge
from tarry._decompositions import (  # noqa: F401  Each fills the table.
    bags,
    counting,
    ctc,
    images,
    losses,
    order_statistics,
    ranges,
    rewrites,
    sampling,
    selection,
    special,
    warping,
)
from tarry._decompositions.table import OWN, Decomposition, require

_KEY = torch._C.DispatchKey
# PyTorch's decompositions of these give other results than its kernels.
_UNFAITHFUL = {"_scaled_dot_product_flash_attention_for_cpu"}
# The ops whose kernel on the device is a call to Python, and not a lowering.
_registered: set[str] = set()


def _inputs_of(op: OpOverload) -> list[str]:
    return [str(argument.type) for argument in op._schema.arguments if not argument.is_out]


def _by_way_of_functional(op: OpOverload) -> Decomposition | None:
    """For the in-place or `out=` form of an op that has a decomposition."""
    outs = [argument.name for argument in op._schema.arguments if argument.is_out]
    packet = getattr(torch.ops.aten, op._opname.removesuffix("_"), None)
    if op.namespace != "aten" or packet is None or not (outs or op._opname.endswith("_")):
        return None
    overloads = (getattr(packet, name) for name in packet.overloads())
    alike = [each for each in overloads if each is not op and _inputs_of(each) == _inputs_of(op)]
    functional = next((each for each in alike if each in OWN or each in decomposition_table), None)
    if functional is None or functional._schema.is_mutable:
        return None

    def compute_and_write(*args: Any, **kwargs: Any) -> Any:
        targets = [kwargs.pop(name) for name in outs] or [args[0]]
        results = (OWN.get(functional) or decomposition_table[functional])(*args, **kwargs)
        pairs = list(zip(targets, results if len(targets) > 1 else [results], strict=True))
        for target, result in pairs:
            fits = bool(outs) or target.shape == result.shape
            fits &= target.dtype == result.dtype or torch.Tag.pointwise in op.tags
            require(fits and torch.can_cast(result.dtype, target.dtype))
        for target, result in pairs:
            (target if target.shape == result.shape else target.resize_(result.shape)).copy_(result)
        return tuple(targets) if len(targets) > 1 else targets[0]

    return compute_and_write


@functools.cache
def find(op: OpOverload) -> Decomposition | None:
    if op._opname in _UNFAITHFUL:
        return None
    # A call that a lowering has declined is an unusual one, which PyTorch's decomposition of the
    # same op often gets wrong.
    is_lowered = op.has_kernel_for_dispatch_key(_KEY.PrivateUse1) and op.name() not in _registered
    if is_lowered:
        return OWN.get(op)
    return OWN.get(op) or _by_way_of_functional(op) or decomposition_table.get(op)


def register() -> None:
    """Registers each op by name, because PyTorch prefers a composite kernel to a fallback."""

    def is_wanted(op: OpOverload) -> bool:
        if not torch._C._dispatch_has_kernel(op.name()) or op.namespace != "aten":
            return False
        has = op.has_kernel_for_dispatch_key
        is_taken = has(_KEY.PrivateUse1) or has(_KEY.CompositeImplicitAutograd)
        return not is_taken and (op in OWN or has(_KEY.CPU))

    candidates = (op for op in {*OWN, *decomposition_table} if isinstance(op, OpOverload))
    _registered.update(op.name() for op in candidates if is_wanted(op))
    _bridge.leave_to_python(list(_registered))
