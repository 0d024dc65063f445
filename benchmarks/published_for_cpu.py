"""Published architectures at their real widths, with random weights, at batches for two cores."""

from collections.abc import Callable

import torch
import transformers as hf
from published import Job, images
from torch import Tensor


def text(vocabulary: int, *shape: int) -> dict[str, Tensor]:
    return dict.fromkeys(("input_ids", "labels"), torch.randint(3, vocabulary, shape))


def gpt2() -> Job:
    return hf.GPT2LMHeadModel(hf.GPT2Config(n_layer=6, use_cache=False)), text(50257, 2, 256)


def bert() -> Job:
    batch = {"input_ids": torch.randint(3, 30522, (8, 128)), "labels": torch.randint(2, (8,))}
    return hf.DistilBertForSequenceClassification(hf.DistilBertConfig()), batch


def resnet50() -> Job:
    return hf.ResNetForImageClassification(hf.ResNetConfig(num_labels=10)), images(8, 224, 10)


def vit() -> Job:
    config = hf.ViTConfig(
        hidden_size=384, num_attention_heads=6, intermediate_size=1536, num_labels=10
    )
    return hf.ViTForImageClassification(config), images(4, 224, 10)


DECODER = {"vocab_size": 32000, "hidden_size": 576, "intermediate_size": 1536, "use_cache": False}
GROUPED_HEADS = {"num_attention_heads": 9, "num_key_value_heads": 3}


def llama() -> Job:
    config = hf.LlamaConfig(num_hidden_layers=6, **DECODER, **GROUPED_HEADS)
    return hf.LlamaForCausalLM(config), text(32000, 2, 256)


def mixtral() -> Job:
    config = hf.MixtralConfig(num_hidden_layers=2, **DECODER, **GROUPED_HEADS)
    return hf.MixtralForCausalLM(config), text(32000, 2, 256)


def t5() -> Job:
    config = hf.T5Config(num_layers=3, decoder_start_token_id=0, use_cache=False)
    return hf.T5ForConditionalGeneration(config), text(32128, 4, 128)


def convnext() -> Job:
    return hf.ConvNextForImageClassification(hf.ConvNextConfig(num_labels=10)), images(4, 224, 10)


def mobilenet() -> Job:
    config = hf.MobileNetV2Config(num_labels=10)
    return hf.MobileNetV2ForImageClassification(config), images(8, 224, 10)


def swin() -> Job:
    return hf.SwinForImageClassification(hf.SwinConfig(num_labels=10)), images(4, 224, 10)


JOBS: dict[str, Callable[[], Job]] = {
    job.__name__: job
    for job in (gpt2, bert, resnet50, vit, llama, mixtral, t5, convnext, mobilenet, swin)
}
