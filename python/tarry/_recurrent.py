"""nn.LSTM, nn.GRU and nn.RNN, a layer at a time where PyTorch would go a step at a time."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from tarry import _bridge
from tarry._untraced import untraced

aten = torch.ops.aten
# With fewer, PyTorch's own ops are as quick to record.
_LEAST_STEPS = 3
# It must live as long as its kernels are to.
_library = torch.library.Library("aten", "IMPL")


@dataclass(frozen=True)
class _Kind:
    op: str
    gates: int
    state_parts: int = 1


_KINDS = (_Kind("lstm", 4, 2), _Kind("gru", 3), _Kind("rnn_tanh", 1), _Kind("rnn_relu", 1))


@dataclass
class _Direction:
    """Its tensors are the packed input, the parts of the state, and then the weights."""

    kind: _Kind
    batch_sizes: list[int]
    is_reversed: bool

    def sort(self, tensors: Sequence[Tensor]) -> tuple[Tensor, Sequence[Tensor], Sequence[Tensor]]:
        end = 1 + self.kind.state_parts
        return tensors[0], tensors[1:end], tensors[end:]

    def in_cells(self, *tensors: Tensor) -> list[Tensor]:
        """The same from ops that PyTorch can differentiate any number of times."""
        x, state, weights = self.sort(tensors)
        order = -1 if self.is_reversed else 1
        cell = getattr(torch, f"{self.kind.op}_cell")
        outputs = []
        for rows in x.split(self.batch_sizes)[::order]:
            active = [each[: len(rows)] for each in state]
            active = cell(rows, active, *weights) if state[1:] else [cell(rows, *active, *weights)]
            outputs.append(active[0])
            state = [torch.cat([a, b[len(rows) :]]) for a, b in zip(active, state, strict=True)]
        return [torch.cat(outputs[::order]), *state]

    def gradients_in_cells(
        self, tensors: Sequence[Tensor], slopes: Sequence[Tensor]
    ) -> tuple[Tensor, ...]:
        is_tracked = torch.is_grad_enabled()
        with torch.enable_grad():
            # One tensor may stand in two places, and each needs its own gradient.
            own = [x.clone() if x.requires_grad else x.detach().requires_grad_() for x in tensors]
            results = self.in_cells(*own)
        return tuple(torch.autograd.grad(results, own, slopes, create_graph=is_tracked))


class _Recurrence(torch.autograd.Function):  # type: ignore[misc]
    """It gives the packed output, and then the last state."""

    @staticmethod
    def forward(context: Any, direction: _Direction, *tensors: Tensor) -> tuple[Tensor, ...]:
        state, (output, *kept) = _bridge.recur(
            direction.kind.op,
            *direction.sort(tensors),
            direction.batch_sizes,
            direction.is_reversed,
        )
        context.direction, context.count = direction, len(tensors)
        context.save_for_backward(*tensors, *kept)
        return output, *state

    @staticmethod
    @untraced
    def backward(context: Any, *slopes: Tensor) -> tuple[Tensor | None, ...]:
        direction, saved = context.direction, context.saved_tensors
        tensors, kept = saved[: context.count], saved[context.count :]
        if torch.is_grad_enabled() or not _bridge.may_recur(slopes):
            return None, *direction.gradients_in_cells(tensors, slopes)
        x, _, weights = direction.sort(tensors)
        order = direction.batch_sizes, direction.is_reversed
        packed = [slopes[0], *kept]
        return None, *_bridge.recur_backward(
            direction.kind.op, x, slopes[1:], weights, packed, *order
        )


@dataclass
class _Stack:
    """After the kind, the arguments that PyTorch's ops have after their input."""

    kind: _Kind
    state: list[Tensor]
    weights: list[Tensor]
    has_biases: bool
    layers: int
    dropout: float
    trains: bool
    is_bidirectional: bool

    def weights_by_direction(self) -> list[list[Tensor]]:
        each = 4 if self.has_biases else 2
        return [self.weights[first : first + each] for first in range(0, len(self.weights), each)]

    def fits(self, x: Tensor, batch: int) -> bool:
        """PyTorch has the errors for mistakes, and the LSTMs that project their outputs."""
        sides = 1 + self.is_bidirectional
        width = self.state[0].shape[-1:].numel()
        gates = self.kind.gates * width
        shapes = [(sides * self.layers, batch, width)] * self.kind.state_parts
        for number in range(sides * self.layers):
            inputs = x.shape[-1] if number < sides else sides * width
            shapes += [(gates, inputs), (gates, width), *[(gates,)] * (2 * self.has_biases)]
        tensors = self.state + self.weights
        return [each.shape for each in tensors] == shapes and _bridge.may_recur([x, *tensors])

    def run(self, x: Tensor, batch_sizes: list[int]) -> tuple[Tensor, ...]:
        sides = 1 + self.is_bidirectional
        weights, last = self.weights_by_direction(), []
        for layer in range(self.layers):
            if layer > 0 and self.trains and self.dropout:
                x = torch.dropout(x, self.dropout, train=True)
            outputs = []
            for number in range(layer * sides, (layer + 1) * sides):
                direction = _Direction(self.kind, batch_sizes, number % sides == 1)
                first = [each[number] for each in self.state]
                output, *state = _Recurrence.apply(direction, x, *first, *weights[number])
                outputs.append(output)
                last.append(state)
            x = torch.cat(outputs, 1) if sides > 1 else outputs[0]
        return x, *(torch.stack(each) for each in zip(*last, strict=True))


def _autocast(x: Tensor) -> Tensor:
    is_cast = torch.is_autocast_enabled("tarry") and x.dtype != torch.float64
    return x.to(torch.get_autocast_dtype("tarry")) if is_cast else x


def _in_layers(kind: _Kind, x: Tensor, batch_sizes: list[int], state: Any, *rest: Any) -> Any:
    """None unless it takes the call."""
    parts = [state] if isinstance(state, Tensor) else state
    if len(batch_sizes) < _LEAST_STEPS or len(parts) != kind.state_parts:
        return None
    stack = _Stack(kind, parts, *rest)
    if not stack.fits(x, batch_sizes[0]):
        return None
    x = _autocast(x)
    stack.state, stack.weights = ([*map(_autocast, each)] for each in (stack.state, stack.weights))
    if any(each.dtype != x.dtype for each in stack.state + stack.weights):
        return None
    # Backward keeps the input, which a script may then update if the weights are frozen.
    return stack.run(x.clone().flatten(0, -2), batch_sizes)


def _padded(kind: _Kind, x: Tensor, *rest: Any) -> Any:
    *rest_but_order, is_batch_first = rest
    if x.dim() != 3:
        return None
    steps = x.transpose(0, 1) if is_batch_first else x
    results = _in_layers(kind, steps, [steps.size(1)] * len(steps), *rest_but_order)
    if results is None:
        return None
    output = aten._unsafe_view(results[0], [*steps.shape[:2], -1])
    return output.transpose(0, 1) if is_batch_first else output, *results[1:]


def _packed(kind: _Kind, x: Tensor, batch_sizes: Tensor, *rest: Any) -> Any:
    if x.dim() != 2 or batch_sizes.dim() != 1 or batch_sizes.dtype != torch.long:
        return None
    sizes = batch_sizes.tolist()
    is_packing = sum(sizes) == len(x) and sizes == sorted(sizes, reverse=True) and all(sizes)
    return _in_layers(kind, x, sizes, *rest) if is_packing else None


@untraced
def _kernel(kind: _Kind, op: OpOverload, *args: Any) -> Any:
    results = (_padded if op._overloadname == "input" else _packed)(kind, *args)
    return results or op._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args)


@untraced
def _kernel_below_autograd(kind: _Kind, op: OpOverload, *args: Any) -> Any:
    with torch.no_grad():
        return _kernel(kind, op, *args)


def install() -> None:
    for kind in _KINDS:
        overloads = getattr(aten, kind.op)
        for op in (overloads.input, overloads.data):
            _library.impl(op, functools.partial(_kernel, kind, op), "AutogradPrivateUse1")
            _library.impl(op, functools.partial(_kernel_below_autograd, kind, op), "PrivateUse1")
