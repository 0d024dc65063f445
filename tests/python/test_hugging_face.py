"""Hugging Face's trainers, pipelines and loaders, unmodified."""

import pickle
import socket
import sys
from pathlib import Path

import hugging_face_job as job
import peft
import pytest
import safetensors.torch
import tokenizers
import torch
import transformers as hf
from launching import output_of, started, torchrun


@pytest.mark.parametrize("device", ["tarry:0", "cpu"])
def test_a_trainer_follows_one_eager_loop(device, tmp_path):
    job.check_that_a_trainer_follows_one_eager_loop(tmp_path, torch.device(device))


@pytest.mark.parametrize(("flag", "dtype"), [("bf16", torch.bfloat16), ("fp16", torch.float16)])
def test_a_trainer_resumes_exactly(flag, dtype, tmp_path):
    job.check_that_a_trainer_resumes_exactly(tmp_path, dtype, **{flag: True})


def test_an_accelerator_gathers_and_resumes_exactly(tmp_path):
    job.check_that_an_accelerator_gathers_and_resumes_exactly(tmp_path)


def test_the_ranks_of_torchrun_are_one_job(tmp_path):
    command = [*torchrun(2), Path(job.__file__), tmp_path]
    with started(command, "cpu", tmp_path) as ranks:
        assert output_of(ranks).count("is done") == 2


JOIN = """
import os, pytest, tarry, torch
from accelerate import Accelerator, PartialState
address = os.environ.pop("MASTER_ADDR")
with pytest.raises(ValueError, match="MASTER_ADDR"):
    Accelerator()
PartialState._reset_state()
os.environ["MASTER_ADDR"] = address
accelerator = Accelerator()
rank = torch.tensor([accelerator.process_index], device=accelerator.device)
print(rank.device.type, accelerator.gather(rank).tolist())
"""


def test_ranks_that_have_no_local_rank_are_one_job(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}
    mpi = {"RANK": "1", "SIZE": "2", "LOCAL_RANK": "1", "LOCAL_SIZE": "2"}
    by_mpirun = {f"OMPI_COMM_WORLD_{name}": value for name, value in mpi.items()}
    command = [sys.executable, "-c", JOIN]
    with (
        started(command, "cpu", tmp_path, RANK="0", WORLD_SIZE="2", **meeting) as first,
        started(command, "cpu", tmp_path, **by_mpirun, **meeting) as second,
    ):
        assert "tarry [0, 1]" in output_of(first)
        assert "tarry [0, 1]" in output_of(second)


def test_the_arguments_of_the_first_release_still_unpickle():
    assert pickle.loads(b"ctarry.hugging_face\nTrainingArguments\n.") is hf.TrainingArguments


@pytest.mark.parametrize(
    ("start", "device", "end"),
    [("tarry", None, "tarry"), ("cpu", 0, "tarry"), ("tarry", "cpu", "cpu"), ("cpu", -1, "cpu")],
)
def test_a_pipeline_moves_a_model_only_as_it_is_told(start, device, end):
    words = tokenizers.models.WordLevel({f"w{i}": i for i in range(50)}, "w0")
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(words))
    model = job.gpt2(dropout=0).transformer
    expected = model(torch.tensor([[7]])).last_hidden_state
    pipe = hf.pipeline("feature-extraction", model.to(start), tokenizer=tokenizer, device=device)
    assert model.device.type == pipe.device.type == end
    torch.testing.assert_close(torch.tensor(pipe("w7")), expected)


def test_models_and_adapters_load_onto_the_device(tmp_path):
    def assert_loaded(loaded, saved):
        assert {weight.device for weight in loaded.parameters()} == {job.DEVICE}
        assert job.weights_of(loaded) == job.weights_of(saved)

    (model := job.gpt2(dropout=0)).save_pretrained(tmp_path / "base")
    base = hf.GPT2LMHeadModel.from_pretrained(tmp_path / "base", device_map="auto")
    assert_loaded(base, model)
    lora = peft.LoraConfig(init_lora_weights=False, fan_in_fan_out=True)
    (adapted := peft.get_peft_model(model, lora)).save_pretrained(tmp_path / "lora")
    assert_loaded(peft.PeftModel.from_pretrained(base, tmp_path / "lora"), adapted)


def test_safetensors_loads_a_file_onto_the_device(tmp_path):
    safetensors.torch.save_file({"x": torch.arange(3, device="tarry")}, tmp_path / "file")
    for device in ("tarry", "tarry:0", "cpu"):
        x = safetensors.torch.load_file(tmp_path / "file", device)["x"]
        assert (x.device.type, x.tolist()) == (torch.device(device).type, [0, 1, 2])
        with safetensors.safe_open(tmp_path / "file", "pt", device=device) as file:
            assert file.get_slice("x")[1:].equal(x[1:])
