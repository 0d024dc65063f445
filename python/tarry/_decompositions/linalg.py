"""PyTorch's linear algebra, from a few factorisations. Most results are column-major."""

import functools
import math
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from tarry import _bridge
from tarry._decompositions import factorizations
from tarry._decompositions.factorizations import column_major, identity, solve_triangular
from tarry._decompositions.table import (
    aten,
    checked,
    decomposes,
    decomposes_complex,
    defined,
    lays_out,
    require,
    with_trusted_indices,
)

Parts = tuple[Tensor, ...]


def _check(wanted: bool, info: Tensor, caller: str) -> None:
    if wanted:
        aten._linalg_check_errors(info, caller, is_matrix=info.dim() == 0)


@lays_out(aten.linalg_cholesky_ex.default)
def cholesky(a: Tensor, upper: bool = False, check_errors: bool = False) -> Parts:
    factor, info = factorizations.cholesky(a.mH if upper else a)
    _check(check_errors, info, "linalg.cholesky_ex")
    return column_major(factor.mH if upper else factor), info


@lays_out(aten._cholesky_solve_helper.default)
def cholesky_solve(b: Tensor, factor: Tensor, upper: bool) -> Tensor:
    lower = factor.mH if upper else factor
    return solve_triangular(lower.mH, solve_triangular(lower, b, upper=False), upper=True)


@lays_out(aten.cholesky_inverse.default)
def cholesky_inverse(factor: Tensor, upper: bool = False) -> Tensor:
    require((factor.diagonal(0, -2, -1) != 0).all())
    return cholesky_solve(identity(factor, *factor.shape[-2:]), factor, upper)


@lays_out(aten.linalg_solve_triangular.default)
def solve_either_side(
    a: Tensor, b: Tensor, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    if left:
        x = solve_triangular(a, b, upper, unitriangular)
    else:
        x = solve_triangular(a.mT, b.mT, not upper, unitriangular).mT
    return x.contiguous() if a.is_conj() and a.mT.is_contiguous() else column_major(x)


@lays_out(aten.triangular_solve.default)
def triangular_solve(
    b: Tensor, a: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> Parts:
    x = solve_triangular(a.mT if transpose else a, b, upper != transpose, unitriangular)
    return x, column_major(a.expand(*x.shape[:-2], -1, -1))


@lays_out(aten.linalg_lu_factor_ex.default)
def lu_factor(a: Tensor, pivot: bool = True, check_errors: bool = False) -> Parts:
    require(pivot)
    factors, pivots, info = factorizations.lu(a)
    _check(check_errors, info, "torch.linalg.lu_factor_ex")
    return factors, pivots, info


def _if_in_range(x: Tensor, pivots: Tensor, rows: int) -> Tensor:
    return checked(x, (pivots >= 1) & (pivots <= rows), "a pivot is out of range")


@with_trusted_indices
def _order_of_rows(pivots: Tensor, rows: int) -> Tensor:
    """Which row ends in each place. The swaps are composed in pairs, then in pairs of those."""
    places = torch.arange(rows, device=pivots.device)
    if not pivots.numel():
        return places.expand(*pivots.shape[:-1], rows)
    count = pivots.shape[-1]
    own, other = places[:count, None], _if_in_range(pivots, pivots, rows)[..., None] - 1
    swaps = torch.where(places == own, other, torch.where(places == other, own, places))
    spare = places.expand(*pivots.shape[:-1], (1 << (count - 1).bit_length()) - count, rows)
    orders = torch.cat([swaps, spare], -2)
    while orders.shape[-2] > 1:
        orders = orders[..., 0::2, :].gather(-1, orders[..., 1::2, :])
    return orders.squeeze(-2)


@lays_out(aten.lu_unpack.default)
def lu_unpack(
    factors: Tensor, pivots: Tensor, unpack_data: bool = True, unpack_pivots: bool = True
) -> Parts:
    rows, least = factors.shape[-2], min(factors.shape[-2:])
    p = lower = upper = factors.new_empty(0)
    if unpack_pivots:
        places = torch.arange(rows, device=factors.device)[:, None]
        p = (_order_of_rows(pivots, rows)[..., None, :] == places).to(factors.dtype)
    if unpack_data:
        lower = factors[..., :least].tril(-1) + identity(factors, rows, least)
        upper = factors[..., :least, :].triu()
    return p.contiguous(), lower.contiguous(), upper.contiguous()


@lays_out(aten.linalg_lu.default)
def lu(a: Tensor, pivot: bool = True) -> Parts:
    return lu_unpack(*lu_factor(a, pivot)[:2])


@lays_out(aten.linalg_lu_solve.default)
@with_trusted_indices
def lu_solve(
    factors: Tensor, pivots: Tensor, b: Tensor, left: bool = True, adjoint: bool = False
) -> Tensor:
    if not left:
        return lu_solve(factors, pivots, b.mH, adjoint=not adjoint).mH.resolve_conj()
    b = b.expand(*factorizations.batch_of(factors, b), *b.shape[-2:])
    if factorizations.are_small_systems(b):
        factors = _if_in_range(factors.resolve_neg(), pivots, b.shape[-2])
        return _bridge.solve_factorized(factors, pivots, b.resolve_neg(), adjoint)
    order = _order_of_rows(pivots, b.shape[-2])
    if adjoint:
        y = solve_triangular(factors.mH, b, upper=False)
        x = solve_triangular(factors.mH, y, upper=True, unit_diagonal=True)
        return torch.empty_like(x.mT).scatter(-1, order[..., None, :].expand(x.mT.shape), x.mT).mT
    swapped = b.gather(-2, order[..., None].expand(b.shape))
    y = solve_triangular(factors, swapped, upper=False, unit_diagonal=True)
    return solve_triangular(factors, y, upper=True)


@functools.cache
def _transposes(op: OpOverload) -> bool:
    """Some releases factorise a contiguous matrix's transpose, and their gradients expect that."""
    a = torch.tensor([[1.0, 1.0], [0.0, 1.0]], device="cpu")
    results = op(*[a] * (2 if op is aten._linalg_solve_ex.default else 1))
    return not next(x for x in results[1:] if x.dim() == 2).equal(a)


def _lu_for(op: OpOverload, a: Tensor) -> tuple[list[Tensor], bool]:
    is_transposed = a.is_contiguous() and not a.is_complex() and _transposes(op)
    return factorizations.lu(a.mT if is_transposed else a), is_transposed


@lays_out(aten._linalg_solve_ex.default)
def solve(a: Tensor, b: Tensor, left: bool = True, check_errors: bool = False) -> Parts:
    (factors, pivots, info), is_transposed = _lu_for(aten._linalg_solve_ex.default, a)
    _check(check_errors, info, "torch.linalg.solve_ex")
    is_vector = b.dim() == 1 or b.shape == a.shape[:-1]
    x = lu_solve(factors, pivots, b.unsqueeze(-1) if is_vector else b, left, is_transposed)
    if is_vector:
        x = column_major(x.squeeze(-1)) if x.dim() > 2 else x.squeeze(-1)
    return x, factors, pivots, info


@lays_out(aten.linalg_inv_ex.default)
def inverse(a: Tensor, check_errors: bool = False) -> Parts:
    factors, pivots, info = factorizations.lu(a)
    _check(check_errors, info, "linalg.inv_ex")
    return lu_solve(factors, pivots, identity(a, *a.shape[-2:])), info


def _sign_of_swaps(pivots: Tensor) -> Tensor:
    swaps = pivots != torch.arange(1, pivots.shape[-1] + 1, device=pivots.device)
    return 1 - 2 * (swaps.sum(-1) & 1)


@lays_out(aten._linalg_det.default)
def determinant(a: Tensor) -> Parts:
    (factors, pivots, _), _ = _lu_for(aten._linalg_det.default, a)
    return factors.diagonal(0, -2, -1).prod(-1) * _sign_of_swaps(pivots), factors, pivots


@lays_out(aten._linalg_slogdet.default)
def log_determinant(a: Tensor) -> Parts:
    (factors, pivots, _), _ = _lu_for(aten._linalg_slogdet.default, a)
    diagonal = factors.diagonal(0, -2, -1)
    sign = diagonal.sgn().prod(-1) * _sign_of_swaps(pivots)
    return sign, diagonal.abs().log().sum(-1), factors, pivots


lays_out(aten.geqrf.default)(lambda a: tuple(factorizations.qr(a)))


@lays_out(aten.linalg_householder_product.default)
def householder_product(reflectors: Tensor, scales: Tensor) -> Tensor:
    return factorizations.householder_product(reflectors, scales, reflectors.shape[-1])


@lays_out(aten.ormqr.default)
def times_q(
    reflectors: Tensor, scales: Tensor, x: Tensor, left: bool = True, adjoint: bool = False
) -> Tensor:
    """It forms Q, and so declines one that would dwarf the operands."""
    rows = reflectors.shape[-2]
    require(rows <= max(1024, 8 * reflectors.shape[-1]))
    q = factorizations.householder_product(reflectors, scales, rows)
    q = q.mH if adjoint else q
    return column_major(q @ x if left else x @ q)


@lays_out(aten.linalg_qr.default)
def qr(a: Tensor, mode: str = "reduced") -> Parts:
    reflectors, scales = factorizations.qr(a)
    inner = a.shape[-2] if mode == "complete" else min(a.shape[-2:])
    r = column_major(reflectors[..., :inner, :].triu())
    if mode == "r":
        return a.new_empty(0), r
    return factorizations.householder_product(reflectors, scales, inner), r


@lays_out(aten._linalg_eigh.default)
def eigh(a: Tensor, triangle: str = "L", with_vectors: bool = True) -> Parts:
    values, *vectors = factorizations.eigh(a, triangle.upper() == "U", with_vectors)
    return values, vectors[0] if vectors else a.new_empty(0)


@lays_out(aten._linalg_svd.default)
def svd(a: Tensor, is_full: bool = False, with_vectors: bool = True, **_: str) -> Parts:
    if not with_vectors:
        return a.new_empty(0), factorizations.svd(a, "none")[0], a.new_empty(0)
    values, u, v = factorizations.svd(a, "full" if is_full else "thin")
    return u, values, column_major(v.mH)


def _hermitian(vectors: Tensor, values: Tensor) -> Tensor:
    product = (vectors * values[..., None, :]) @ vectors.mH
    return ((product + product.mH) / 2).contiguous()


@lays_out(*defined("linalg_polar"))
def polar(a: Tensor) -> Parts:
    values, u, v = factorizations.svd(a, "thin")
    return u @ v.mH, _hermitian(v, values)


@lays_out(*defined("linalg_matrix_sqrth"))
def square_root(a: Tensor) -> Tensor:
    values, vectors = factorizations.eigh(a, upper=False, with_vectors=True)
    require((values > 0).all())
    return _hermitian(vectors, values.sqrt())


@decomposes(aten.linalg_matrix_exp.default)
@decomposes_complex(aten.linalg_matrix_exp.default)
def matrix_exp(a: Tensor) -> Tensor:
    """Taylor's series for the matrix halved until its norm is under one, and then squared as often.
    It reads how often that is."""
    require(a.dtype.to_real() in (torch.float32, torch.float64))
    if a.shape[-1] <= 1 or not a.numel():
        return a.exp()
    halvings = a.abs().sum(-2, keepdim=True).amax(-1, keepdim=True).log2().ceil().clamp(min=0)
    most = float(halvings.max())
    require(math.isfinite(most))
    powers = [identity(a, *a.shape[-2:]), a * (-halvings).exp2()]
    for _ in range(3):
        powers.append(powers[-1] @ powers[1])
    terms = 20 if a.dtype.to_real() == torch.float64 else 12
    # Horner's rule in the fourth power takes the fewest matmuls.
    blocks: list[Any] = [
        sum(powers[i] / float(math.factorial(first + i)) for i in range(4))
        for first in reversed(range(0, terms, 4))
    ]
    result = functools.reduce(lambda total, block: total @ powers[4] + block, blocks)
    for done in range(int(most)):
        result = torch.where(halvings > done, result @ result, result)
    return result
