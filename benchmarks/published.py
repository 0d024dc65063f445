"""Published architectures with random weights, at batches that suit one H100."""

from collections.abc import Callable

import torch
import transformers
from torch import Tensor, nn

# A model of Hugging Face's, and the arguments that make it return a loss.
Job = tuple[nn.Module, dict[str, Tensor]]


def gpt2(small: bool) -> Job:
    """Without dropout, every runner starts from the same loss."""
    config = transformers.GPT2Config(use_cache=False, attn_pdrop=0, embd_pdrop=0, resid_pdrop=0)
    if small:
        config.update({"n_layer": 1, "n_embd": 32, "n_head": 2, "vocab_size": 101})
    tokens = torch.randint(config.vocab_size, [2, 16] if small else [16, 1024])
    return transformers.GPT2LMHeadModel(config), {"input_ids": tokens, "labels": tokens}


def resnet50(small: bool) -> Job:
    config = transformers.ResNetConfig(num_labels=1000)
    if small:
        config.update({"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [1, 1]})
    count, side = (4, 16) if small else (256, 224)
    batch = {
        "pixel_values": torch.randn(count, 3, side, side),
        "labels": torch.randint(config.num_labels, [count]),
    }
    return transformers.ResNetForImageClassification(config), batch


# A small job has the same kinds of layer, at sizes that a simulated GPU can run.
JOBS: dict[str, Callable[[bool], Job]] = {"gpt2": gpt2, "resnet50": resnet50}
