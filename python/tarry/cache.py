"""The compiled graphs on disk, as the `tarry cache` command shows them.

A hash may be any prefix of one that has four digits or more and fits no other.
"""

import json
import os
from typing import Any

from tarry import _bridge

__all__ = ["diff", "directory", "entries", "show", "stage"]

_Folder = str | os.PathLike[str] | None


def _open(folder: _Folder) -> _bridge.Cache:
    return _bridge.Cache() if folder is None else _bridge.Cache(os.fspath(folder))


def directory() -> str:
    """The folder that this process trains with."""
    return _open(None).folder()


def entries(folder: _Folder = None) -> list[dict[str, Any]]:
    """One for each graph, the most recently used first."""
    return list(json.loads(_open(folder).list()))


def show(hash: str, folder: _Folder = None) -> dict[str, Any]:
    """Its aliases, each input that is not donated and why, its kernels and its memory plan."""
    return dict(json.loads(_open(folder).show(hash)))


def stage(hash: str, name: str, folder: _Folder = None) -> str:
    """The graph after one stage of the compiler."""
    return _open(folder).stage(hash, name)


def diff(first: str, second: str, folder: _Folder = None) -> str | None:
    """What makes the second another graph than the first. None if they are the same."""
    return _open(folder).diff(first, second)
