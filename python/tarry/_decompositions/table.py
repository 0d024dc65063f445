"""The table of this package's decompositions, and what they share."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._ops import OpOverload

from tarry import _bridge

Decomposition = Callable[..., Any]
Function = TypeVar("Function", bound=Decomposition)
Result = TypeVar("Result")

aten = torch.ops.aten
Table = dict[OpOverload, Decomposition]
OWN: Table = {}
# For calls that have a complex tensor, number or dtype.
COMPLEX: Table = {}
# Their decompositions give their results eager's strides, which no rule of the bridge's does.
LAID_OUT: set[OpOverload] = set()
# A tensor with more is computed on the CPU.
MAX_AXES = 8


def decomposes(*ops: OpOverload, table: Table = OWN) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        table.update(dict.fromkeys(ops, function))
        return function

    return register


def decomposes_complex(*ops: OpOverload) -> Callable[[Function], Function]:
    return decomposes(*ops, table=COMPLEX)


def lays_out(*ops: OpOverload) -> Callable[[Function], Function]:
    """For a decomposition of real and complex calls, which chooses its results' strides."""
    LAID_OUT.update(ops)
    return lambda function: decomposes(*ops)(decomposes_complex(*ops)(function))


def defined(*names: str) -> list[OpOverload]:
    """Those of some ops that this release of PyTorch has."""
    return [getattr(aten, name).default for name in names if hasattr(aten, name)]


class DeclinedError(Exception):
    """A decomposition does not take a call, which then runs on the CPU."""


def require(condition: object) -> None:
    """Declines the call unless `condition` holds. Any other exception fails the call."""
    if not condition:
        raise DeclinedError


def checked(x: Tensor, holds: Tensor, complaint: str) -> Tensor:
    """`x`, if all of `holds` are true. Otherwise a read of what depends on it raises."""
    require(max(x.dim(), holds.dim()) <= MAX_AXES)
    guarded: Tensor = aten._functional_assert_async.msg(holds, complaint, x)
    return guarded


def with_trusted_indices(function: Callable[..., Result]) -> Callable[..., Result]:
    """For a decomposition whose own arithmetic keeps its indices in range, so none is checked."""

    @functools.wraps(function)
    def trusting(*args: Any, **kwargs: Any) -> Result:
        scope = _bridge.TrustedIndices()
        try:
            return function(*args, **kwargs)
        finally:
            del scope

    return trusting


def floating(*tensors: Tensor) -> torch.dtype:
    """The dtype of an op that gives reals, even of integers."""
    dtype = torch.result_type(tensors[0], tensors[-1])
    return dtype if dtype.is_floating_point else torch.get_default_dtype()


def widened(x: Tensor) -> Tensor:
    """In float32 if it is a 16-bit float."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def positions(x: Tensor, dim: int) -> Tensor:
    """Each element's index along an axis, in a shape that broadcasts against `x`."""
    shape = [-1 if axis == dim % x.dim() else 1 for axis in range(x.dim())]
    return torch.arange(x.shape[dim], device=x.device).view(shape)


def gradients_through(
    function: Callable[..., Tensor], operands: Sequence[Tensor], gradient: Tensor
) -> tuple[Tensor, ...]:
    """By PyTorch's autograd, which a kernel otherwise runs beneath."""
    keys = torch._C.DispatchKey
    with (
        torch._C._SetExcludeDispatchKeyGuard(keys.AutogradFunctionality, False),
        torch._C._SetExcludeDispatchKeyGuard(keys.ADInplaceOrView, False),
        torch.enable_grad(),
    ):
        leaves = [x.detach().requires_grad_() for x in operands]
        y = function(*leaves)
        found: Sequence[Tensor | None] = [None] * len(leaves)
        if y.requires_grad:
            found = torch.autograd.grad(y, leaves, gradient.detach(), allow_unused=True)
    pairs = zip(operands, found, strict=True)
    return tuple(torch.zeros_like(x) if each is None else each for x, each in pairs)


def gradient_through(function: Callable[[Tensor], Tensor], x: Tensor, gradient: Tensor) -> Tensor:
    return gradients_through(function, [x], gradient)[0]
