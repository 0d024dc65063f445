"""Hugging Face's `Trainer` picks its device from a fixed list. These arguments add Tarry."""

import functools
import importlib.util
import os

import torch
import transformers

__all__ = ["TrainingArguments"]


class TrainingArguments(transformers.TrainingArguments):
    @functools.cached_property
    def _setup_devices(self) -> torch.device:
        # Accelerate reads this each time that its shared state is made, which the trainer does too.
        os.environ["ACCELERATE_TORCH_DEVICE"] = "tarry"
        try:
            super()._setup_devices  # noqa: B018
        finally:
            del os.environ["ACCELERATE_TORCH_DEVICE"]
        self._n_gpu = 1
        return torch.device("tarry", 0)


if importlib.util.find_spec("peft"):
    import peft

    # PEFT asks safetensors to load an adapter straight onto the accelerator, which that refuses.
    peft.peft_model.infer_device = lambda: "cpu"
