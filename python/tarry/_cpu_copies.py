"""Has PyTorch print a tensor, and read or write a storage's bytes, in a copy on the CPU."""

from typing import Any

import torch


def _print_from_the_cpu() -> None:
    """PyTorch formats a tensor with ops on its device, each of which would be a new graph."""
    format_elements = torch._tensor_str._tensor_str

    def format_on_cpu(tensor: torch.Tensor, indent: int) -> str:
        return str(
            format_elements(tensor.cpu() if tensor.device.type == "tarry" else tensor, indent)
        )

    torch._tensor_str._tensor_str = format_on_cpu


def _by_way_of_the_cpu(name: str, writes: bool) -> None:
    """For a method of a storage that goes to its address, which on this device leads nowhere."""
    method = getattr(torch.UntypedStorage, name)

    def on_a_copy(storage: torch.UntypedStorage, *args: Any) -> Any:
        if storage.device.type != "tarry":
            return method(storage, *args)
        copy = storage.cpu()
        result = method(copy, *args)
        if writes:
            storage.copy_(copy)
        return storage if result is copy else result

    setattr(torch.UntypedStorage, name, on_a_copy)


def install() -> None:
    _print_from_the_cpu()
    _by_way_of_the_cpu("_write_file", writes=False)
    _by_way_of_the_cpu("_set_from_file", writes=True)
    _by_way_of_the_cpu("_byteswap", writes=True)
