"""Adds this device to the accelerators of Lightning's `Trainer`."""

import functools
import importlib
from typing import Any

import torch

from tarry import _device, _devices_named
from tarry._import_hooks import after_import
from tarry._patching import wraps


class _Accelerator:
    """Each of the two packages that Lightning comes in has a base class of its own."""

    def setup_device(self, device: torch.device) -> None:
        _device.set_device(device)

    def teardown(self) -> None:
        _device.empty_cache()

    def get_device_stats(self, device: torch.device) -> dict[str, Any]:
        return _device.memory_stats(device)

    @staticmethod
    def parse_devices(devices: int | str | list[int]) -> int:
        count = len(devices) if isinstance(devices, list) else int(devices)
        return _device.device_count() if count == -1 else count

    @staticmethod
    def get_parallel_devices(devices: int) -> list[torch.device]:
        return [torch.device("tarry", index) for index in range(devices)]

    auto_device_count = staticmethod(_device.device_count)
    is_available = staticmethod(_device.is_available)

    @staticmethod
    def name() -> str:
        return "tarry"


def _adapt_trainer(package: str, module: Any) -> None:
    accelerators = importlib.import_module(f"{package}.accelerators")
    ours = type("TarryAccelerator", (_Accelerator, accelerators.Accelerator), {})
    accelerators.AcceleratorRegistry.register("tarry", ours, description="Tarry's device")
    connector = module._AcceleratorConnector

    @wraps(connector, "__init__")
    def choose_the_accelerator(original: Any, own: Any, **options: Any) -> None:
        wanted = options.get("accelerator", "auto")
        if wanted == "auto" or _devices_named.is_ours("cuda" if wanted == "gpu" else wanted):
            options["accelerator"] = "tarry"
        original(own, **options)

    @wraps(connector, "_choose_strategy")
    def stay_on_the_device(original: Any, own: Any) -> Any:
        strategy = original(own)
        if isinstance(own.accelerator, ours) and isinstance(strategy, module.SingleDeviceStrategy):
            return module.SingleDeviceStrategy(device=own._parallel_devices[0])
        return strategy

    @wraps(connector, "_check_and_init_precision")
    def cast_on_the_device(original: Any, own: Any) -> Any:
        is_mixed = own._precision_flag in ("16-mixed", "bf16-mixed")
        if isinstance(own.accelerator, ours) and is_mixed and own._precision_plugin_flag is None:
            return module.MixedPrecision(own._precision_flag, "tarry")
        return original(own)


def install() -> None:
    after_import(
        {
            f"{package}.trainer.connectors.accelerator_connector": functools.partial(
                _adapt_trainer, package
            )
            for package in ("lightning.pytorch", "pytorch_lightning")
        }
    )
