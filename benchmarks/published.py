"""Published architectures with random weights, at batches that suit one H100."""

from collections.abc import Callable

import torch
import transformers
from torch import Tensor, nn

# A model of Hugging Face's, and the arguments that make it return a loss.
Job = tuple[nn.Module, dict[str, Tensor]]

SMALL_ENCODER = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}


def _below(bound: int, shape: list[int]) -> Tensor:
    """A batch is on the CPU, whichever device the model is made on."""
    return torch.randint(bound, shape, device="cpu")


def images(count: int, side: int, classes: int) -> dict[str, Tensor]:
    pixels = torch.randn(count, 3, side, side, device="cpu")
    return {"pixel_values": pixels, "labels": _below(classes, [count])}


def gpt2(small: bool) -> Job:
    """Without dropout, every runner starts from the same loss."""
    config = transformers.GPT2Config(use_cache=False, attn_pdrop=0, embd_pdrop=0, resid_pdrop=0)
    if small:
        config.update({"n_layer": 1, "n_embd": 32, "n_head": 2, "vocab_size": 101})
    tokens = _below(config.vocab_size, [2, 16] if small else [16, 1024])
    return transformers.GPT2LMHeadModel(config), {"input_ids": tokens, "labels": tokens}


def resnet50(small: bool) -> Job:
    config = transformers.ResNetConfig(num_labels=1000)
    if small:
        config.update({"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 1]})
    count, side = (4, 16) if small else (256, 224)
    batch = images(count, side, config.num_labels)
    return transformers.ResNetForImageClassification(config), batch


def llama(small: bool) -> Job:
    """TinyLlama's 1.1 billion weights, with grouped heads."""
    width, inner, layers, heads, shared_heads = (
        (32, 64, 1, 4, 2) if small else (2048, 5632, 22, 32, 4)
    )
    config = transformers.LlamaConfig(
        vocab_size=101 if small else 32000,
        hidden_size=width,
        intermediate_size=inner,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=shared_heads,
        use_cache=False,
    )
    tokens = _below(config.vocab_size, [2, 16] if small else [4, 2048])
    return transformers.LlamaForCausalLM(config), {"input_ids": tokens, "labels": tokens}


def llama3b(small: bool) -> Job:
    """Llama 3.2's three billion weights, at a batch that fits one H100 only by recomputing."""
    if small:
        return llama(small)
    config = transformers.LlamaConfig(
        vocab_size=128256,
        hidden_size=3072,
        intermediate_size=8192,
        num_hidden_layers=28,
        num_attention_heads=24,
        num_key_value_heads=8,
        tie_word_embeddings=True,
        use_cache=False,
    )
    tokens = _below(config.vocab_size, [8, 4096])
    return transformers.LlamaForCausalLM(config), {"input_ids": tokens, "labels": tokens}


def bert(small: bool) -> Job:
    """BERT-base's masked language model, with its dropout, on sequences that are padded."""
    config = transformers.BertConfig(**(SMALL_ENCODER | {"vocab_size": 101} if small else {}))
    count, length = (2, 16) if small else (64, 512)
    tokens = _below(config.vocab_size, [count, length])
    positions = torch.arange(length, device="cpu")
    is_text = positions < length - _below(length // 2, [count, 1])
    labels = tokens.where(is_text & (positions % 7 == 1), -100)
    batch = {"input_ids": tokens, "attention_mask": is_text.long(), "labels": labels}
    return transformers.BertForMaskedLM(config), batch


def vit(small: bool) -> Job:
    """ViT-B/16."""
    sizes = SMALL_ENCODER | {"image_size": 16, "patch_size": 4} if small else {}
    config = transformers.ViTConfig(num_labels=1000, **sizes)
    batch = images(4 if small else 256, config.image_size, config.num_labels)
    return transformers.ViTForImageClassification(config), batch


# A small job has the same kinds of layer, at sizes that a simulated GPU can run.
JOBS: dict[str, Callable[[bool], Job]] = {
    job.__name__: job for job in (gpt2, resnet50, llama, bert, vit)
}
# Eager PyTorch has no room for these.
LARGER_JOBS: dict[str, Callable[[bool], Job]] = {"llama3b": llama3b}
