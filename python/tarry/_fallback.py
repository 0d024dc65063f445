"""Serves a call that has no lowering: by a decomposition, or else on the CPU."""

import threading
import warnings
from collections import Counter
from typing import Any

import torch
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves, tree_map

from tarry import _bridge, _decompositions, _eager_checks
from tarry._decompositions.table import DeclinedError
from tarry._devices_named import is_on_device
from tarry._untraced import untraced

Args = tuple[Any, ...]
Kwargs = dict[str, Any]

# PyTorch's kernels of these serve every device, and yet read their operands at their addresses.
_READING_ADDRESSES = [
    "_grid_sampler_2d_cpu_fallback",
    "_grid_sampler_2d_cpu_fallback_backward",
    "_rowwise_prune",
    "_saturate_weight_to_fp16",
    "_sobol_engine_draw",
    "_sobol_engine_ff_",
    "_sobol_engine_initialize_state_",
    "_sobol_engine_scramble_",
    "choose_qparams_optimized",
    "fbgemm_linear_fp16_weight",
    "fbgemm_linear_fp16_weight_fp32_activation",
    "fbgemm_linear_int8_weight",
    "fbgemm_linear_int8_weight_fp32_activation",
    "fbgemm_linear_quantize_weight",
    "fbgemm_pack_gemm_matrix_fp16",
    "fbgemm_pack_quantized_matrix",
    "fbgemm_pack_quantized_matrix.KN",
]


class FallbackWarning(UserWarning):
    """An op ran on the CPU, which cut the recording and waited for it."""


class FallbackError(NotImplementedError):
    """An op would have run on the CPU, and that is not allowed."""


class _Thread(threading.local):
    def __init__(self) -> None:
        # An op that is called again from within its own decomposition goes to the CPU.
        self.decomposing: set[tuple[OpOverload, bool]] = set()


counts: Counter[str] = Counter()
_warned: set[str] = set()
_allowed = True
_thread = _Thread()


def set_fallback_allowed(allowed: bool) -> None:
    """Whether an op that Tarry cannot compile runs on the CPU, as at the start, or raises."""
    global _allowed
    _allowed = allowed


def _unaliased(op: OpOverload, result: Any, inputs: list[torch.Tensor]) -> Any:
    """A decomposition may give an input or an expanded view, where a new tensor is promised."""
    if any(returned.alias_info for returned in op._schema.returns):
        return result
    seen = list(inputs)

    def own(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        shares = any(torch._C._is_alias_of(value, other) for other in seen)
        seen.append(value)
        return value.clone() if shares or 0 in value.stride() else value

    return own(result) if isinstance(result, torch.Tensor) else tree_map(own, result)


def _reach(x: torch.Tensor) -> int:
    """How many elements of its storage lie from its first element to its last."""
    steps = ((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
    return 1 + sum(steps) if x.numel() else 0


def _moved(x: torch.Tensor, device: str) -> torch.Tensor:
    """With the same strides, even where they leave gaps or repeat, which `to` would not keep."""
    if x.layout != torch.strided or x.is_nested or x.is_contiguous():
        return x.to(device)
    return x.as_strided([_reach(x)], [1]).to(device).as_strided(x.shape, x.stride())


def _to_cpu(value: Any) -> Any:
    if isinstance(value, torch.device) and value.type == "tarry":
        return torch.device("cpu")
    if isinstance(value, torch.Generator) and value.device.type == "tarry":
        seed = torch.randint(2**62, (), generator=value, device="tarry")
        return torch.Generator().manual_seed(int(seed))
    return _moved(value, "cpu") if is_on_device(value) else value


def _note(name: str) -> None:
    if not _allowed:
        raise FallbackError(f"tarry cannot compile {name}, and set_fallback_allowed(False) is set")
    counts[name] += 1
    if name not in _warned:
        _warned.add(name)
        warnings.warn(f"tarry runs {name} on the CPU", FallbackWarning, stacklevel=5)


def _run_on_cpu(op: OpOverload, args: Args, kwargs: Kwargs) -> Any:
    schema = op._schema
    if any(each.alias_info and not each.alias_info.is_write for each in schema.returns):
        raise NotImplementedError(
            f"tarry has no {schema.name}, and a view cannot come from the CPU"
        )
    given = _eager_checks.named(op, args, kwargs)
    copies = tree_map(_to_cpu, given)
    # It runs first, so that a mistake of the caller's gets PyTorch's own error and no warning.
    result = op(*list(copies.values())[: len(args)], **{name: copies[name] for name in kwargs})
    _note(schema.name)

    written = {}
    for argument in schema.arguments:
        is_statistic = argument.name in ("running_mean", "running_var")
        if not (is_statistic or (argument.alias_info and argument.alias_info.is_write)):
            continue
        originals, changed = (tree_leaves(each.get(argument.name)) for each in (given, copies))
        for original, copy in zip(originals, changed, strict=True):
            if is_on_device(original):
                if original.shape != copy.shape:
                    original.resize_(_reach(copy)).as_strided_(copy.shape, copy.stride())
                written[id(copy)] = original.copy_(copy)

    def back(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        if value.layout != torch.strided or value.is_quantized:
            raise NotImplementedError(f"{schema.name}: tarry has only dense, unquantized tensors")
        return written[id(value)] if id(value) in written else _moved(value, "tarry")

    return tree_map(back, result)


def _check_devices(op: OpOverload, args: Args) -> None:
    """Some ops take lengths or indices from the host, but none takes a second float operand."""
    for value in args:
        is_foreign = isinstance(value, torch.Tensor) and not is_on_device(value) and value.dim() > 0
        if is_foreign and (value.is_floating_point() or value.is_complex()):
            raise RuntimeError(
                f"{op._schema.name}: Expected all tensors to be on the same device, but found at "
                f"least two devices, tarry:{torch.tarry.current_device()} and {value.device}!"
            )


def _is_complex(value: object) -> bool:
    dtype = value.dtype if isinstance(value, torch.Tensor) else value
    return isinstance(value, complex) or (isinstance(dtype, torch.dtype) and dtype.is_complex)


def _operator(name: str, overload: str) -> OpOverload:
    space, _, base = name.partition("::")
    op: OpOverload = getattr(getattr(getattr(torch.ops, space), base), overload or "default")
    return op


@untraced
def check_on_cpu(name: str, overload: str, args: Args, kwargs: Kwargs) -> None:
    """Raises PyTorch's own error if its CPU kernel refuses a call. It works on copies."""
    op = _operator(name, overload)
    _eager_checks.check_call(op, _eager_checks.named(op, args, kwargs))


@untraced
def serve(name: str, overload: str, args: Args, kwargs: Kwargs) -> tuple[Any, bool]:
    """The result, and whether the bridge is to correct its strides."""
    # Autocast has had its say about this op, and must not round the ops that it is made of.
    with torch._C._DisableAutocast():
        return _serve(name, overload, args, kwargs)


def _serve(name: str, overload: str, args: Args, kwargs: Kwargs) -> tuple[Any, bool]:
    op = _operator(name, overload)
    leaves = [leaf for each in (*args, *kwargs.values()) for leaf in _eager_checks.entries(each)]
    inputs = [value for value in leaves if is_on_device(value)]
    _check_devices(op, args)
    kind = op, any(map(_is_complex, leaves))
    decomposition = _decompositions.find(*kind)
    if decomposition and kind not in _thread.decomposing:
        if not _thread.decomposing:
            _eager_checks.check_before_decomposing(op, _eager_checks.named(op, args, kwargs))
        _thread.decomposing.add(kind)
        try:
            result = decomposition(*args, **kwargs)
        except (DeclinedError, NotImplementedError):
            result = NotImplemented
        except torch.OutOfMemoryError:
            raise
        except _eager_checks.ARGUMENT_ERRORS:
            # The call fails in any case. If it is a mistake, users expect PyTorch's own error.
            check_on_cpu(name, overload, args, kwargs)
            raise
        finally:
            _thread.decomposing.remove(kind)
        if result is not NotImplemented:
            return _unaliased(op, result, inputs), not _decompositions.lays_out(op)
    return _run_on_cpu(op, args, kwargs), False


def register() -> None:
    _bridge.register(serve, check_on_cpu)
    _bridge.leave_to_python(_READING_ADDRESSES)
