"""Keeps `torch.compile` out of this package's own Python."""

from collections.abc import Callable
from typing import Any, TypeVar

from torch._C._dynamo import eval_frame

Function = TypeVar("Function", bound=Callable[..., Any])


def untraced(function: Function) -> Function:
    """A call of it ends a compiled graph, and neither it nor what it calls is compiled.

    `torch.compiler.disable` would take a second to import, and time at every call.
    """
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(function.__code__, eval_frame._FrameExecStrategy(skip, skip))
    vars(function).update(_torchdynamo_disable=True, _torchdynamo_disable_msg="it is Tarry's own")
    return function
