"""Makes "cuda" mean this device, in the whole process. Only `tarry run` does that.

A `torch.device("cuda")` stays what it is, so that a script's tests of it come out as on a GPU. It
is translated where it is used. A torch function mode could do so too, but would slow every op.
"""

import contextlib
import functools
import multiprocessing.spawn
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import torch
import torch.distributed as dist
from torch.utils import _device as default_devices
from torch.utils._pytree import tree_map_only

from tarry import _bridge, _device, _devices_named
from tarry._devices_named import translated
from tarry._patching import wraps

# These are not operators, and take a device too.
_MAKERS = ("as_tensor", "asarray", "tensor")
_BEFORE_PYTORCHS_AND_OURS = 13


def _translate_device_of(owner: Any, name: str, positional: bool = False) -> None:
    function = getattr(owner, name)

    @functools.wraps(function)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        if "device" in kwargs:
            kwargs["device"] = translated(kwargs["device"])
        return function(*(map(translated, args) if positional else args), **kwargs)

    if isinstance(owner, ModuleType):
        # Pickle finds a function by these.
        wrapped.__module__, wrapped.__qualname__ = owner.__name__, name
    setattr(owner, name, wrapped)


def _translate_arguments() -> None:
    # PyTorch knows its factories by identity, and works that out once.
    default_devices._device_constructors()
    operators = {
        schema.name.removeprefix("aten::")
        for schema in torch._C._jit_get_all_schemas()
        if any(each.name == "device" and each.kwarg_only for each in schema.arguments)
    }
    for owner, prefix in ((torch, ""), (torch.fft, "fft_"), (torch.Tensor, "")):
        for name in sorted({*operators, *_MAKERS, "new_tensor"} - {"Generator", "to"}):
            short = name.removeprefix(prefix)
            if name.startswith(prefix) and short[0] != "_" and short in dir(owner):
                _translate_device_of(owner, short)
    for owner, name in (
        (torch, "get_device_module"),
        (torch.accelerator, "synchronize"),
        (torch.Tensor, "to"),
        (torch.UntypedStorage, "to"),
        (default_devices.DeviceContext, "__init__"),
        (torch.amp.GradScaler, "__init__"),
    ):
        _translate_device_of(owner, name, positional=True)

    def cuda(x: Any, device: Any = None, non_blocking: bool = False, **options: Any) -> Any:
        device = "tarry" if device is None else translated(device)
        return x.to(device=torch.device(device), non_blocking=non_blocking, **options)

    torch.Tensor.cuda = torch.UntypedStorage.cuda = torch.TypedStorage.cuda = cuda


def _translate_generators() -> None:
    stock = torch.Generator

    class Maker(type(stock)):  # type: ignore[misc]
        def __call__(cls, device: Any = "cpu") -> Any:
            return stock(translated(device))

        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, stock)

    torch.Generator = Maker("Generator", (stock,), {"__module__": "torch"})


def _translate_autocast() -> None:
    @wraps(torch.autocast, "__init__")
    def init(original: Any, context: Any, device_type: str, *args: Any, **kwargs: Any) -> None:
        original(context, translated(device_type), *args, **kwargs)

    def of_device_type(original: Any, *args: Any, device_type: str, **kwargs: Any) -> Any:
        return original(*args, device_type=translated(device_type), **kwargs)

    for name in ("custom_fwd", "custom_bwd"):
        wraps(torch.amp, name)(of_device_type)

    def of_cuda_by_default(count: int, original: Any, *args: Any) -> Any:
        return original(*map(translated, args)) if len(args) == count else original("tarry", *args)

    wraps(torch, "is_autocast_enabled")(functools.partial(of_cuda_by_default, 1))
    wraps(torch, "set_autocast_enabled")(functools.partial(of_cuda_by_default, 2))
    for name in ("get_autocast_dtype", "set_autocast_dtype"):
        _translate_device_of(torch, name, positional=True)
    torch.get_autocast_gpu_dtype = lambda: torch.get_autocast_dtype("tarry")


def _follow_tf32_switches() -> None:
    def switch(original: Any, *args: Any, **kwargs: Any) -> None:
        original(*args, **kwargs)
        _device.set_allow_tf32(torch.backends.cuda.matmul.fp32_precision == "tf32")

    for name in ("cublas_allow_tf32", "float32_matmul_precision", "fp32_precision_setter"):
        wraps(torch._C, f"_set_{name}")(switch)


def _do_nothing_around(*_: object, **__: object) -> Iterator[None]:
    yield


def _replace_torch_cuda() -> None:
    cuda: Any = torch.cuda
    for name, value in vars(_device).items():
        for module in (cuda, cuda.memory, cuda.random):
            if getattr(value, "__module__", None) == _device.__name__ and hasattr(module, name):
                setattr(module, name, value)
    cuda.default_generators = (_bridge.default_generator(),)
    cuda.memory_summary = torch.tarry.memory_summary
    cuda.init = cuda.ipc_collect = lambda: None
    # These mark a range for NVIDIA's profilers, where no work of the range would lie.
    cuda.nvtx.range_push = cuda.nvtx.range_pop = cuda.nvtx.mark = lambda *_, **__: 0
    cuda.nvtx.range = cuda.profiler.profile = contextlib.contextmanager(_do_nothing_around)
    cuda.profiler.start = cuda.profiler.stop = lambda: None


class _TensorType(type):
    """Older scripts name a device and a dtype at once, as `torch.cuda.FloatTensor`."""

    on_host: Any
    dtype: torch.dtype

    def __call__(cls, *args: Any, device: object = None) -> Any:
        is_tensor = len(args) == 1 and isinstance(args[0], torch.Tensor)
        return (args[0] if is_tensor else cls.on_host(*args)).to("tarry", cls.dtype)

    def __instancecheck__(cls, x: object) -> bool:
        return isinstance(x, torch.Tensor) and (x.device.type, x.dtype) == ("tarry", cls.dtype)


def _translate_tensor_types() -> None:
    dtypes: dict[object, torch.dtype] = {}
    for on_host in [each for each in torch._tensor_classes if each.__module__ == "torch"]:
        name = on_host.__name__
        ours = _TensorType(name, (), {"on_host": on_host, "dtype": on_host.dtype})
        setattr(torch.cuda, name, ours)
        dtypes[ours] = dtypes[f"torch.cuda.{name}"] = on_host.dtype

    @wraps(torch.Tensor, "type")
    def convert(
        original: Any, x: torch.Tensor, dtype: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        return (
            x.to("tarry", dtypes[dtype]) if dtype in dtypes else original(x, dtype, *args, **kwargs)
        )

    @wraps(torch, "set_default_tensor_type")
    def set_default(original: Any, kind: object) -> None:
        torch.set_default_device("tarry" if kind in dtypes else None)
        torch.set_default_dtype(dtypes[kind]) if kind in dtypes else original(kind)


def _run_data_parallel_here() -> None:
    """PyTorch would scatter even to a single device by CUDA's own calls."""

    def forward(parallel: Any, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = tree_map_only(torch.Tensor, torch.Tensor.cuda, (args, kwargs))
        return parallel.module(*args, **kwargs)

    def apply(module: Any, inputs: Any, device_ids: Any = None, *args: Any, **kwargs: Any) -> Any:
        named = dict(zip(("output_device", "dim", "module_kwargs"), args, strict=False)) | kwargs
        given = inputs if isinstance(inputs, tuple) else () if inputs is None else (inputs,)
        return torch.nn.DataParallel(module)(*given, **named.get("module_kwargs") or {})

    torch.nn.DataParallel.forward = forward
    torch.nn.parallel.data_parallel = apply


def _translate_files() -> None:
    """A checkpoint says "cuda:0", so that it loads wherever the script's own would."""

    def location_of(storage: torch.UntypedStorage) -> str | None:
        return "cuda:0" if storage.device.type == "tarry" else None

    def restore(storage: torch.UntypedStorage, location: str) -> Any:
        return storage.to(device=torch.device("tarry")) if location.startswith("cuda") else None

    torch.serialization.register_package(_BEFORE_PYTORCHS_AND_OURS, location_of, restore)


def _translate_nccl() -> None:
    def ours(value: object) -> object:
        return "tarry" if isinstance(value, str) and "nccl" in value.lower() else value

    def with_our_backend(original: Any, *args: Any, **kwargs: Any) -> Any:
        # A process has one device, so there is none to bind.
        kwargs.pop("device_id", None)
        if "backend" in kwargs:
            kwargs["backend"] = ours(kwargs["backend"])
        return original(*(ours(x) if "://" not in str(x) else x for x in args), **kwargs)

    for name in ("init_process_group", "new_group"):
        wraps(dist, name)(with_our_backend)
    dist.is_nccl_available = _device.is_available


class _InChild:
    """Unpickling it installs this module."""

    def __reduce__(self) -> tuple[Callable[[], None], tuple[()]]:
        return install, ()


def _follow_into_children() -> None:
    @wraps(multiprocessing.spawn, "get_preparation_data")
    def prepare(original: Any, name: str) -> Any:
        return original(name) | {"tarry": _InChild()}


def install() -> None:
    _devices_named.NAMES.add("cuda")
    _translate_arguments()
    _translate_generators()
    _translate_autocast()
    _follow_tf32_switches()
    _replace_torch_cuda()
    _translate_tensor_types()
    _run_data_parallel_here()
    _translate_files()
    _translate_nccl()
    _follow_into_children()
