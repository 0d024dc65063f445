"""Adds this device to those that Hugging Face's libraries know.

They choose from fixed lists, and have no hook by which to extend them. So each is patched
when the program imports it, before or after `tarry`:

    Accelerate's state         the device is Tarry's, and a launcher's ranks form one job
    TrainingArguments          the trainer takes that device, and accepts `bf16=True`
    Trainer                    a checkpoint holds each rank's random state
    Pipeline                   a model on the device stays there, and `device=0` means it
    safetensors.safe_open      files load onto the device
    USE_HUB_KERNELS            no kernels are downloaded, since they would refuse the device
"""

import functools
import inspect
import os
from pathlib import Path
from typing import Any

import torch

from tarry import _device, _devices_named
from tarry._import_hooks import after_import
from tarry._patching import wraps


def _own_device() -> torch.device:
    return torch.device("tarry", _device.current_device())


def _has_local_rank() -> bool:
    return int(os.environ.get("LOCAL_RANK", "-1")) != -1


def _export_as_torchrun(job: Any) -> None:
    """Accelerate reads other launchers' variables, such as mpirun's, only for the CPU."""
    if job.world_size > 1:
        for name in ("rank", "world_size", "local_rank", "local_world_size"):
            os.environ[name.upper()] = str(getattr(job, name))


def _adapt_accelerate(module: Any) -> None:
    def is_ours(state: Any) -> bool:
        # At this point the state has a device only if ACCELERATE_TORCH_DEVICE names one.
        return not state._cpu and (state.device is None or state.device.type == "tarry")

    @wraps(module.PartialState, "_prepare_backend")
    def join_the_job(original: Any, state: Any, *args: Any, **kwargs: Any) -> Any:
        if is_ours(state) and not _has_local_rank():
            _export_as_torchrun(module.get_cpu_distributed_information())
        if is_ours(state) and _has_local_rank():
            # This is Accelerate's name for DDP with one device in each rank.
            return "tarry", module.DistributedType.MULTI_GPU
        return original(state, *args, **kwargs)

    @wraps(module.PartialState, "set_device")
    def choose_the_device(original: Any, state: Any) -> None:
        if is_ours(state):
            state.device = _own_device()
        else:
            original(state)


def _adapt_training_arguments(module: Any) -> None:
    stock = module.TrainingArguments._setup_devices

    def follow_accelerate(arguments: Any) -> torch.device:
        device = stock.__get__(arguments)
        if arguments.use_cpu or arguments.distributed_state.device.type != "tarry":
            return device
        # With more, the trainer would wrap the model in nn.DataParallel.
        arguments._n_gpu = 1
        return _own_device()

    module.TrainingArguments._setup_devices = cached = functools.cached_property(follow_accelerate)
    cached.__set_name__(module.TrainingArguments, "_setup_devices")
    module.is_torch_bf16_gpu_available = _device.is_bf16_supported


def _adapt_trainer(module: Any) -> None:
    def file_in(checkpoint: str, trainer: Any) -> Path:
        return Path(checkpoint) / f"tarry_rng_state_{trainer.args.process_index}.pth"

    @wraps(module.Trainer, "_save_rng_state")
    def save(original: Any, trainer: Any, output_dir: str) -> None:
        original(trainer, output_dir)
        if trainer.args.device.type == "tarry":
            torch.save(_device.get_rng_state(), file_in(output_dir, trainer))

    @wraps(module.Trainer, "_load_rng_state")
    def load(original: Any, trainer: Any, checkpoint: str | None) -> None:
        original(trainer, checkpoint)
        # A checkpoint from another device, or from a job with fewer ranks, has no such file.
        if checkpoint is not None and (file := file_in(checkpoint, trainer)).exists():
            _device.set_rng_state(torch.load(file, weights_only=True))


def _adapt_pipelines(module: Any) -> None:
    @wraps(module.Pipeline, "__init__")
    def keep_the_device(original: Any, *args: Any, **kwargs: Any) -> None:
        call = inspect.signature(original).bind(*args, **kwargs)
        model, device = call.arguments["model"], call.arguments.get("device")
        if isinstance(device, int) and device >= 0:
            call.arguments["device"] = torch.device("tarry", device)
        elif device is None and getattr(model, "hf_device_map", None) is None:
            call.arguments["device"] = model.device if model.device.type == "tarry" else None
        original(*call.args, **call.kwargs)


class _SliceForDevice:
    def __init__(self, tensor: Any, device: str) -> None:
        self._tensor = tensor
        self._device = device

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tensor, name)

    def __getitem__(self, index: Any) -> torch.Tensor:
        return self._tensor[index].to(self._device)


class _FileForDevice:
    """A safetensors file that is open on the CPU, and whose tensors are moved as they are read."""

    def __init__(self, file: Any, device: str) -> None:
        self._file = file
        self._device = device

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def __enter__(self) -> "_FileForDevice":
        self._file.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self._file.__exit__(*error)

    def get_tensor(self, name: str) -> torch.Tensor:
        return self._file.get_tensor(name).to(self._device)

    def get_slice(self, name: str) -> "_SliceForDevice":
        return _SliceForDevice(self._file.get_slice(name), self._device)

    def get_tensors(self) -> dict[str, torch.Tensor]:
        return {name: self.get_tensor(name) for name in self._file.offset_keys()}


def _adapt_safetensors(module: Any) -> None:
    opens = module.safe_open

    def safe_open(filename: Any, framework: str, device: Any = "cpu", **options: Any) -> Any:
        # A number is that of an accelerator.
        device = f"tarry:{device}" if isinstance(device, int) else device
        if not _devices_named.is_ours(device):
            return opens(filename, framework, device, **options)
        file = opens(filename, framework, **options)
        return _FileForDevice(file, _devices_named.translated(device))

    module.safe_open = safe_open


def install() -> None:
    # The kernels that Transformers downloads refuse a device that they do not list.
    os.environ.setdefault("USE_HUB_KERNELS", "NO")
    after_import(
        {
            "accelerate.state": _adapt_accelerate,
            "safetensors": _adapt_safetensors,
            "safetensors.torch": _adapt_safetensors,
            "transformers.pipelines.base": _adapt_pipelines,
            "transformers.trainer": _adapt_trainer,
            "transformers.training_args": _adapt_training_arguments,
        }
    )
