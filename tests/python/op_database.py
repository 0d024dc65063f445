"""Runs PyTorch's own database of ops on the device, against eager PyTorch on the CPU.

Each entry is reported as compiled, fallback, unsupported or wrong, by the worst of its samples.
"""

import argparse
import collections
import json
import random
import sys
import warnings
from unittest import mock

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

import tarry

VERDICTS = ["compiled", "fallback", "unsupported", "wrong"]
# Relative and absolute. Those of float32 are PyTorch Inductor's, and the rest torch.testing's.
TOLERANCES = {
    torch.float64: (1e-7, 1e-7),
    torch.float32: (1.3e-5, 1.5e-5),
    torch.bfloat16: (1.6e-2, 1e-5),
    torch.float16: (1e-3, 1e-5),
    torch.complex64: (1.3e-5, 1.5e-5),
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


def name_of(entry):
    return ".".join(filter(None, [entry.name, entry.variant_test_name]))


def moved(value, device, widen):
    """A copy with the same strides and offset, in a storage of its own."""
    if isinstance(value, torch.Tensor):
        if value.layout != torch.strided:
            return value.detach().to(device).requires_grad_(value.requires_grad)
        count = value.untyped_storage().nbytes() // value.element_size()
        whole = value.detach().as_strided([count], [1], 0).to(device, copy=True)
        whole = whole.double() if widen and whole.is_floating_point() else whole
        copy = whole.as_strided(value.shape, value.stride(), value.storage_offset())
        return copy.requires_grad_(value.requires_grad)
    if isinstance(value, torch.dtype) and widen and value.is_floating_point:
        return torch.float64
    return device if isinstance(value, (str, torch.device)) and str(value) == "cpu" else value


def tensors_of(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def run(entry, sample, device, widen=False):
    """The results, the inputs as they are afterwards, and the gradients, all on the CPU."""
    first, args, kwargs = tree_map(
        lambda value: moved(value, device, widen), (sample.input, sample.args, sample.kwargs)
    )
    if entry.name == "tensor_split":  # Its indices stay on the CPU for every device.
        args = sample.args
    # The database would seed a random op and put the state back, which hides that it is random.
    with mock.patch("torch.manual_seed"), mock.patch("torch.set_rng_state"):
        result = entry(first, *args, **kwargs)
    inputs = tensors_of((first, args, kwargs))
    leaves = [x for x in inputs if x.requires_grad and x.is_leaf]
    outputs = [y for y in tensors_of(sample.output_process_fn_grad(result)) if y.requires_grad]
    gradients = []
    if leaves and outputs:
        draw = torch.Generator().manual_seed(1)
        cotangents = [torch.randn(y.shape, generator=draw).bfloat16().to(y) for y in outputs]
        gradients = torch.autograd.grad(outputs, leaves, cotangents, materialize_grads=True)
    everything = tree_leaves((result, inputs, gradients))
    return [x.detach().cpu() if isinstance(x, torch.Tensor) else x for x in everything], bool(
        gradients
    )


def difference(ours, eager, check_values, exact):
    """What is wrong, or None. `exact` gives the result in float64, or None."""
    if not isinstance(eager, torch.Tensor):
        return None if ours == eager or str(ours) == str(eager) else f"{ours} is not {eager}"
    if (ours.shape, ours.dtype) != (eager.shape, eager.dtype):
        return f"{ours.dtype}{list(ours.shape)} is not {eager.dtype}{list(eager.shape)}"
    if not check_values:
        return None
    rtol, atol = TOLERANCES.get(eager.dtype, (0, 0))
    try:
        torch.testing.assert_close(ours, eager, rtol=rtol, atol=atol, equal_nan=True)
    except AssertionError as error:
        # Ours may be up to three times as far from the float64 result as eager's own is.
        truth = exact() if eager.is_floating_point() else None
        if truth is None or truth.shape != eager.shape:
            return " ".join(str(error).split())
        slack = 3 * (eager - truth).abs().nan_to_num(0, 0, 0).max().item()
        if not torch.isclose(
            ours.double(), truth.double(), rtol, atol + slack, equal_nan=True
        ).all():
            return " ".join(str(error).split())
    return None


def check_sample(entry, sample):
    """The verdict, its reason and whether there were gradients. None if eager refuses it."""
    random_state = torch.get_rng_state()
    try:
        eager, has_gradients = run(entry, sample, "cpu")
    except Exception:
        return None
    # Random numbers differ between devices, so those results are compared by shape and dtype.
    repeats = not entry.has_nondeterministic_output and random_state.equal(torch.get_rng_state())
    tarry.metrics.clear_all()
    try:
        ours, _ = run(entry, sample, "tarry")
    except Exception as error:
        verdict = "unsupported" if isinstance(error, NotImplementedError) else "wrong"
        return verdict, f"{type(error).__name__}: {str(error).splitlines()[0]}", False
    if len(ours) != len(eager):
        return "wrong", f"{len(ours)} results, not {len(eager)}", False

    def exact(i):
        try:
            return run(entry, sample, "cpu", widen=True)[0][i]
        except Exception:
            return None

    if entry.name in KEEP_WIDE_STATISTICS:
        ours[1:3] = [x.to(like.dtype) for x, like in zip(ours[1:3], eager[1:3], strict=True)]
    has_ties = entry.name in PICK_AMONG_TIES and len(sample.input.unique()) < sample.input.numel()
    for i, (a, b) in enumerate(zip(ours, eager, strict=True)):
        if fault := difference(a, b, repeats and (i == 0 or not has_ties), lambda i=i: exact(i)):
            return "wrong", f"value {i}: {fault} for {sample.summary()}", False
    if fallbacks := tarry.metrics.executed_fallback_ops():
        return "fallback", " ".join(fallbacks), has_gradients
    return "compiled", "", has_gradients


def check_entry(entry, dtype, limit=None, seed=0):
    differentiable = entry.supports_autograd and dtype in entry.supported_backward_dtypes("cpu")
    torch.manual_seed(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        samples = list(entry.sample_inputs("cpu", dtype, requires_grad=differentiable))
        if limit is not None and len(samples) > limit:
            samples = random.Random(seed).sample(samples, limit)
        found = [each for sample in samples if (each := check_sample(entry, sample))]
    counts = {"samples": len(found), "refused by eager": len(samples) - len(found)}
    found = found or [("unsupported", "eager PyTorch runs none of its samples on the CPU", False)]
    verdict, reason, _ = max(found, key=lambda each: VERDICTS.index(each[0]))
    gradients = any(each[2] for each in found)
    return {
        "name": name_of(entry),
        "verdict": verdict,
        "reason": reason,
        "gradients": gradients,
    } | counts


def entries_for(dtype):
    return [entry for entry in op_db if dtype in entry.supported_dtypes("cpu")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="by default, every entry")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--samples", type=int, help="at most so many of each entry's")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--share", type=int, nargs=2, default=[0, 1], metavar=("I", "OF"))
    options = parser.parse_args()
    dtype = getattr(torch, options.dtype)
    entries = [e for e in entries_for(dtype) if not options.names or name_of(e) in options.names]
    totals = collections.Counter()
    for entry in entries[options.share[0] :: options.share[1]]:
        report = check_entry(entry, dtype, options.samples, options.seed)
        print(json.dumps(report), flush=True)
        totals[report["verdict"]] += 1
        totals.update({key: report[key] for key in ["samples", "refused by eager"]})
        totals["compiled with gradients"] += report["verdict"] == "compiled" and report["gradients"]
    print(json.dumps(totals))
    return 1 if totals["wrong"] else 0


if __name__ == "__main__":
    sys.exit(main())
