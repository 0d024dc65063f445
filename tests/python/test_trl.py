"""TRL's stock trainers, on the device and on PyTorch's CPU."""

import datasets
import hugging_face_job as job
import pytest
import tokenizers
import torch
import transformers as hf
import trl

import tarry

TEXTS = [" ".join(f"w{i}" for i in row) for row in job.IDS.tolist()]


def trained(kind, settings, columns, folder, **more):
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{i}": i for i in range(50)}, "w0"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=words, eos_token="w0", pad_token="w0")
    job.gpt2(dropout=0).save_pretrained(folder)
    common = {"max_steps": 3, "learning_rate": 0.1, "optim": "sgd", "bf16": False}
    trainer = kind(
        model=hf.GPT2LMHeadModel.from_pretrained(folder),
        args=settings(folder, per_device_train_batch_size=4, disable_tqdm=True, **common),
        train_dataset=datasets.Dataset.from_dict(columns),
        processing_class=tokenizer,
        **more,
    )
    trainer.train()
    assert job.weights_of(trainer.model) != job.weights_of(job.gpt2(dropout=0))
    return trainer.model


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("SFT", {"text": TEXTS}),
        ("DPO", {"prompt": ["w1 w2 "] * 6, "chosen": TEXTS[:6], "rejected": TEXTS[6:]}),
    ],
)
def test_a_trainer_follows_the_cpu(name, columns, tmp_path):
    def train(use_cpu):
        def settings(*args, **options):
            return getattr(trl, f"{name}Config")(*args, use_cpu=use_cpu, **options)

        return trained(getattr(trl, f"{name}Trainer"), settings, columns, tmp_path / str(use_cpu))

    ours, eager = train(use_cpu=False), train(use_cpu=True)
    assert (ours.device.type, eager.device.type) == ("tarry", "cpu")
    torch.testing.assert_close([x.cpu() for x in ours.parameters()], list(eager.parameters()))
    assert tarry.metrics.executed_fallback_ops() == []


def test_a_trainer_that_samples_its_own_completions(tmp_path):
    def settings(*args, **options):
        return trl.GRPOConfig(*args, num_generations=2, max_completion_length=3, **options)

    def reward(completion_ids, **_):
        return [float(sum(ids)) for ids in completion_ids]

    model = trained(trl.GRPOTrainer, settings, {"prompt": TEXTS}, tmp_path, reward_funcs=reward)
    assert model.device.type == "tarry"
    assert tarry.metrics.executed_fallback_ops() == []
