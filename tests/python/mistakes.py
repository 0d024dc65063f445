"""Makes one seeded mistake in a good call. Whether the result is wrong is for PyTorch to say."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch.utils._pytree import tree_flatten, tree_map, tree_unflatten

OTHER_DTYPES = [torch.float64, torch.float32, torch.bfloat16, torch.int64, torch.int32, torch.bool]
# As an axis or a count, the first few are out of range. Some dtype cannot hold each of the others.
INTEGERS = [-7, -1, 0, 9, 300]
REALS = [-1.5, 0.0, -1e5, 1e39, float("nan")]


class Call(NamedTuple):
    function: Callable
    args: tuple
    kwargs: dict

    def __str__(self):
        def brief(x):
            is_tensor = isinstance(x, torch.Tensor)
            return f"{str(x.dtype).removeprefix('torch.')}{list(x.shape)}" if is_tensor else x

        return str(tree_map(brief, (self.args, self.kwargs))).replace("'", "")


def is_dense(x):
    return isinstance(x, torch.Tensor) and x.layout == torch.strided


def resized(x, dice):
    if x.dim() == 0:
        return x.repeat(2)
    axis = dice.randrange(x.dim())
    size = x.size(axis)
    if dice.random() < 0.5:
        return torch.cat([x, x.narrow(axis, 0, min(size, 1))], axis)
    return x.narrow(axis, 0, min(size, dice.choice([0, 1, max(size - 1, 0)]))).clone()


def in_other_rank(x, dice):
    if x.dim() > 0 and len(x) > 0 and dice.random() < 0.5:
        return x[0]
    return x.unsqueeze(dice.choice([0, -1]))


def in_other_dtype(x, dice):
    return x.to(dice.choice([dtype for dtype in OTHER_DTYPES if dtype != x.dtype]))


# Each kind of mistake, which arguments it can be made in, and how.
CHANGES = [
    ("size", is_dense, resized),
    ("rank", is_dense, in_other_rank),
    ("dtype", is_dense, in_other_dtype),
    ("integer", lambda x: type(x) is int, lambda _, dice: dice.choice(INTEGERS)),
    ("number", lambda x: type(x) in (int, float), lambda _, dice: dice.choice(REALS)),
    ("dtype", lambda x: isinstance(x, torch.dtype), lambda _, dice: dice.choice(OTHER_DTYPES)),
]


def nested(x, layout):
    parts = [x, x[1:]] if x.dim() > 0 else [x[None]]
    return torch.nested.nested_tensor(parts, layout=layout, requires_grad=x.is_floating_point())


# Tensors that the device does not compute on, or that take an unusual way to its kernels.
UNUSUAL = {
    "complex": lambda x: x.to(torch.complex64).conj(),
    "float8": lambda x: x.to(torch.float8_e4m3fn),
    "jagged": lambda x: nested(x, torch.jagged),
    "negated": lambda x: x._neg_view() if x.is_floating_point() else x,
    "nested": lambda x: nested(x, torch.strided),
    "nine axes": lambda x: x[(None,) * (9 - x.dim())],
    "quantized": lambda x: torch.quantize_per_tensor(x.float(), 0.1, 0, torch.qint8),
    "sparse": lambda x: x.to_sparse(),
    "uint32": lambda x: x.to(torch.uint32),
}


def with_unusual_operand(call, dice):
    """It is made on the device that the call runs on."""
    name = dice.choice(list(UNUSUAL))
    place = dice.choice([i for i, x in enumerate(call.args) if is_dense(x)])

    def function(*args, **kwargs):
        return call.function(
            *args[:place], UNUSUAL[name](args[place]), *args[place + 1 :], **kwargs
        )

    return name, call._replace(function=function)


def overlapping(x, shape, dice):
    """A copy of `x`, and a tensor of that shape which starts with it or one element later."""
    storage = x.new_ones(max(x.numel(), shape.numel()) + 1)
    other = storage[dice.randrange(2) :][: shape.numel()].view(shape)
    return storage[: x.numel()].view(x.shape).copy_(x), other


def wrong_targets(call, entry, dice):
    first, *rest = call.args
    if entry.inplace_variant and is_dense(first):
        in_place = call._replace(function=entry.inplace_variant)
        yield "in place", in_place
        yield "in place", in_place._replace(args=(in_other_dtype(first, dice), *rest))
        if rest and is_dense(rest[0]) and rest[0].dtype == first.dtype:
            pair = overlapping(first, rest[0].shape, dice)
            yield "overlap", in_place._replace(args=(*pair, *rest[1:]))
    if not entry.supports_out:
        return
    try:
        result = call.function(*call.args, **call.kwargs)
    except Exception:  # A few of the database's samples are refused.
        return
    if not is_dense(result):
        return
    yield "out", call._replace(kwargs=call.kwargs | {"out": in_other_dtype(result, dice)})
    if result.dim() > 0 and len(result) > 0:
        yield (
            "expanded out",
            call._replace(kwargs=call.kwargs | {"out": result[0].expand(result.shape)}),
        )
    if is_dense(first) and first.dtype == result.dtype:
        first, out = overlapping(first, result.shape, dice)
        yield "overlap", Call(call.function, (first, *rest), call.kwargs | {"out": out})


def mistakes_in(call, entry, dice):
    """Each is a kind of mistake, and the call with one of that kind."""
    leaves, structure = tree_flatten((call.args, call.kwargs))
    for kind, applies, change in CHANGES:
        if places := [i for i, leaf in enumerate(leaves) if applies(leaf)]:
            changed = list(leaves)
            place = dice.choice(places)
            changed[place] = change(leaves[place], dice)
            yield kind, Call(call.function, *tree_unflatten(changed, structure))
    if any(map(is_dense, call.args)):
        yield with_unusual_operand(call, dice)
    yield from wrong_targets(call, entry, dice)
