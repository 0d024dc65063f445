"""Stock Hugging Face code, which test_hugging_face.py runs both alone and as the ranks of a job."""

import copy
import os
import sys
from pathlib import Path

import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from transformers import (
    GPT2Config,
    GPT2LMHeadModel,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
    Trainer,
    TrainingArguments,
)

# As a job, this file imports Tarry after those libraries. Under pytest, Tarry is loaded first.
# isort: split
from conftest import assert_close

RANK, RANKS = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))
DEVICE = torch.device("tarry", RANK)
IDS = torch.arange(12 * 8).view(12, 8) * 7 % 50


def gpt2(dropout):
    torch.manual_seed(0)
    rates = dict.fromkeys(["attn_pdrop", "embd_pdrop", "resid_pdrop"], dropout)
    tokens = dict.fromkeys(["bos_token_id", "eos_token_id", "pad_token_id"], 0)
    return GPT2LMHeadModel(
        GPT2Config(vocab_size=50, n_embd=16, n_layer=1, n_head=2, **rates, **tokens)
    )


def rows(ids):
    return [{"input_ids": row, "labels": row} for row in ids]


def trainer_of(model, ids, folder, kinds=(Trainer, TrainingArguments), **options):
    sizes = {"per_device_train_batch_size": 2, "per_device_eval_batch_size": 2, "max_steps": 4}
    arguments = kinds[1](folder, learning_rate=0.01, disable_tqdm=True, **sizes, **options)
    return kinds[0](model, arguments, train_dataset=rows(ids))


def weights_of(model):
    return [weight.tolist() for weight in model.parameters()]


def check_that_a_trainer_follows_one_eager_loop(folder, device=DEVICE):
    eager, ids = gpt2(dropout=0), IDS[: 2 * RANKS]
    options = {"optim": "sgd", "lr_scheduler_type": "constant", "use_cpu": device.type == "cpu"}
    kinds = (Seq2SeqTrainer, Seq2SeqTrainingArguments)
    trainer = trainer_of(copy.deepcopy(eager), ids, folder, kinds, **options)
    assert (trainer.args.world_size, trainer.args.process_index) == (RANKS, RANK)
    trainer.train()
    assert trainer.model.device == device

    optimizer = torch.optim.SGD(eager.parameters(), lr=0.01)
    for _ in range(4):
        eager(ids, labels=ids).loss.backward()
        torch.nn.utils.clip_grad_norm_(eager.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
    assert_close(list(trainer.model.parameters()), list(eager.parameters()))
    assert_close(torch.tensor(trainer.predict(rows(IDS)).predictions), eager(IDS).logits)
    trainer.save_model()
    trainer.accelerator.wait_for_everyone()
    assert weights_of(GPT2LMHeadModel.from_pretrained(folder)) == weights_of(trainer.model)


def check_that_a_trainer_resumes_exactly(folder, dtype, **options):
    def train(checkpoint):
        model, seen = gpt2(dropout=0.3), set()
        model.lm_head.register_forward_hook(lambda *call: seen.add(call[-1].dtype))
        trainer = trainer_of(model, IDS, folder, save_steps=2, **options)
        trainer.train(checkpoint)
        trainer.accelerator.wait_for_everyone()
        assert (model.device, seen) == (DEVICE, {dtype})
        return weights_of(model)

    whole = train(None)
    assert whole != weights_of(gpt2(dropout=0.3))
    assert train(str(folder / "checkpoint-2")) == whole


def check_that_an_accelerator_gathers_and_resumes_exactly(folder):
    AcceleratorState._reset_state(reset_partial_state=True)
    accelerator = Accelerator()
    assert (accelerator.device, accelerator.num_processes) == (DEVICE, RANKS)
    model = gpt2(dropout=0.3)
    model, optimizer, batches = accelerator.prepare(
        model, torch.optim.AdamW(model.parameters()), torch.utils.data.DataLoader(IDS[:8], 2)
    )
    assert torch.cat([accelerator.gather(ids) for ids in batches]).tolist() == IDS[:8].tolist()

    def train():
        for ids in batches:
            accelerator.backward(model(ids, labels=ids).loss)
            optimizer.step()
            optimizer.zero_grad()
        return weights_of(model)

    train()
    accelerator.save_state(folder)
    accelerator.wait_for_everyone()
    whole = train()
    accelerator.load_state(folder, map_location="on_device")
    assert train() == whole


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    with pytest.raises(ValueError, match="please use tarry"):
        TrainingArguments(folder, ddp_backend="gloo")
    check_that_a_trainer_follows_one_eager_loop(folder / "loop")
    check_that_a_trainer_resumes_exactly(
        folder / "trainer", torch.bfloat16, bf16=True, optim="adamw_torch"
    )
    check_that_an_accelerator_gathers_and_resumes_exactly(folder / "accelerator")
    print(f"rank {RANK} is done")
