"""`torch._grouped_mm`, whose groups' sizes only the device knows.

The CPU has a routine for it. Elsewhere each group is padded to whole blocks of one size, and a
batched matmul takes a block each. No routing needs more than one spare block a group, so the graph
is the same for all.
"""

import torch
from torch import Tensor

from tarry import _bridge
from tarry._decompositions.table import aten, lays_out, require, widened, with_trusted_indices

# A shorter block pads less, but copies its group's matrix for fewer rows.
_SHORTEST_BLOCK = 16
_LONG_BLOCK = 512


class _Blocks:
    """Some rows, in groups that end where `ends` says. Those after the last are in none."""

    def __init__(self, ends: Tensor, rows: int) -> None:
        mean = rows // len(ends)
        self.length = max(min(mean, max(mean // 4, _LONG_BLOCK)), _SHORTEST_BLOCK)
        self._rows = rows
        self._ends = ends.long().clamp(0, rows).cummax(0).values
        self._starts = torch.cat([self._ends.new_zeros(1), self._ends[:-1]])
        counts = (self._ends - self._starts + self.length - 1) // self.length
        self._firsts = counts.cumsum(0) - counts
        most = (rows + len(ends) * (self.length - 1)) // self.length
        self._numbers = torch.arange(most, device=ends.device)
        self.groups = (self._numbers[:, None] >= self._firsts[1:]).sum(1)

    def padded(self, x: Tensor) -> Tensor:
        """As [blocks, length, width], with zeros."""
        first = (
            self._starts[self.groups] + (self._numbers - self._firsts[self.groups]) * self.length
        )
        rows = first[:, None] + torch.arange(self.length, device=x.device)
        is_own = rows < self._ends[self.groups, None]
        return x[rows.clamp(max=self._rows - 1)].where(is_own[..., None], 0)

    def unpadded(self, blocks: Tensor) -> Tensor:
        rows = torch.arange(self._rows, device=blocks.device)
        groups = (rows[:, None] >= self._ends[:-1]).sum(1)
        places = self._firsts[groups] * self.length + rows - self._starts[groups]
        is_in_group = rows < self._ends[-1]
        return blocks.flatten(0, 1)[places.where(is_in_group, 0)].where(is_in_group[:, None], 0)


def _by_rows(x: Tensor, matrices: Tensor, ends: Tensor) -> Tensor:
    require(len(matrices) == len(ends))
    if _bridge.multiplies_groups():
        return _bridge.routine("grouped_matmul", [x, matrices, ends], {})[0]
    blocks = _Blocks(ends, len(x))
    # The copies keep their order in memory.
    if matrices.mT.is_contiguous():
        return blocks.unpadded(blocks.padded(x) @ matrices.mT[blocks.groups].mT)
    return blocks.unpadded(blocks.padded(x) @ matrices[blocks.groups])


@lays_out(aten._grouped_mm.default)
@with_trusted_indices
def grouped_matmul(
    a: Tensor,
    b: Tensor,
    ends: Tensor | None = None,
    bias: Tensor | None = None,
    dtype: torch.dtype | None = None,
) -> Tensor:
    require(bias is None and a.dtype == b.dtype == (dtype or a.dtype) and a.is_floating_point())
    require({a.dim(), b.dim()} <= {2, 3} and a.shape[-1] == b.shape[-2] and a.numel() and b.numel())
    if a.dim() == b.dim() == 3:
        require(ends is None)
        return torch.bmm(a, b)
    require(ends is not None and ends.dtype == torch.int32 and ends.dim() == 1 and len(ends))
    assert ends is not None
    ends = ends.to(a.device)
    if b.dim() == 3:
        return _by_rows(a, b, ends)
    if a.dim() == 3:
        return _by_rows(b.T, a.mT, ends).T.contiguous()
    if _bridge.multiplies_groups():
        return _bridge.routine("grouped_matmul", [a.T, b, ends], {})[0].to(a.dtype)
    blocks = _Blocks(ends, len(b))
    terms = widened(blocks.padded(a.T).mT @ blocks.padded(b))
    totals = terms.new_zeros(len(ends), *terms.shape[1:])
    return totals.index_add(0, blocks.groups, terms).to(a.dtype)
