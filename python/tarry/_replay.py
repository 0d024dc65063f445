"""Records a function's forward and backward passes once, and replays them for later calls.

A call that cannot be replayed runs the function, which records the same ops one by one.
"""

import contextlib
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.autograd import Variable
from torch.utils._python_dispatch import TorchDispatchMode, _pop_mode, _push_mode

from tarry import _bridge

Function = Callable[..., Sequence[Any]]

# A function keeps the traces of so many kinds of call. If it has made so many more than it has
# replayed, its calls seldom repeat, and it makes no more until they do.
_MOST_TRACES = 64
_MOST_UNREPAID = 16


class NotReplayableError(Exception):
    """The function does something that a replay would leave out."""


class _NoDrawsOnHost(TorchDispatchMode):  # type: ignore[misc]
    """Stops a trace before it moves the host's generator, which other threads draw from too."""

    # The base class also saves and restores flags that all threads share, which would be a race.
    def __enter__(self) -> None:
        _push_mode(self)

    def __exit__(self, *_: object) -> None:
        _pop_mode()

    def __torch_dispatch__(
        self, op: OpOverload, _: object, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if torch.Tag.nondeterministic_seeded in op.tags:
            tensors = (x for x in args if isinstance(x, Tensor))
            device = kwargs.get("device") or next((x.device for x in tensors), None)
            if device is None or device.type == "cpu":
                raise NotReplayableError
        return op(*args, **kwargs)


def _modes() -> tuple[bool, bool, torch.dtype]:
    return (
        torch.is_grad_enabled(),
        torch.is_autocast_enabled("tarry"),
        torch.get_autocast_dtype("tarry"),
    )


@contextlib.contextmanager
def _under(grad: bool, autocast: bool, dtype: torch.dtype) -> Iterator[None]:
    # Autocast's cache would keep the casts of a capture's tensors.
    with (
        torch.set_grad_enabled(grad),
        torch.autocast("tarry", dtype, enabled=autocast, cache_enabled=False),
        torch.autograd.set_multithreading_enabled(False),
    ):
        yield


def _gradients(
    outputs: Sequence[Tensor], given: Sequence[Tensor], inputs: Sequence[Tensor], again: bool
) -> list[Tensor | None]:
    """Of each input that needs one. With `again`, they can be differentiated too."""
    wanted = tuple(each for each in inputs if each.requires_grad)
    found = iter(
        Variable._execution_engine.run_backward(
            tuple(outputs), tuple(given), again, again, wanted, True, accumulate_grad=False
        )
    )
    return [next(found) if each.requires_grad else None for each in inputs]


def _key_of(value: object) -> Hashable:
    """For an argument that is not on the device. A trace has its value built in."""
    if isinstance(value, Tensor) and value.is_cpu and value.dim() == 0 and not value.requires_grad:
        return value.dtype, repr(value.item())
    if value is None or isinstance(value, (int, float)):
        return repr(value)
    raise NotReplayableError


class _Trace:
    """The passes of one kind of call."""

    def __init__(self, function: Function, tensors: Sequence[Tensor]) -> None:
        self._function = function
        self._modes = _modes()
        self._needs_grad = [each.requires_grad for each in tensors]
        with self._capture(tensors) as (tracer, arguments, results):
            # What is not a tensor is the same in every call.
            self.constants = {i: x for i, x in enumerate(results) if not isinstance(x, Tensor)}
            for constant in self.constants.values():
                _key_of(constant)
            self.tracked = tuple(isinstance(x, Tensor) and x.requires_grad for x in results)
            self.forward, backward = tracer.finish(
                self._capture_backward(tracer, arguments, results, self.tracked)
                if any(self.tracked)
                else None
            )
        self._backwards = {self.tracked: backward}
        for i in self.forward.written:
            is_shared = sum(torch._C._is_alias_of(tensors[i], each) for each in tensors) > 1
            if is_shared or (tensors[i].requires_grad and any(self.tracked)):
                raise NotReplayableError

    @contextlib.contextmanager
    def _capture(
        self, tensors: Sequence[Tensor]
    ) -> Iterator[tuple[_bridge.Tracer, list[Tensor], Sequence[Any]]]:
        with contextlib.closing(_bridge.Tracer()) as tracer, _under(*self._modes):
            pairs = zip(tensors, self._needs_grad, strict=True)
            arguments = [tracer.argument(x).requires_grad_(needs) for x, needs in pairs]
            results = self._function(*arguments)
            if _modes() != self._modes:
                raise NotReplayableError
            # A replayed write has no history to give its target.
            if [x.requires_grad for x in arguments] != self._needs_grad:
                raise NotReplayableError
            tracer.end_forward([x if isinstance(x, Tensor) else None for x in results])
            yield tracer, arguments, results

    def _capture_backward(
        self,
        tracer: _bridge.Tracer,
        arguments: list[Tensor],
        results: Sequence[Any],
        used: tuple[bool, ...],
    ) -> list[Tensor | None]:
        outputs = [x for x, is_used in zip(results, used, strict=True) if is_used]
        with torch.autocast("tarry", enabled=False):
            return _gradients(outputs, [tracer.gradient(x) for x in outputs], arguments, False)

    def backward(self, saved: _bridge.Saved, given: Sequence[Tensor | None]) -> list[Tensor | None]:
        gradients = [each for each in given if each is not None]
        is_plain = _bridge.may_replay() and all(map(_bridge.is_ordinary, gradients))
        if torch.is_grad_enabled() or not is_plain or not gradients:
            return self._backward_by_ops(saved, given)
        used = tuple(each is not None for each in given)
        if used not in self._backwards:
            with self._capture(saved.arguments) as (tracer, arguments, results):
                found = self._capture_backward(tracer, arguments, results, used)
                self._backwards[used] = tracer.finish_for(self.forward, found)
        return self._backwards[used](saved, gradients)

    def _backward_by_ops(
        self, saved: _bridge.Saved, given: Sequence[Tensor | None]
    ) -> list[Tensor | None]:
        """Runs the function again, with the same random numbers, for PyTorch to differentiate."""
        with _under(*self._modes):
            # One tensor may be several arguments, or be computed from another.
            arguments = [x.view_as(x) for x in saved.earlier_arguments()]
            results = saved.with_same_draws(lambda: self._function(*arguments))
        used = [(x, g) for x, g in zip(results, given, strict=True) if g is not None]
        if not used:
            return [None] * len(arguments)
        outputs, gradients = zip(*used, strict=True)
        return _gradients(outputs, gradients, arguments, torch.is_grad_enabled())


class Replay(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, trace: _Trace, *tensors: Tensor) -> tuple[Tensor | None, ...]:
        ctx.trace = trace
        results, ctx.saved = trace.forward(tensors)
        ctx.set_materialize_grads(False)
        pairs = zip(results, trace.tracked, strict=True)
        ctx.mark_non_differentiable(*(x for x, tracked in pairs if x is not None and not tracked))
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *given: Tensor | None) -> tuple[Tensor | None, ...]:
        if (saved := ctx.saved) is None:
            raise RuntimeError(
                "Trying to backward through the graph a second time. Specify retain_graph=True "
                "in the first call to keep what a compiled graph has saved"
            )
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            ctx.saved = None
        return None, *ctx.trace.backward(saved, given)


class Replayed:
    """A function whose arguments at `places` are tensors on the device. It has no other effects
    than its ops have, and returns a sequence."""

    def __init__(self, function: Function, places: Sequence[int], computes_on_host: bool) -> None:
        self._function = function
        self._computes_on_host = computes_on_host
        self._places = places
        self._on_device = frozenset(places)
        self._traces: OrderedDict[Hashable, _Trace | None] = OrderedDict()
        self._unrepaid = 0

    def __call__(self, *args: Any) -> Sequence[Any]:
        tensors = [args[i] for i in self._places]
        trace = self._trace_for(args, tensors)
        if trace is None:
            return self._function(*args)
        results = Replay.apply(trace, *tensors) if any(trace.tracked) else trace.forward(tensors)[0]
        return tuple(trace.constants.get(i, result) for i, result in enumerate(results))

    def _keys_of_others(self, args: Sequence[Any]) -> list[Hashable]:
        return [_key_of(x) for i, x in enumerate(args) if i not in self._on_device]

    def _trace_for(self, args: Sequence[Any], tensors: list[Tensor]) -> _Trace | None:
        if (signature := _bridge.signature(tensors)) is None:
            return None
        try:
            key = (signature, *self._keys_of_others(args))
        except NotReplayableError:
            return None
        # Another thread may drop a trace at any time.
        with contextlib.suppress(KeyError):
            self._traces.move_to_end(key)
            self._unrepaid = 0
            return self._traces[key]
        if self._unrepaid >= _MOST_UNREPAID:
            return None
        self._unrepaid += 1
        trace = self._traces[key] = self._new_trace(args, tensors)
        if len(self._traces) > _MOST_TRACES:
            self._traces.popitem(last=False)
        return trace

    def _new_trace(self, args: Sequence[Any], tensors: list[Tensor]) -> _Trace | None:
        on_device = self._on_device
        others = [None if i in on_device else _copy_of(x) for i, x in enumerate(args)]

        def of_tensors(*given: Tensor) -> Sequence[Any]:
            rest = iter(given)
            full = [next(rest) if i in on_device else _copy_of(x) for i, x in enumerate(others)]
            results = self._function(*full)
            if self._keys_of_others(full) != self._keys_of_others(others):
                raise NotReplayableError
            return results

        # If the fault is the user's, the call itself raises it.
        with contextlib.suppress(Exception):
            # PyTorch picks slower ops under a mode, so this first trace is not the one to keep.
            if self._computes_on_host:
                with _NoDrawsOnHost():
                    _Trace(of_tensors, tensors)
            return _Trace(of_tensors, tensors)
        return None


def _copy_of(value: object) -> object:
    return value.clone() if isinstance(value, Tensor) else value
