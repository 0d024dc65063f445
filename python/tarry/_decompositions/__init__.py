"""Rare ops in terms of others: PyTorch's own decompositions, and those that it lacks."""

import functools
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._ops import OpOverload

from tarry import _bridge
from tarry._decompositions import (  # noqa: F401  Each fills the table.
    bags,
    bessel,
    complex_functions,
    complex_numbers,
    counting,
    fft,
    grouped,
    images,
    linalg,
    losses,
    order_statistics,
    polynomials,
    quantization,
    ranges,
    rewrites,
    sampling,
    selection,
    special,
    warping,
)
from tarry._decompositions.table import COMPLEX, LAID_OUT, OWN, Decomposition, require

_KEY = torch._C.DispatchKey
# PyTorch's decompositions of these give other results than its kernels.
_UNFAITHFUL = {"_scaled_dot_product_flash_attention_for_cpu"}
# The ops whose kernel on the device is a call to Python, and not a lowering.
_registered: set[str] = set()


def _inputs_of(op: OpOverload) -> list[str]:
    return [str(argument.type) for argument in op._schema.arguments if not argument.is_out]


def _is_lowered(op: OpOverload) -> bool:
    return op.has_kernel_for_dispatch_key(_KEY.PrivateUse1) and op.name() not in _registered


def _listed(op: OpOverload, is_complex: bool) -> Decomposition | None:
    own = (COMPLEX if is_complex else OWN).get(op)
    # A call that a lowering has declined is an unusual one, which PyTorch's decomposition of the
    # same op often gets wrong. It also gets wrong the ops that have one of our own.
    return own if own or op in OWN or _is_lowered(op) else decomposition_table.get(op)


def _functional_form(op: OpOverload) -> OpOverload | None:
    """Of an in-place or `out=` form."""
    has_out = any(argument.is_out for argument in op._schema.arguments)
    packet = getattr(torch.ops.aten, op._opname.removesuffix("_"), None)
    if op.namespace != "aten" or packet is None or not (has_out or op._opname.endswith("_")):
        return None
    overloads = (getattr(packet, name) for name in packet.overloads())
    alike = (each for each in overloads if _inputs_of(each) == _inputs_of(op))
    return next((each for each in alike if not each._schema.is_mutable), None)


def _writing(op: OpOverload, compute: Decomposition, keeps_strides: bool) -> Decomposition:
    outs = [argument.name for argument in op._schema.arguments if argument.is_out]

    def compute_and_write(*args: Any, **kwargs: Any) -> Any:
        targets = [kwargs.pop(name) for name in outs] or [args[0]]
        results = compute(*args, **kwargs)
        pairs = list(zip(targets, results if len(targets) > 1 else [results], strict=True))
        for target, result in pairs:
            fits = bool(outs) or target.shape == result.shape
            fits &= target.dtype == result.dtype or torch.Tag.pointwise in op.tags
            require(fits and torch.can_cast(result.dtype, target.dtype))
        for target, result in pairs:
            if target.shape != result.shape:
                target.resize_(result.shape)
                if keeps_strides:
                    target.as_strided_(result.shape, result.stride())
            target.copy_(result)
        return tuple(targets) if len(targets) > 1 else targets[0]

    return compute_and_write


@functools.cache
def lays_out(op: OpOverload) -> bool:
    return (_functional_form(op) or op) in LAID_OUT


@functools.cache
def find(op: OpOverload, is_complex: bool) -> Decomposition | None:
    if op._opname in _UNFAITHFUL:
        return None
    own = (COMPLEX if is_complex else OWN).get(op)
    if own or (_is_lowered(op) and not is_complex):
        return own
    functional = _functional_form(op)
    if functional and (compute := _listed(functional, is_complex)):
        # These resize an `out` in the ordinary way.
        is_plain = torch.Tag.generated in op.tags or op._opname.startswith("_fft")
        return _writing(op, compute, lays_out(op) and not is_plain)
    return _listed(op, is_complex)


def register() -> None:
    """Registers each op by name, because PyTorch prefers a composite kernel to a fallback."""

    def is_wanted(op: OpOverload) -> bool:
        if not torch._C._dispatch_has_kernel(op.name()) or op.namespace != "aten":
            return False
        has = op.has_kernel_for_dispatch_key
        is_taken = has(_KEY.PrivateUse1) or has(_KEY.CompositeImplicitAutograd)
        return not is_taken and (op in OWN or op in COMPLEX or has(_KEY.CPU))

    candidates = (op for op in {*OWN, *COMPLEX, *decomposition_table} if isinstance(op, OpOverload))
    _registered.update(op.name() for op in candidates if is_wanted(op))
    _bridge.leave_to_python(list(_registered))
