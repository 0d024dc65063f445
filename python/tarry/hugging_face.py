"""A checkpoint's `training_args.bin` may name Hugging Face's class by way of this module."""

from transformers import TrainingArguments

__all__ = ["TrainingArguments"]
