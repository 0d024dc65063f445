"""Asks PyTorch's CPU kernels whether they refuse a call.

A decomposition takes much that its op's kernel refuses. So each kind of call is first tried on the
CPU in miniature: on zeros, and with its large sizes made small. That needs no value from the device
and takes no time that grows with the tensors. A miniature can be wrong where its call is right, so
one that is refused is tried again at the call's own sizes. Zeros can be wrong too, so only a
refusal of the call itself is passed on.
"""

import functools
from collections.abc import Iterator
from numbers import Number
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
Named = dict[str, Any]

# What a kernel or a decomposition raises for a wrong argument.
ARGUMENT_ERRORS = (
    ArithmeticError,
    AssertionError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)
# Up to this, an integer may be an axis or a mode, so a miniature keeps it.
_LARGEST_KEPT = 8
_SIZE_TYPES = {"int", "Optional[int]", "List[int]", "Optional[List[int]]"}
_HALVES = (torch.float16, torch.bfloat16)
_NOT_TRIED = {
    # They ask something of their operands' values.
    aten._assert_async,
    aten.repeat_interleave,
    # They ask something of products of sizes, which a miniature does not keep.
    aten._fft_c2r,
    aten._grouped_mm,
    aten.channel_shuffle,
    aten.col2im,
    aten.pixel_shuffle,
    aten.pixel_unshuffle,
    aten.put_,
}


# No pivot is zero, and nor is a factor's diagonal.
_TRIED_ON_ONES = {aten.cholesky_inverse, aten.linalg_lu_solve, aten.lu_unpack}


class _Zeros(NamedTuple):
    shape: tuple[int, ...]
    dtype: torch.dtype


# Each argument's name, type and value. The type tells 1 from 1.0 and from True, which are equal.
Trial = tuple[tuple[str, type, Any], ...]
# The miniatures of calls that were refused on zeros, and taken on their own values.
_cleared: set[tuple[OpOverload, Trial]] = set()


@functools.cache
def _names(op: OpOverload) -> list[str]:
    return [each.name for each in op._schema.arguments]


def named(op: OpOverload, args: tuple[Any, ...], kwargs: Named) -> Named:
    return dict(zip(_names(op), args, strict=False)) | kwargs


def _takes_generator(op: OpOverload) -> bool:
    return "generator" in _names(op)


def _for_cpu(argument: torch.Argument, value: Any) -> Any:
    if isinstance(value, torch.device):
        return torch.device("cpu")
    # A number that PyTorch has wrapped in a tensor comes to Python unwrapped.
    is_wrapped = isinstance(argument.type, torch.TensorType) and isinstance(value, Number)
    return torch.tensor(value, device="cpu") if is_wrapped else value


def _run(op: OpOverload, arguments: Named) -> None:
    """It is no mistake to want a kernel that only CUDA has: one for 16 bits, or integer `histc`."""
    arguments = {
        each.name: _for_cpu(each, arguments[each.name])
        for each in op._schema.arguments
        if each.name in arguments
    }
    if _takes_generator(op):
        arguments["generator"] = torch.Generator()
    try:
        op(**arguments)
    except NotImplementedError:
        dtypes = {each.dtype for each in tree_leaves(arguments) if isinstance(each, Tensor)}
        lacking = dtypes - {torch.bool} if op.overloadpacket is aten.histc else dtypes & {*_HALVES}
        if not lacking:
            raise
        op(**tree_map_only(Tensor, lambda x: x.float() if x.dtype in lacking else x, arguments))


def check_call(op: OpOverload, arguments: Named) -> None:
    """Raises the CPU kernel's error for a call. It works on copies that overlap as theirs do."""
    storages: dict[int, torch.UntypedStorage] = {}
    copies: dict[int, Tensor] = {}

    def on_cpu(x: Tensor) -> Tensor:
        if x.device.type != "tarry":
            return x
        storage = x.untyped_storage()
        if storage._cdata not in storages:
            storages[storage._cdata] = storage.cpu()
        copy = torch.empty(0, dtype=x.dtype, device="cpu")
        copy.set_(storages[storage._cdata], x.storage_offset(), x.shape, x.stride())
        return copies.setdefault(id(x), copy)

    _run(op, tree_map_only(Tensor, on_cpu, arguments))


def entries(value: Any) -> list[Any]:
    """The values in an argument, which is one value or a list of them."""
    return value if isinstance(value, list) else [value]


@functools.cache
def _is_tried(op: OpOverload) -> bool:
    return (
        torch._C._dispatch_has_computed_kernel_for_dispatch_key(op.name(), "CPU")
        and op.overloadpacket not in _NOT_TRIED
        # A trial must not draw from the CPU's own generator.
        and (_takes_generator(op) or torch.Tag.nondeterministic_seeded not in op.tags)
    )


@functools.cache
def _sizes_and_outs(op: OpOverload) -> tuple[set[str], set[str]]:
    arguments = op._schema.arguments
    sizes = {each.name for each in arguments if str(each.type) in _SIZE_TYPES}
    return sizes, {each.name for each in arguments if each.is_out}


def _small_sizes(op: OpOverload, arguments: Named) -> dict[int, int]:
    """One for each large size. They are equal, in order and even just where the call's are."""
    size_names, _ = _sizes_and_outs(op)

    def all_sizes() -> Iterator[int]:
        for name, value in arguments.items():
            for each in entries(value):
                if isinstance(each, Tensor):
                    yield from each.shape
                elif name in size_names and isinstance(each, int):
                    yield each

    large = sorted({size for size in all_sizes() if size > _LARGEST_KEPT})
    return {size: min(size, _LARGEST_KEPT + 2 * i + size % 2) for i, size in enumerate(large, 1)}


def _on_zeros(op: OpOverload, arguments: Named, small: dict[int, int]) -> Trial:
    size_names, out_names = _sizes_and_outs(op)

    def shrunk(name: str, value: Any) -> Any:
        if isinstance(value, list):
            return tuple(shrunk(name, each) for each in value)
        if isinstance(value, Tensor):
            shape = [0] if name in out_names else value.shape
            return _Zeros(tuple(small.get(size, size) for size in shape), value.dtype)
        if isinstance(value, torch.Generator):
            return None
        return small.get(value, value) if name in size_names else value

    return tuple((name, type(value), shrunk(name, value)) for name, value in arguments.items())


@functools.lru_cache(maxsize=4096)
def _takes(op: OpOverload, trial: Trial) -> bool:
    def made(value: Any) -> Any:
        if isinstance(value, _Zeros):
            fill = op.overloadpacket in _TRIED_ON_ONES
            return torch.full(value.shape, fill, dtype=value.dtype, device="cpu")
        return [made(each) for each in value] if isinstance(value, tuple) else value

    try:
        _run(op, {name: made(value) for name, _, value in trial})
    except ARGUMENT_ERRORS:
        return False
    return True


def check_before_decomposing(op: OpOverload, arguments: Named) -> None:
    """Raises the CPU kernel's error for a call that is wrong whatever its tensors hold."""
    # The calls of a backward pass follow from calls that were taken.
    if not _is_tried(op) or torch._C._current_graph_task_id() != -1:
        return
    miniature = _on_zeros(op, arguments, _small_sizes(op, arguments))
    if _takes(op, miniature) or _takes(op, _on_zeros(op, arguments, {})):
        return
    if (op, miniature) not in _cleared:
        check_call(op, arguments)
        _cleared.add((op, miniature))
