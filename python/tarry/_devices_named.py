"""Which of the devices that a program names are this one."""

from typing import Any

import torch

# `tarry run` adds "cuda".
NAMES = {"tarry"}


def is_ours(device: object) -> bool:
    return isinstance(device, (str, torch.device)) and str(device).partition(":")[0] in NAMES


def is_on_device(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.device.type == "tarry"


def translated(device: Any) -> Any:
    """Anything that names no device, or another one, is left as it is."""
    if not is_ours(device):
        return device
    name = "tarry" + "".join(str(device).partition(":")[1:])
    return name if isinstance(device, str) else torch.device(name)
