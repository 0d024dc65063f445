"""Checks that the device refuses what eager PyTorch refuses on the CPU, with an error of its type.

The calls come from PyTorch's own databases: the error inputs of its ops, modules and optimizers,
and samples of its ops in several dtypes, as they are and with one seeded mistake each. They run in
a child process, so that a call which kills it is reported like any other fault.
"""

import argparse
import collections
import contextlib
import faulthandler
import functools
import itertools
import json
import multiprocessing
import random
import sys
import warnings

import torch
from mistakes import UNUSUAL, Call, mistakes_in
from torch.testing._internal import common_methods_invocations as database
from torch.testing._internal.common_modules import module_db
from torch.testing._internal.common_optimizers import optim_db
from torch.utils._pytree import tree_leaves, tree_map

import tarry  # noqa: F401

OPS = [
    *database.op_db,
    *database.foreach_unary_op_db,
    *database.foreach_binary_op_db,
    *database.foreach_pointwise_op_db,
    *database.foreach_reduce_op_db,
    *database.foreach_other_op_db,
]
DTYPES = [torch.float32, torch.float16, torch.int64, torch.uint8, torch.bool]
# An entry's samples are drawn from so many of its first.
FIRST_SAMPLES = 24
SECONDS_FOR_A_CALL = 60
# Some kernels check too little, and give garbage for such a mistake. The device may refuse it.
MAY_BE_NONSENSE = {"dtype", "expanded out", "float8", "rank", "size", "uint32"}
# The CPU takes any integer for a mode of these.
UNCHECKED_MODES = {"grid_sampler_2d", "grid_sampler_3d"}
# For these the CPU has a kernel of its own, which lacks dtypes that other devices take.
NARROWER_ON_THE_CPU = {"histc", "ldexp", "nn.functional.max_pool1d"}


def name_of(entry):
    return ".".join(filter(None, [entry.name, entry.variant_test_name]))


def moved(tree, device):
    """Copies whose strides and overlaps are the same."""
    storages = {}

    def move(x):
        if isinstance(x, (str, torch.device)) and str(x) == "cpu":
            return device
        if not isinstance(x, torch.Tensor) or x.device.type != "cpu":
            return x
        if x.layout != torch.strided or x.is_conj():
            return x.detach().to(device, copy=True)
        key = x.untyped_storage()._cdata, x.dtype
        if key not in storages:
            count = x.untyped_storage().nbytes() // x.element_size()
            storages[key] = x.detach().as_strided([count], [1], 0).to(device, copy=True)
        return storages[key].as_strided(x.shape, x.stride(), x.storage_offset())

    return tree_map(move, tree)


def attempt(call, device):
    args, kwargs = moved((call.args, call.kwargs), device)
    return call.function(*args, **kwargs)


def call_of(entry, sample):
    if entry.name == "tensor_split":  # Its indices stay on the CPU for every device.
        return Call(lambda x: entry.op(x, *sample.args), (sample.input,), {})
    return Call(entry.op, (sample.input, *sample.args), sample.kwargs)


def op_cases(entry, samples, seed):
    """Each is a kind of case, and a call."""
    dice = random.Random(f"{seed} {name_of(entry)}")
    torch.manual_seed(seed)
    for error in entry.error_inputs("cpu") if entry.error_inputs_func else []:
        yield "error input", call_of(entry, error.sample_input)
    for dtype in DTYPES:
        is_taken = dtype in entry.supported_dtypes("cpu")
        if not is_taken and (dtype == torch.float16 or dtype in entry.supported_dtypes("cuda")):
            continue
        try:
            found = list(itertools.islice(entry.sample_inputs("cpu", dtype), FIRST_SAMPLES))
        except Exception:  # Some entries cannot make samples in a dtype that they do not take.
            continue
        for sample in dice.sample(found, min(samples, len(found))):
            call = call_of(entry, sample)
            yield "sample", call
            if is_taken:
                yield from mistakes_in(call, entry, dice)


def module_cases(entry, samples, seed):
    def build_and_run(*args, given, **kwargs):
        *_, device = (x.device for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor))
        return entry.module_cls(*given[0], **given[1]).to(device)(*args, **kwargs)

    options = {"device": "cpu", "dtype": torch.float32, "requires_grad": False, "training": True}
    for error in entry.module_error_inputs_func(entry, **options):
        built, forward = (
            error.module_error_input.constructor_input,
            error.module_error_input.forward_input,
        )
        if forward is not None and forward.args:
            kwargs = forward.kwargs | {"given": (built.args, built.kwargs)}
            yield "error input", Call(build_and_run, forward.args, kwargs)


def optimizer_cases(entry, samples, seed):
    def step(index, device):
        error = entry.optim_error_inputs_func("cpu", torch.float32)[index].optimizer_error_input
        for parameter in tree_leaves(error.params):
            if isinstance(parameter, torch.Tensor):
                parameter.data = parameter.data.to(device)
        entry.optim_cls(error.params, **error.kwargs).step()

    for index, _ in enumerate(entry.optim_error_inputs_func("cpu", torch.float32)):
        yield "error input", Call(step, (index, "cpu"), {})


def all_entries():
    """By name, a function that gives the entry's cases."""
    entries = {name_of(each): functools.partial(op_cases, each) for each in OPS}
    for each in module_db:
        if each.module_error_inputs_func:
            entries[each.name] = functools.partial(module_cases, each)
    for each in optim_db:
        if not each.only_supports_sparse_grads:
            entries[f"optim.{each.name}"] = functools.partial(optimizer_cases, each)
    return entries


def error_of(action):
    try:
        action()
    except Exception as error:
        return error
    return None


def words_of(error):
    return f"{type(error).__name__}: {' '.join(str(error).split())[:160]}"


def is_merely_lacking(name, kind, call, eager):
    """The CPU has no kernel for the call, though it is no mistake."""
    dtypes = {x.dtype for x in tree_leaves(call) if isinstance(x, torch.Tensor)}
    is_rare = kind in UNUSUAL or dtypes & {torch.float16, torch.bfloat16}
    return isinstance(eager, NotImplementedError) and (is_rare or name in NARROWER_ON_THE_CPU)


def fault_in(name, kind, call, eager):
    """What is wrong with the device's answer, or None. `eager` is the CPU's error, or None."""

    def run():
        results = [x for x in tree_leaves(attempt(call, "tarry")) if isinstance(x, torch.Tensor)]
        # A fault in the data may show only when the result is read.
        for result in results if eager is not None else []:
            result.cpu()

    ours = error_of(run)
    if eager is None:
        is_nonsense = kind in MAY_BE_NONSENSE or (kind == "integer" and name in UNCHECKED_MODES)
        is_fine = ours is None or isinstance(ours, NotImplementedError) or is_nonsense
        return None if is_fine else f"refused with {words_of(ours)}"
    if ours is None:
        is_fine = is_merely_lacking(name, kind, call, eager)
        return None if is_fine else f"taken, and not {words_of(eager)}"
    is_fine = isinstance(ours, type(eager)) or kind in UNUSUAL
    return None if is_fine else f"{words_of(ours)}, and not {words_of(eager)}"


def outline_of(call):
    """Without the tensors' values, which take longer to print than the call does to run."""

    def outline(x):
        is_plain = isinstance(x, torch.Tensor) and not x.is_nested
        return f"{x.dtype}{list(x.shape)}" if is_plain else x

    return str(tree_map(outline, (call.args, call.kwargs)))


def work(entries, options, start, pipe):
    """Announces each step to the parent before taking it, from the case `start` on."""
    warnings.simplefilter("ignore")
    for number, (name, cases) in itertools.islice(enumerate(entries.items()), start[0], None):
        for index, (kind, call) in enumerate(cases(options.samples, options.seed)):
            if (number, index) < start:
                continue
            faulthandler.dump_traceback_later(SECONDS_FOR_A_CALL, exit=True)
            pipe.send(("eager", (number, index + 1)))
            eager = error_of(functools.partial(attempt, call, "cpu"))
            pipe.send(("device", {"name": name, "kind": kind, "call": outline_of(call)}))
            pipe.send(("done", (eager is not None, fault_in(name, kind, call, eager))))


def messages_from(pipe):
    with contextlib.suppress(EOFError):
        while True:
            yield pipe.recv()


def reports(entries, options):
    """One for each call. A new child carries on after a call that kills one."""
    start = (0, 0)
    while True:
        receiver, sender = multiprocessing.Pipe(duplex=False)
        context = multiprocessing.get_context("fork")
        child = context.Process(target=work, args=(entries, options, start, sender))
        child.start()
        sender.close()
        step = None
        for step, content in messages_from(receiver):
            if step == "eager":
                start = content
            elif step == "device":
                report = content
            else:
                yield report | {"refused by eager": content[0], "fault": content[1]}
        child.join()
        if child.exitcode == 0:
            return
        if step == "device":
            yield report | {"fault": f"ended the process with status {child.exitcode}"}
        elif step == "eager":
            yield {"kind": "skipped, since it kills eager PyTorch", "fault": None}
        else:
            raise RuntimeError(f"the child ended between two calls, with status {child.exitcode}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="by default, every entry")
    parser.add_argument("--samples", type=int, default=2, help="of each entry in each dtype")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--share", type=int, nargs=2, default=[0, 1], metavar=("I", "OF"))
    options = parser.parse_args()
    entries = all_entries()
    names = (options.names or list(entries))[options.share[0] :: options.share[1]]
    totals = collections.Counter(faults=0)
    for report in reports({name: entries[name] for name in names}, options):
        totals[report["kind"]] += 1
        totals["refused by eager"] += report.get("refused by eager", False)
        if report["fault"]:
            totals["faults"] += 1
            print(json.dumps(report), flush=True)
    print(json.dumps(totals))
    return 1 if totals["faults"] else 0


if __name__ == "__main__":
    sys.exit(main())
