"""Guards, profiles and views of the recording, as in C++."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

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


class Profile:
    """Times each kernel, library call and copy of the steps that are cut within its `with` block.

    A GPU then replays no CUDA graph, and a dry device gives its modelled times. There may be one at
    a time. Its reports wait for those steps, and can also be had after the block.
    """

    def __init__(self) -> None:
        self._taken: _bridge.Profile | None = None

    def __enter__(self) -> "Profile":
        self._taken = _bridge.Profile()
        return self

    def __exit__(self, *error: object) -> None:
        self._started().stop()

    def table(self) -> str:
        """A row for each distinct piece of work, the most time first."""
        return self._started().table(False)

    def rows(self) -> list[dict[str, Any]]:
        """The same, each with `work`, `device`, `calls`, `seconds`, `bytes`, `flops`, `lines`."""
        return list(json.loads(self._started().table(True))["steps"])

    def chrome_trace(self) -> str:
        """JSON for chrome://tracing or Perfetto."""
        return self._started().chrome_trace()

    def _started(self) -> _bridge.Profile:
        if self._taken is None:
            raise RuntimeError("Profile: it has not started; use it in a `with` block")
        return self._taken
