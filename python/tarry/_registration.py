"""Makes "tarry" a device of PyTorch's."""

import torch

from tarry import (
    _adam,
    _attention,
    _compile,
    _cpu_copies,
    _cuts,
    _decompositions,
    _device,
    _distributed,
    _dry,
    _fallback,
    _hugging_face,
    _jagged,
    _lightning,
    _memory_report,
    _profiler,
    _recovery,
    _recurrent,
    _saving,
    _sparse,
    _sync_batch_norm,
)


def _claim_the_backend() -> None:
    taken = torch._C._get_privateuse1_backend_name()
    if taken != "privateuseone":
        raise ImportError(f"tarry needs PyTorch's one slot for an added device, and {taken} has it")
    torch.utils.rename_privateuse1_backend("tarry")
    torch._register_device_module("tarry", _device)
    vars(_device)["memory_summary"] = lambda *_, **__: _memory_report.memory_report()


def register() -> None:
    _claim_the_backend()
    _fallback.register()
    _decompositions.register()
    torch.utils.generate_methods_for_privateuse1_backend(for_storage=True)
    _adam.install()
    _attention.install()
    _compile.install()
    _cpu_copies.install()
    _cuts.install()
    _distributed.install()
    _dry.install()
    _hugging_face.install()
    _jagged.install()
    _lightning.install()
    _profiler.install()
    _recovery.install()
    _recurrent.install()
    _saving.install()
    _sparse.install()
    _sync_batch_norm.install()
    # This path of nn.Transformer is one fused op on nested tensors.
    torch.backends.mha.set_fastpath_enabled(False)
