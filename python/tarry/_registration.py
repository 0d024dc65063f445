"""Makes "tarry" a device of PyTorch's."""

import os
from typing import Any

import torch

from tarry import _adam, _bridge, _cuts, _decompositions, _distributed, _fallback, device


def _claim_the_backend() -> None:
    taken = torch._C._get_privateuse1_backend_name()
    if taken != "privateuseone":
        raise ImportError(f"tarry needs PyTorch's one slot for an added device, and {taken} has it")
    torch.utils.rename_privateuse1_backend("tarry")
    torch._register_device_module("tarry", device)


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


def _turn_off_other_devices_kernels() -> None:
    # This path of nn.Transformer is one fused op on nested tensors.
    torch.backends.mha.set_fastpath_enabled(False)
    # Hugging Face's downloaded kernels refuse a device that they do not list.
    os.environ.setdefault("USE_HUB_KERNELS", "NO")


def register() -> None:
    _claim_the_backend()
    unknown_lowerings.extend(_bridge.register(_fallback.serve))
    _bridge.leave_to_python(_decompositions.names_to_register())
    torch.utils.generate_methods_for_privateuse1_backend(for_storage=True)
    _adam.install()
    _cuts.install()
    _distributed.install()
    _print_from_the_cpu()
    _by_way_of_the_cpu("_write_file", writes=False)
    _by_way_of_the_cpu("_set_from_file", writes=True)
    _by_way_of_the_cpu("_byteswap", writes=True)
    _turn_off_other_devices_kernels()


# Names in the tables of lowerings that this PyTorch has no operator for.
unknown_lowerings: list[str] = []
