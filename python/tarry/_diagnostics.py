"""Guards and views of the recording, as in C++."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from tarry import _bridge


def pending_graph(tensor: torch.Tensor) -> str:
    """The recorded ops that the tensor waits for, one on each line. It cuts nothing."""
    return _bridge.pending_graph(tensor)


@contextmanager
def no_compile_guard(*, allow_disk: bool = False) -> Iterator[None]:
    """Within it, a cut by this thread raises if its graph is new, and says what is new about it."""
    guard = _bridge.NoCompileGuard(allow_disk)
    try:
        yield
    finally:
        del guard


@contextmanager
def donation_guard() -> Iterator[None]:
    """Within it, a cut by this thread raises if an update in place would not keep its buffer."""
    guard = _bridge.DonationGuard()
    try:
        yield
    finally:
        del guard
