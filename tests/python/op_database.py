"""Runs PyTorch's own database of ops on the device, against eager PyTorch on the CPU.

Each sample runs in each layout, and the shapes, dtypes and strides of its results and gradients are
compared. That needs no compiling. Values are compared for every sample as it is given, and for one
sample of each entry in each other layout.

Each entry is reported as compiled, fallback, unsupported or wrong, by the worst of its samples.

The layouts of operands and of output gradients:

    given           as the database makes them
    spaced          every second element of a storage
    channels_last   dense with axis 1 innermost, or transposed if they are matrices
    mixed           each in a random order of axes, with or without gaps
"""

import argparse
import collections
import contextlib
import dataclasses
import functools
import json
import random
import sys
import warnings

import operand_layouts
import torch
from operand_layouts import LAYOUTS, strides_of
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

import tarry

DTYPES = ["float32", "float64", "bfloat16", "float16", "complex64", "int64", "bool"]
SAMPLES_IN_A_GRAPH = 16
VERDICTS = ["compiled", "fallback", "unsupported", "wrong"]
# Relative and absolute. Those of float32 are PyTorch Inductor's, and the rest torch.testing's.
TOLERANCES = {
    torch.float64: (1e-7, 1e-7),
    torch.float32: (1.3e-5, 1.5e-5),
    torch.bfloat16: (1.6e-2, 1e-5),
    torch.float16: (1e-3, 1e-5),
    torch.complex64: (1.3e-5, 1.5e-5),
    torch.complex128: (1e-7, 1e-7),
}
# Among equal elements these may pick any, so there only their first result is compared.
PICK_AMONG_TIES = {"kthvalue", "median", "mode", "msort", "nanmedian", "sort", "topk"}
# In 16 bits these give their statistics in float32, as they do on CUDA and not on the CPU.
KEEP_WIDE_STATISTICS = {
    "_batch_norm_with_update",
    "_native_batch_norm_legit",
    "native_batch_norm",
    "native_group_norm",
    "native_layer_norm",
}
# PyTorch's formula for this gradient cancels most of 16 bits, so that one rounding decides it.
GRADIENT_CANCELS = {"special.i1e"}
# Another library's vectors may differ from eager's by a sign. The value is the place of the result
# that has only one right value.
UP_TO_SIGNS = {"linalg.eigh": 0, "linalg.svd": 1, "svd": 1}
# Eager's kernel takes rows to be dense without checking, and reads and writes past any others.
ONLY_AS_GIVEN = {"torch.ops.aten._scaled_dot_product_flash_attention_for_cpu"}


def name_of(entry):
    return ".".join(filter(None, [entry.name, entry.variant_test_name]))


def widest(dtype):
    is_inexact = dtype.is_floating_point or dtype.is_complex
    return torch.promote_types(dtype, torch.float64) if is_inexact else dtype


def moved(value, device, widen):
    """A copy with the same strides and offset, in a storage of its own."""
    if isinstance(value, torch.Tensor):
        if value.layout != torch.strided:
            return value.detach().to(device).requires_grad_(value.requires_grad)
        count = value.untyped_storage().nbytes() // value.element_size()
        whole = value.detach().as_strided([count], [1], 0).to(device, copy=True)
        whole = whole.to(widest(whole.dtype)) if widen else whole
        copy = whole.as_strided(value.shape, value.stride(), value.storage_offset())
        return copy.requires_grad_(value.requires_grad)
    if isinstance(value, torch.dtype) and widen:
        return widest(value)
    return device if isinstance(value, (str, torch.device)) and str(value) == "cpu" else value


def tensors_of(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


@contextlib.contextmanager
def unseeded():
    """The database would seed a random op and put the state back, which hides that it is random."""
    saved = torch.manual_seed, torch.set_rng_state
    torch.manual_seed = torch.set_rng_state = lambda _: None
    try:
        yield
    finally:
        torch.manual_seed, torch.set_rng_state = saved


@dataclasses.dataclass
class Trial:
    """A sample in one layout."""

    entry: object
    sample: object
    layout: object = operand_layouts.given
    seed: int = 0

    @functools.cached_property
    def arguments(self):
        dice = random.Random(self.seed)

        def lay_out(x):
            if not isinstance(x, torch.Tensor) or x.layout != torch.strided:
                return x
            return self.layout(x.detach(), dice).requires_grad_(x.requires_grad)

        return tree_map(lay_out, (self.sample.input, self.sample.args, self.sample.kwargs))

    def arguments_on(self, device, widen=False):
        first, args, kwargs = tree_map(lambda value: moved(value, device, widen), self.arguments)
        # Left to itself, the chunked linear_cross_entropy picks a precision by the device's name.
        if getattr(kwargs.get("options"), "acc_policy", None) == "auto" and first.itemsize == 2:
            kwargs["options"] = dataclasses.replace(
                kwargs["options"], acc_policy="accurate", acc_dtype=torch.float32
            )
        # Otherwise eager may put equal elements in any order.
        if self.entry.name == "argsort" and not args:
            kwargs["stable"] = True
        # The indices of tensor_split stay on the CPU for every device.
        return first, self.sample.args if self.entry.name == "tensor_split" else args, kwargs

    def cotangents(self, outputs):
        draw, dice = torch.Generator().manual_seed(1), random.Random(self.seed + 1)
        is_expanded = self.layout is operand_layouts.mixed and dice.random() < 0.25
        layout = operand_layouts.expanded if is_expanded else self.layout
        values = [torch.randn(y.shape, generator=draw).bfloat16().to(y.dtype) for y in outputs]
        # A real gradient would hide a missing conjugate.
        values = [x * (1 + 0.5j) if x.is_complex() else x for x in values]
        return [moved(layout(x, dice), outputs[0].device, widen=False) for x in values]

    def run(self, device, widen=False):
        """The results, the inputs as they are afterwards and the gradients, by name."""
        first, args, kwargs = arguments = self.arguments_on(device, widen)
        with unseeded():
            result = self.entry(first, *args, **kwargs)
        inputs = tensors_of(arguments)
        leaves = [x for x in inputs if x.requires_grad and x.is_leaf]
        outputs = tensors_of(self.sample.output_process_fn_grad(result))
        outputs = [y for y in outputs if y.requires_grad]
        gradients = []
        if leaves and outputs:
            cotangents = self.cotangents(outputs)
            gradients = torch.autograd.grad(outputs, leaves, cotangents, materialize_grads=True)
        return named(result=result, input=inputs, gradient=gradients)

    def run_with_out(self, device, results):
        """The `out=` form, which must resize an empty tensor for each of `results`."""
        first, args, kwargs = self.arguments_on(device)
        outs = [torch.empty(0, dtype=y.dtype, device=device) for y in results]
        with unseeded(), torch.no_grad():
            self.entry(first, *args, **kwargs, out=outs[0] if len(outs) == 1 else tuple(outs))
        return named(out=outs)

    def exact(self, name):
        """Eager's value of that name in float64, or None."""
        try:
            return self.run("cpu", widen=True)[name]
        except Exception:
            return None

    def __str__(self):
        def describe(x):
            return f"{list(x.shape)}/{strides_of(x)}" if isinstance(x, torch.Tensor) else x

        return f"{tree_map(describe, self.arguments)}, {self.layout.__name__}"


def named(**trees):
    return {
        f"{kind} {i}": x.detach() if isinstance(x, torch.Tensor) else x
        for kind, tree in trees.items()
        for i, x in enumerate(tree_leaves(tree))
    }


def difference_of_form(ours, eager):
    """What is wrong that shows with no read, or None."""
    if not isinstance(eager, torch.Tensor):
        return None if ours == eager or str(ours) == str(eager) else f"{ours} is not {eager}"
    if (ours.shape, ours.dtype) != (eager.shape, eager.dtype):
        return f"{ours.dtype}{list(ours.shape)} is not {eager.dtype}{list(eager.shape)}"
    if strides_of(ours) != strides_of(eager):
        return f"strides {ours.stride()} are not {eager.stride()}"
    return None


def difference_of_values(ours, eager, exact):
    """What is wrong, or None. `exact` gives the result in float64, or None."""
    if ours.layout == torch.strided and not ours.is_complex() and ours.equal(eager):
        return None
    rtol, atol = TOLERANCES.get(eager.dtype, (0, 0))
    try:
        torch.testing.assert_close(ours, eager, rtol=rtol, atol=atol, equal_nan=True)
    except AssertionError as error:
        # Ours may be up to three times as far from the float64 result as eager's own is.
        truth = exact() if eager.is_floating_point() or eager.is_complex() else None
        if truth is None or truth.shape != eager.shape:
            return " ".join(str(error).split())
        slack = 3 * (eager - truth).abs().nan_to_num(0, 0, 0).max().item()
        is_near = torch.isclose(
            *(x.to(widest(x.dtype)) for x in (ours, truth)), rtol, atol + slack, equal_nan=True
        )
        # Where 16 bits overflow, both are infinite and the float64 result is not.
        if not (is_near | (ours == eager)).all():
            return " ".join(str(error).split())
    return None


class Comparison:
    """A trial on both devices. It is recorded and its forms are compared before any is read."""

    def __init__(self, trial):
        self.trial = trial
        self.verdict, self.reason = "compiled", ""
        self.has_gradients = False
        # By name, ours and eager's.
        self.unread = {}

    def fail(self, reason):
        self.verdict, self.reason = "wrong", f"{reason} for {self.trial}"

    @contextlib.contextmanager
    def judging_errors(self):
        try:
            yield
        except tarry.FallbackError as error:
            self.verdict, self.reason = "fallback", str(error)
        except NotImplementedError as error:
            self.verdict, self.reason = "unsupported", first_line(error)
        except Exception as error:
            self.fail(first_line(error))

    def record(self, with_values):
        """Returns whether eager takes the trial."""
        entry = self.trial.entry
        random_state = torch.get_rng_state()
        try:
            eager = self.trial.run("cpu")
        except Exception:
            return False
        # Random numbers differ between devices, so only the forms of those results are compared.
        repeats = not entry.has_nondeterministic_output
        repeats &= random_state.equal(torch.get_rng_state())
        tarry.metrics.clear_all()
        # A fallback reads, and so compiles. Its strides are left to the trials that read anyway.
        tarry.set_fallback_allowed(with_values)
        with self.judging_errors():
            ours = self.trial.run("tarry")
            if fallbacks := tarry.metrics.executed_fallback_ops():
                self.verdict, self.reason = "fallback", " ".join(fallbacks)
            if entry.name in KEEP_WIDE_STATISTICS:
                ours |= {key: ours[key].to(eager[key].dtype) for key in ["result 1", "result 2"]}
            self.has_gradients = "gradient 0" in eager
            self.compare_forms(ours, eager)
            if entry.supports_out and self.verdict == "compiled":
                self.compare_outs([y for name, y in eager.items() if name.startswith("result")])
            if with_values and repeats and ours.keys() == eager.keys():
                self.unread = {name: (ours[name], eager[name]) for name in self.settled(eager)}
        tarry.set_fallback_allowed(True)
        return True

    def settled(self, eager):
        """The names of the tensors that have only one right value."""
        x = self.trial.sample.input
        if self.trial.entry.name in PICK_AMONG_TIES and len(x.unique()) < x.numel():
            return ["result 0"]
        if self.trial.entry.name in UP_TO_SIGNS and torch.tarry.get_device_name() != "cpu":
            return [f"result {UP_TO_SIGNS[self.trial.entry.name]}"]
        if self.trial.entry.name in GRADIENT_CANCELS and x.element_size() == 2:
            return ["result 0"]
        return [name for name, value in eager.items() if isinstance(value, torch.Tensor)]

    def compare_forms(self, ours, eager):
        if ours.keys() != eager.keys():
            return self.fail(f"{list(ours)} is not {list(eager)}")
        for name in eager:
            if fault := difference_of_form(ours[name], eager[name]):
                return self.fail(f"{name}: {fault}")
        return None

    def compare_outs(self, results):
        try:
            eager = self.trial.run_with_out("cpu", results)
        except Exception:
            return
        tarry.set_fallback_allowed(False)
        with contextlib.suppress(tarry.FallbackError):
            self.compare_forms(self.trial.run_with_out("tarry", results), eager)

    def read(self):
        unread, self.unread = self.unread, {}
        with self.judging_errors():
            for name, (ours, eager) in unread.items():
                exact = functools.partial(self.trial.exact, name)
                if fault := difference_of_values(ours.cpu(), eager, exact):
                    self.fail(f"{name}: {fault}")
                    break


def first_line(error):
    return f"{type(error).__name__}: " + str(error).partition("\n")[0]


def compare_all(trials, with_values):
    """The comparisons that eager takes. Many share a graph, since each graph has a fixed cost."""
    taken = []
    for start in range(0, len(trials), SAMPLES_IN_A_GRAPH):
        batch = map(Comparison, trials[start : start + SAMPLES_IN_A_GRAPH])
        batch = [each for each in batch if each.record(with_values)]
        for each in batch:
            each.read()
        taken += batch
    return taken


def check_entry(entry, dtype, limit=None, seed=0, layouts=tuple(LAYOUTS), values=1):
    """`values` is how many samples have their values compared in each layout but the given one.

    If it is None, no values are compared at all.
    """
    differentiable = entry.supports_autograd and dtype in entry.supported_backward_dtypes("cpu")
    torch.manual_seed(seed)
    dice = random.Random(f"{name_of(entry)} {dtype} {seed}")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        samples = list(entry.sample_inputs("cpu", dtype, requires_grad=differentiable))
        read, unread = [], []
        samples = dice.sample(samples, len(samples))[:limit]
        for name in ["given"] if entry.name in ONLY_AS_GIVEN else layouts:
            trials = [Trial(entry, each, LAYOUTS[name], dice.getrandbits(32)) for each in samples]
            # A layout makes little difference to a tensor of under two axes.
            dice.shuffle(trials)
            trials.sort(key=lambda each: all(x.dim() < 2 for x in tensors_of(each.sample.input)))
            count = 0 if values is None else len(trials) if name == "given" else values
            read += trials[:count]
            unread += trials[count:]
        found = compare_all(read, with_values=True) + compare_all(unread, with_values=False)
    worst = max(found, key=lambda each: VERDICTS.index(each.verdict), default=None)
    return {
        "name": name_of(entry),
        "dtype": str(dtype).removeprefix("torch."),
        "verdict": worst.verdict if worst else "unsupported",
        "reason": worst.reason if worst else "eager PyTorch runs none of its samples on the CPU",
        "gradients": any(each.has_gradients for each in found),
        "trials": len(found),
        "refused by eager": len(read) + len(unread) - len(found),
    }


def entries_for(dtype):
    return [entry for entry in op_db if dtype in entry.supported_dtypes("cpu")]


def parse_options():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("names", nargs="*", help="by default, every entry")
    add("--dtype", nargs="+", default=DTYPES, help="by default, " + " ".join(DTYPES))
    add("--layout", nargs="+", default=list(LAYOUTS), choices=LAYOUTS)
    add("--samples", type=int, help="at most so many of each entry's")
    add("--values", type=int, default=1, help="compare so many samples' in each other layout")
    add("--no-values", dest="values", action="store_const", const=None, help="compare only forms")
    add("--seed", type=int, default=0)
    add("--share", type=int, nargs=2, default=[0, 1], metavar=("I", "OF"), help="of the entries")
    return parser.parse_args()


def main():
    options = parse_options()
    settings = options.samples, options.seed, options.layout, options.values
    is_wrong = False
    for name in options.dtype:
        dtype = getattr(torch, name)
        wanted = [e for e in entries_for(dtype) if not options.names or name_of(e) in options.names]
        totals = collections.Counter()
        for entry in wanted[options.share[0] :: options.share[1]]:
            report = check_entry(entry, dtype, *settings)
            print(json.dumps(report), flush=True)
            totals[report["verdict"]] += 1
            totals.update({key: report[key] for key in ["trials", "refused by eager"]})
            is_compiled = report["verdict"] == "compiled"
            totals["compiled with gradients"] += is_compiled and report["gradients"]
        print(json.dumps({"dtype": name} | totals), flush=True)
        is_wrong |= totals["wrong"] > 0
    return int(is_wrong)


if __name__ == "__main__":
    sys.exit(main())
