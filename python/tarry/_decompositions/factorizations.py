"""The library's factorisations, for matrices with any batch, strides and sizes."""

import torch
from torch import Tensor

from tarry import _bridge
from tarry._decompositions.complex_numbers import stored
from tarry._decompositions.table import MAX_AXES, require


def column_major(x: Tensor) -> Tensor:
    return x.resolve_conj().mT.contiguous().mT


def identity(like: Tensor, rows: int, columns: int) -> Tensor:
    """One for each matrix of `like`."""
    one = torch.eye(rows, columns, dtype=like.dtype.to_real(), device=like.device).to(like.dtype)
    return one.expand(*like.shape[:-2], rows, columns)


def batch_of(a: Tensor, b: Tensor) -> torch.Size:
    return torch._C._infer_size(a.shape[:-2], b.shape[:-2])


def _call(name: str, a: Tensor, *others: Tensor, **options: bool | str) -> list[Tensor]:
    """The others are matrices or vectors with the same batch."""
    require(a.dtype.to_real() in (torch.float32, torch.float64))
    batch = a.shape[:-2]
    given = [x.mT if x.dim() == a.dim() else x for x in (a, *others)]
    operands = [stored(x.reshape(-1, *x.shape[len(batch) :])) for x in given]
    results = []
    for y in _bridge.routine(name, operands, {"complex": a.is_complex(), **options}):
        # Only real numbers and integers have fewer axes.
        numbers = torch.view_as_complex(y) if a.is_complex() and y.dim() > 2 else y
        shaped = numbers.view((*batch, *numbers.shape[1:]))
        results.append(shaped.mT if numbers.dim() == 3 else shaped)
    return results


def _for_each(a: Tensor, *sizes: int, dtype: torch.dtype = torch.int32) -> Tensor:
    return a.new_zeros((*a.shape[:-2], *sizes), dtype=dtype)


def cholesky(a: Tensor) -> tuple[Tensor, Tensor]:
    """The lower factor, and LAPACK's status."""
    factor, info = _call("cholesky", a) if a.numel() else (a, _for_each(a))
    return factor.mT.triu().mT, info


def lu(a: Tensor) -> list[Tensor]:
    """Both factors in one, the pivots and the status."""
    return _call("lu", a) if a.numel() else [a, _for_each(a, min(a.shape[-2:])), _for_each(a)]


def are_small_systems(b: Tensor) -> bool:
    """A library takes matrices one by one, which for the smallest costs more than their work."""
    can_fuse = b.dtype in (torch.float32, torch.float64) and b.dim() <= MAX_AXES
    return can_fuse and b.numel() > 0 and b.shape[-2] <= 4 and b.shape[:-2].numel() >= 256


def solve_triangular(a: Tensor, b: Tensor, upper: bool, unit_diagonal: bool = False) -> Tensor:
    """The batches broadcast, and the result has the dtype of `a`."""
    batch = batch_of(a, b)
    a, b = (x.expand(*batch, *x.shape[-2:]) for x in (a, b.to(a.dtype)))
    if not b.numel():
        return b
    if are_small_systems(b):
        return _bridge.solve_triangular(a.resolve_neg(), b.resolve_neg(), upper, unit_diagonal)
    return _call("triangular_solve", a, b, upper=upper, unit_diagonal=unit_diagonal)[0]


def qr(a: Tensor) -> list[Tensor]:
    """R and the reflectors in one, and their scales."""
    return _call("qr", a) if a.numel() else [a, _for_each(a, min(a.shape[-2:]), dtype=a.dtype)]


def householder_product(reflectors: Tensor, scales: Tensor, columns: int) -> Tensor:
    if not scales.numel():
        return column_major(identity(reflectors, reflectors.shape[-2], columns))
    fitted = torch.nn.functional.pad(reflectors, [0, columns - reflectors.shape[-1]])
    return _call("householder_product", fitted, scales)[0]


def _converged(info: Tensor, caller: str) -> None:
    """It reads the status, as PyTorch does on CUDA, so that a script can catch the error."""
    torch.ops.aten._linalg_check_errors(info, caller, is_matrix=info.dim() == 0)


def eigh(a: Tensor, upper: bool, with_vectors: bool) -> list[Tensor]:
    if not a.numel():
        return [_for_each(a, a.shape[-1], dtype=a.dtype.to_real()), a][: 1 + with_vectors]
    *results, info = _call("eigh", a, upper=upper, vectors="full" if with_vectors else "none")
    _converged(info, "linalg.eigh")
    return results


def svd(a: Tensor, vectors: str) -> list[Tensor]:
    """The singular values and then, unless `vectors` is "none", U and V."""
    if not a.numel():
        least = min(a.shape[-2:])
        sides = [] if vectors == "none" else a.shape[-2:]
        bases = [column_major(identity(a, n, n if vectors == "full" else least)) for n in sides]
        return [_for_each(a, least, dtype=a.dtype.to_real()), *bases]
    *results, info = _call("svd", a, vectors=vectors)
    _converged(info, "linalg.svd")
    return results
