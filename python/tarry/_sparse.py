"""Sparse COO tensors, as far as sparse gradients and `torch.sparse.mm` need them.

Such a tensor is PyTorch's own pair of indices and values, both on the device.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten
_KEY = "SparsePrivateUse1"
# It must live as long as its kernels are to.
_library = torch.library.Library("aten", "IMPL")

# The CPU's kernels of these only look at the pair, or call dense ops on it.
_FOR_ANY_DEVICE = [
    "_coalesced_",
    "_dimI",
    "_dimV",
    "_indices",
    "_nnz",
    "_sparse_coo_tensor_with_dims",
    "_sparse_coo_tensor_with_dims_and_tensors",
    "_values",
    "clone",
    "copy_",
    "copy_sparse_to_sparse_",
    "dense_dim",
    "empty.memory_format",
    "empty_like",
    "indices",
    "is_coalesced",
    "neg",
    "resize_as_sparse_",
    "sparse_dim",
    "sparse_resize_",
    "sparse_resize_and_clear_",
    "values",
    "zero_",
]
_KERNELS: dict[str, Callable[..., Any]] = {}


def _kernel(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def add(function: Callable[..., Any]) -> Callable[..., Any]:
        _KERNELS.update(dict.fromkeys(names, function))
        return function

    return add


def _pair(like: Tensor, indices: Tensor, values: Tensor, is_coalesced: bool) -> Tensor:
    return torch.sparse_coo_tensor(
        indices, values, like.shape, is_coalesced=is_coalesced, check_invariants=False
    )


def _with_values(x: Tensor, values: Tensor) -> Tensor:
    return _pair(x, x._indices().clone(), values, x.is_coalesced())


def _add_into(dense: Tensor, x: Tensor, alpha: float = 1) -> Tensor:
    values = (x._values() * alpha).to(dense.dtype)
    return dense.index_put_(tuple(x._indices()), values, accumulate=True)


@_kernel("_to_dense")
def _to_dense(x: Tensor, *_: object) -> Tensor:
    return _add_into(x._values().new_zeros(x.shape), x)


@_kernel("_coalesce")
def _coalesce(x: Tensor) -> Tensor:
    """It reads how many indices are distinct."""
    sizes = x.shape[: x.sparse_dim()]
    strides = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
    places = torch.stack([row * step for row, step in zip(x._indices(), strides, strict=True)])
    places, order = places.sum(0).sort(stable=True)
    is_first = torch.ones_like(places, dtype=torch.bool)
    is_first[1:] = places[1:] != places[:-1]
    indices = x._indices()[:, order[is_first]]
    values = x._values().new_zeros(indices.shape[1], *x.shape[len(sizes) :])
    return _pair(x, indices, values.index_add_(0, is_first.cumsum(0) - 1, x._values()[order]), True)


@_kernel("add.Tensor")
def _add(a: Tensor, b: Tensor, alpha: float = 1) -> Tensor:
    if a.shape != b.shape or not b.is_sparse:
        raise RuntimeError(
            f"add: expected a sparse second operand of shape {list(a.shape)}, "
            f"got a {b.layout} one of {list(b.shape)}"
        )
    if not a.is_sparse:
        return _add_into(a.to(torch.result_type(a, b), copy=True), b, alpha)
    if a._nnz() == 0:
        return _with_values(b, b._values() * alpha)
    indices = torch.cat([a._indices(), b._indices()], 1)
    return _pair(a, indices, torch.cat([a._values(), b._values() * alpha]), False)


@_kernel("add_.Tensor")
def _add_in_place(a: Tensor, b: Tensor, alpha: float = 1) -> Tensor:
    if a.is_sparse or a.shape != b.shape:
        return a.copy_(_add(a, b, alpha))
    return _add_into(a, b, alpha)


def _scaled(op: Callable[..., Tensor], x: Any, factor: Any, out: Tensor | None = None) -> Tensor:
    if op is torch.mul and not getattr(x, "is_sparse", False):
        x, factor = factor, x
    if not getattr(x, "is_sparse", False) or (
        isinstance(factor, Tensor) and (factor.is_sparse or factor.dim() > 0)
    ):
        raise NotImplementedError("tarry multiplies and divides a sparse tensor only by a number")
    result = _with_values(x, op(x._values(), factor))
    return result if out is None else out.copy_(result)


def _scaled_in_place(op: Callable[..., Tensor], x: Tensor, factor: Any) -> Tensor:
    if not x.is_sparse:
        raise NotImplementedError("tarry does not scale a dense tensor by a sparse one")
    return _scaled(op, x, factor, x)


@_kernel("sparse_mask")
def _sparse_mask(dense: Tensor, mask: Tensor) -> Tensor:
    return _with_values(mask, dense[tuple(mask._indices())])


@_kernel("mm")
def _mm(a: Tensor, b: Tensor) -> Tensor:
    if b.is_sparse and not a.is_sparse:
        return _mm(b.t(), a.t()).t().contiguous()
    if b.is_sparse or a.dense_dim() > 0:
        raise NotImplementedError("tarry multiplies a sparse matrix only with a dense one")
    if a.dim() != 2 or b.dim() != 2 or a.shape[1] != b.shape[0] or a.dtype != b.dtype:
        raise RuntimeError(
            f"mm: cannot multiply {a.dtype}{list(a.shape)} by {b.dtype}{list(b.shape)}"
        )
    rows, columns = a._indices()
    terms = a._values()[:, None] * b.index_select(0, columns)
    return b.new_zeros(a.shape[0], b.shape[1]).index_add_(0, rows, terms)


@_kernel("addmm")
def _addmm(x: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    product = _mm(a, b) * alpha
    return product if beta == 0 else product + x * beta


def install() -> None:
    for name in _FOR_ANY_DEVICE:
        packet, _, overload = name.partition(".")
        op = getattr(getattr(aten, packet), overload or "default")
        _library.impl(name, functools.partial(op._op_dk, torch._C.DispatchKey.SparseCPU), _KEY)
    for op, name in ((torch.mul, "mul"), (torch.div, "div")):
        for overload in ("Tensor", "out"):
            _library.impl(f"{name}.{overload}", functools.partial(_scaled, op), _KEY)
        _library.impl(f"{name}_.Tensor", functools.partial(_scaled_in_place, op), _KEY)
    for name, kernel in _KERNELS.items():
        _library.impl(name, kernel, _KEY)
