"""Random PyTorch programs, which must give eager's results exactly on the device.

Usage: random_programs.py FIRST COUNT LONGEST   runs those seeds, and prints each failure as a test.

Every variable is a square matrix of small whole numbers, in any dtype. So no rounding or order of a
sum can excuse a difference, and any part of a program is a program too, which lets it shrink.
"""

import contextlib
import random
import re
import sys

import pytest
import torch
import torch.nn.functional as F

import tarry

VARIABLES = "abcde"
FLOATS = ["float32", "float64", "bfloat16", "float16"]
DTYPES = [*FLOATS, "int8", "int16", "int32", "int64"]
# A sum of this many products of two values is still whole in bfloat16.
LARGEST_SIZE = 28

# X and Y stand for operands of one dtype, I for indices, D for an axis and K for a small number.
VIEWS = ["X.T", "X[:1].expand(n, n)", "X[:, s % n, None].expand(n, n)", "X[None, :, :][0]"]
ANY_DTYPE = [
    *VIEWS,
    "X + Y",
    "X - s * Y",
    "X * Y",
    "-X.abs()",
    "X.relu()",
    "X.where(Y > K, Y)",
    "X.masked_fill(Y == s, K)",
    "X.flip(D)",
    "X.roll(s, D)",
    "X.tril(K)",
    "X.T.reshape(-1).view(n, n)",
    "torch.cat([X[K:], Y[:K]])",
    "torch.stack([X, Y], 2).flatten(1)[:, 1 : n + 1]",
    "F.pad(X, (1, -1, -2, 2), value=s)",
    "X.repeat(2, 2)[1::2, ::2]",
    "X @ Y",
    "X.sum(D, keepdim=True, dtype=X.dtype) + Y",
    "X.cumsum(D, dtype=X.dtype)",
    "X.max(D, keepdim=True).values - Y",
    "X.cummax(D).values",
    "X.sort(dim=D, stable=True).values",
    "X.gather(D, Y.argsort(dim=D, stable=True, descending=True))",
    "X.gather(D, I)",
    "X[I[0]]",
    "X[I, I.T]",
    "X.scatter_add(D, I, Y)",
    "X.scatter(D, I.argsort(dim=D, stable=True), Y)",
    "X.index_add(D, I[1], Y)",
    "X.index_put((I[0], I[1]), Y[0], accumulate=True)",
]
FLOATS_ONLY = [
    "F.linear(X, Y, Y[0])",
    "torch.addmm(Y, X, Y.T)",
    "torch.bmm(X[:, :, None], Y[:, None, :])[:, 1]",
    "F.embedding(I[0], X)",
    "F.conv1d(X[None], Y[:, None, :3], Y[0], padding=1, groups=n)[0]",
    "F.conv1d(X[None], Y[:, :, None])[0]",
    "F.conv2d(X[None, None], Y[None, None, :3, :3], padding=2, dilation=2)[0, 0]",
    "F.conv_transpose2d(X[None, None], Y[None, None, :3, :3], stride=2)[0, 0, 1 : n + 1, :n]",
    "F.max_pool2d(X[None], 3, 1, 1)[0]",
    "picked_by_attention(X, s)",
]
# Their gradients are fractions where operands tie, or they have none.
NO_GRADIENT = [
    "torch.maximum(X, Y)",
    "X.amin(D, keepdim=True) + Y",
    "X.topk(2, D).values.sum(D, keepdim=True, dtype=X.dtype) + Y",
    "X.scatter_reduce(D, I, Y, 'amax')",
    "(X >= Y).to(X.dtype)",
    "X.argmax(D, keepdim=True).to(X.dtype) + Y",
    "X.div(Y.abs() + 1, rounding_mode='floor')",
]
WRITES = [
    "V.copy_(E)",
    "V.T[K:].copy_(E[K:])",
    "V[s % n] = E[0]",
    "V[::2, 1::2] = K",
    "V.add_(E.to(V.dtype)).clamp_(-3, 3)",
    "V.diagonal().neg_()",
    "V.masked_fill_(E > 0, s)",
    "V.index_add_(D, I[0], E.to(V.dtype)).clamp_(-3, 3)",
]


def small(x):
    """From -3 to 3, in a new tensor. Its derivative is 1."""
    return (x + 3).remainder(7) - 3


def picked_by_attention(x, shift):
    keys = torch.eye(len(x), dtype=x.dtype, device=x.device)[None, None]
    queries = keys.roll(shift, 2)
    return F.scaled_dot_product_attention(queries, keys, x[None, None], scale=1000)[0, 0]


class Writer:
    def __init__(self, seed):
        self.dice = random.Random(seed)

    def filled(self, form, **parts):
        pick = self.dice.choice
        indices = f"({pick(VARIABLES)}.long() * 5 % n)"
        parts = {"I": indices, "D": pick("01"), "K": pick("012")} | parts
        return "".join(parts.get(letter, letter) for letter in form)

    def expression(self, dtype, depth, leaf=None):
        """With `leaf`, it is a function of that name whose gradient is whole too."""
        if depth == 0:
            return leaf or f"{self.dice.choice(VARIABLES)}.to(torch.{dtype})"
        forms = ANY_DTYPE + FLOATS_ONLY * (dtype in FLOATS) + NO_GRADIENT * (leaf is None)
        x = self.expression(dtype, depth - 1, leaf)
        y = self.expression(dtype, self.dice.randrange(min(depth, 2)))
        return f"small({self.filled(self.dice.choice(forms), X=x, Y=y)})"

    def statement(self):
        dice, target = self.dice, self.dice.choice(VARIABLES)
        value = self.expression(dice.choice(DTYPES), dice.choice([1, 1, 2]))
        kind = dice.choices(range(9), [30, 16, 6, 12, 5, 8, 5, 1, 1])[0]
        if kind == 0:
            return f"{target} = {value}"
        if kind == 1:
            return self.filled(dice.choice(WRITES), V=target, E=value)
        if kind == 2:
            return f"{target} = {dice.choice(VARIABLES)}{dice.choice(['', '.T'])}"
        if kind == 3:
            # A longer chain's gradient would outgrow 16 bits.
            dtype = dice.choice(FLOATS)
            depth = 1 if dtype.endswith("16") else dice.choice([1, 2, 3])
            loss = self.expression(dtype, depth, leaf=f"w.to(torch.{dtype})")
            return f"{loss}.sum().backward()"
        if kind == 4:
            return f"{target} = step(w)"
        if kind == 5:
            return "cut()"
        if kind == 6:
            return f"read({dice.choice([target, f'{target}[1]', f'{target}.sum()'])})"
        if kind == 7:
            return f"refuse(lambda: {value}.gather(0, {target}.long() + n + 3))"
        names = ", ".join(VARIABLES)
        loss = self.expression("float32", 2, leaf="w.float()")
        return f"replayed(lambda w, {names}: {loss}.sum())(w, {names}).backward()"


def program_of(seed, longest=200):
    writer = Writer(seed)
    count = round(10 * (longest / 10) ** writer.dice.random())
    return [writer.statement() for _ in range(count)]


def results_of(program, device, size, scalar):
    draw = torch.Generator().manual_seed(size)
    results = []

    def matrix(dtype):
        return torch.randint(-3, 4, (size, size), generator=draw).to(device, dtype)

    def read(x):
        results.append(x.detach().to("cpu", copy=True))

    @torch.no_grad()
    def step(w):
        if w.grad is not None:
            w.copy_(small(w - w.grad))
            w.grad = None
        return w.float()

    def refuse(compute):
        with pytest.raises((RuntimeError, IndexError)) as refusal:
            compute().cpu()
        if not re.search("out of (range|bounds)", str(refusal.value)):
            raise refusal.value

    names = {name: matrix(getattr(torch, x)) for name, x in zip(VARIABLES, DTYPES, strict=False)}
    names |= {"w": matrix(torch.float64).requires_grad_(), "n": size, "s": scalar}
    names |= {"read": read, "step": step, "refuse": refuse, "cut": tarry.mark_step}
    names["replayed"] = torch.compile if device == "tarry" else lambda function: function
    names |= {"torch": torch, "F": F, "small": small, "picked_by_attention": picked_by_attention}
    try:
        exec("\n".join(program), names)
        for name in [*VARIABLES, "w"]:
            read(names[name])
        read(step(names["w"]))
    finally:
        names.clear()  # Dynamo keeps the dictionary.
    return results


def check(program, size):
    """Runs it, again with another scalar and in less memory, and then at another size."""

    def compare(size, scalar):
        ours, eager = (results_of(program, device, size, scalar) for device in ("tarry", "cpu"))
        torch.testing.assert_close(ours, eager, rtol=0, atol=0)

    before = tarry.memory_allocated()
    tarry.reset_peak_memory_stats()
    compare(size, 1)
    tarry.set_memory_limit(before + (tarry.max_memory_allocated() - before) * 9 // 10)
    try:
        compare(size, 2)
    except torch.OutOfMemoryError:
        tarry.set_memory_limit(None)
        # The step that was refused may have had a bad index too.
        with contextlib.suppress(RuntimeError, IndexError):
            tarry.synchronize()
        compare(size, 2)
    finally:
        tarry.set_memory_limit(None)
    compare(size - 1, 3)


def error_of(program, size):
    try:
        check(program, size)
    except (Exception, pytest.fail.Exception) as error:
        return f"{type(error).__name__}: {error}"
    return None


def failure_of(seed, longest=200, checker=error_of):
    """None, or a test of the fewest of the program's statements that still fail."""
    program, size = program_of(seed, longest), random.Random(seed).randint(4, LARGEST_SIZE)
    if not checker(program, size):
        return None
    stride = len(program)
    while stride := stride // 2:
        for start in reversed(range(0, len(program), stride)):
            if checker(shorter := program[:start] + program[start + stride :], size):
                program = shorter
    lines = "".join(f"        {line!r},\n" for line in program)
    error = "".join(f"# {line}\n" for line in checker(program, size).splitlines()[:6])
    test = f"def test_program_{seed}():\n    program = [\n{lines}    ]\n"
    return f"{error}{test}    random_programs.check(program, {size})\n"


if __name__ == "__main__":
    first, count, longest = map(int, sys.argv[1:])
    failures = 0
    for seed in range(first, first + count):
        if failure := failure_of(seed, longest):
            failures += 1
            print(failure, flush=True)
    print(f"{failures} of {count} programs failed")
    sys.exit(failures > 0)
