"""Hugging Face's models, unmodified."""

import re
import runpy
import subprocess
import sys

import peft
import pytest
import torch
import transformers as hf
from conftest import ROOT, address_of, assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import tarry

WORDS = 61
SMALL = {"vocab_size": WORDS, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
DECODER = SMALL | {"intermediate_size": 48, "num_key_value_heads": 2}
MODELS = {
    "gpt2": lambda: hf.GPT2LMHeadModel(hf.GPT2Config(**SMALL, n_positions=32)),
    "bert": lambda: hf.BertForMaskedLM(hf.BertConfig(**SMALL, intermediate_size=48)),
    "llama": lambda: hf.LlamaForCausalLM(hf.LlamaConfig(**DECODER)),
    "t5": lambda: hf.T5ForConditionalGeneration(
        hf.T5Config(
            vocab_size=WORDS,
            d_model=32,
            d_kv=8,
            d_ff=48,
            num_layers=1,
            num_heads=4,
            decoder_start_token_id=0,
        )
    ),
    "resnet": lambda: hf.ResNetForImageClassification(
        hf.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1], num_labels=5)
    ),
    "convnext": lambda: hf.ConvNextForImageClassification(
        hf.ConvNextConfig(num_stages=2, hidden_sizes=[8, 16], depths=[1, 1], num_labels=5)
    ),
    "vit": lambda: hf.ViTForImageClassification(
        hf.ViTConfig(**SMALL, intermediate_size=48, image_size=32, patch_size=8, num_labels=5)
    ),
}


def batch_for(model):
    if model.main_input_name == "pixel_values":
        return {"pixel_values": torch.randn(4, 3, 32, 32), "labels": torch.randint(5, [4])}
    ids, mask = torch.randint(WORDS, [2, 9]), (torch.arange(9) < torch.tensor([[9], [6]])).long()
    return {"input_ids": ids, "attention_mask": mask, "labels": ids.where(mask == 1, -100)}


def train(name, device, after_part=lambda model, optimizer: None):
    """Dropout is off, since its numbers differ between devices."""
    torch.manual_seed(0)
    model = MODELS[name]().to(device).eval()
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.train()
    optimizer = torch.optim.AdamW(model.parameters(), eps=1e-4)
    for _ in range(3):
        for _ in range(4):
            loss = model(**{key: x.to(device) for key, x in batch_for(model).items()}).loss
            loss.backward()
            after_part(model, optimizer)
            yield loss.item()
        optimizer.step()
        optimizer.zero_grad()


@pytest.mark.parametrize("name", MODELS)
def test_d2_a_model_trains_with_eagers_losses_and_keeps_its_buffers(name):
    weights, gradients, moments, held = [], [], [], []

    def note(model, optimizer):
        weights.append([address_of(weight) for weight in model.parameters()])
        gradients.append([address_of(w.grad) for w in model.parameters() if w.grad is not None])
        kinds = ["exp_avg", "exp_avg_sq"]
        moments.append(
            [address_of(each[kind]) for each in optimizer.state.values() for kind in kinds]
        )
        held.append(tarry.memory_allocated())

    eager = list(train(name, "cpu"))
    tarry.set_fallback_allowed(False)
    assert_close(torch.tensor(list(train(name, "tarry", note))), torch.tensor(eager))
    assert weights == [weights[0]] * 12
    assert moments[4]
    assert moments[4:] == [moments[4]] * 8
    assert gradients == [gradients[part // 4 * 4] for part in range(12)]
    assert len(set(held[4:])) == 1
    assert tarry.metrics.counter_value("Copies") is None


def test_a_mixture_of_experts_has_eagers_gradients():
    def gradients(device):
        torch.manual_seed(0)
        model = hf.MixtralForCausalLM(hf.MixtralConfig(**DECODER, num_local_experts=3)).to(device)
        model(**{key: x.to(device) for key, x in batch_for(model).items()}).loss.backward()
        return [weight.grad for weight in model.parameters()]

    assert_close(gradients("tarry"), gradients("cpu"))


@pytest.mark.parametrize("name", ["gpt2", "llama"])
def test_generation_needs_no_fallback(name):
    model, prompt = MODELS[name]().eval(), torch.randint(3, WORDS, [2, 4])
    options = {"max_new_tokens": 3, "pad_token_id": 0}
    greedy = model.generate(prompt, **options)
    tarry.set_fallback_allowed(False)
    model, prompt = model.to("tarry"), prompt.to("tarry")
    assert model.generate(prompt, **options).tolist() == greedy.tolist()
    options |= {"do_sample": True, "temperature": 0.7, "top_p": 0.9, "repetition_penalty": 1.0001}
    assert model.generate(prompt, top_k=1, **options).tolist() == greedy.tolist()
    assert model.generate(prompt, top_k=30, **options).tolist() != greedy.tolist()


def test_the_trainer_trains_a_lora_and_resumes(tmp_path):
    rows = [{"input_ids": ids, "labels": ids} for ids in torch.randint(WORDS, [16, 8])]

    def losses(name, resume=None, **options):
        torch.manual_seed(0)
        model = peft.get_peft_model(MODELS["llama"](), peft.LoraConfig(task_type="CAUSAL_LM"))
        arguments = hf.TrainingArguments(
            tmp_path / name,
            max_steps=4,
            per_device_train_batch_size=2,
            gradient_accumulation_steps=2,
            learning_rate=0.02,
            logging_steps=1,
            save_steps=2,
            report_to=[],
            disable_tqdm=True,
            **options,
        )
        trainer = hf.Trainer(model, arguments, train_dataset=rows)
        trainer.train(resume)
        return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]

    ours = losses("ours")
    assert tarry.metrics.graph_count() > 0
    assert tarry.metrics.alias_count() > 0
    assert tarry.metrics.executed_fallback_ops() == []
    assert losses("ours", str(tmp_path / "ours" / "checkpoint-2")) == ours
    assert_close(torch.tensor(ours), torch.tensor(losses("eager", use_cpu=True)))


def test_the_example_fine_tunes_distilgpt2():
    script = ROOT / "examples" / "fine_tune.py"
    options = ["--steps", "4", "--length", "48", "--accumulate", "2", "--lr", "3e-4"]
    output = subprocess.check_output(
        [sys.executable, script, ROOT / "tests" / "python" / "sample.txt", *options], text=True
    )
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", output)]
    assert len(losses) == 4
    assert all(1 < loss < 7 for loss in losses)
    assert re.search(r"^[1-9] graphs, [1-9]\d+ aliases, 0 ops on the CPU$", output, re.MULTILINE)


@pytest.mark.parametrize(
    "words", ["café\n", "Привет, друг\n", "你好世界\n", "“Hi” x\n", "一\n", "hi"]
)
def test_the_examples_read_text_in_each_encoding(words, tmp_path):
    read_text, file = (
        runpy.run_path(ROOT / "examples" / "text_file.py")["read_text"],
        tmp_path / "a",
    )
    for encoding in ["8", "8-sig", "16", "16-le", "16-be", "32", "32-le", "32-be"]:
        file.write_text(words, encoding=f"utf-{encoding}", newline="\r\n")
        assert read_text(file) == words
    file.write_text(f"{words}\0\0\0.")
    with pytest.raises(SystemExit, match="its encoding is not UTF-8"):
        read_text(file)


def test_the_example_checks_its_files_before_it_loads_a_model(tmp_path, monkeypatch, capsys):
    script, text = ROOT / "examples" / "fine_tune.py", tmp_path / "text.txt"
    monkeypatch.syspath_prepend(script.parent)
    example = runpy.run_path(script)
    text.write_text("café\n", encoding="cp1252")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(sys, "argv", ["fine_tune.py", "~/text.txt"])
    with pytest.raises(SystemExit, match=r"text\.txt: its encoding is not UTF-8"):
        example["main"]()
    sys.argv.append("--save=~/text.txt")
    with pytest.raises(SystemExit):
        example["main"]()
    assert f"cannot save in the folder {text}" in capsys.readouterr().err


class WidenedMatmuls(TorchDispatchMode):
    """Eager's matmuls in bfloat16 sum in float32 too, but take most of a minute here on AVX2."""

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op not in (torch.ops.aten.mm.default, torch.ops.aten.addmm.default):
            return op(*args, **kwargs or {})
        return op(*(x.float() for x in args), **kwargs or {}).to(args[0].dtype)


def test_the_example_follows_eager_pytorch_in_bfloat16(tmp_path, monkeypatch, capsys):
    # Each device would drop other elements.
    name, no_dropout = "distilbert/distilgpt2", {"attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0}
    hf.AutoModelForCausalLM.from_pretrained(name, **no_dropout).save_pretrained(tmp_path)
    hf.AutoTokenizer.from_pretrained(name).save_pretrained(tmp_path)
    text = tmp_path / "text.txt"
    text.write_text((ROOT / "tests" / "python" / "sample.txt").read_text()[:100])

    monkeypatch.syspath_prepend(ROOT / "examples")

    def losses(*options):
        common = [text, "--model", tmp_path, "--length", 16, "--batch-size", 1, "--accumulate", 1]
        monkeypatch.setattr(sys, "argv", ["fine_tune.py", *map(str, [*common, *options])])
        runpy.run_path(ROOT / "examples" / "fine_tune.py", run_name="__main__")
        return [float(loss) for loss in re.findall(r"loss (\S+)", capsys.readouterr().out)]

    ours = losses("--steps", 4, "--dtype", "bfloat16")
    assert tarry.metrics.executed_fallback_ops() == []
    with WidenedMatmuls():
        eager = losses("--steps", 4, "--dtype", "bfloat16", "--device", "cpu")
    # This is the tolerance of benchmarks/compare.py for bfloat16.
    assert ours == pytest.approx(eager, rel=2e-2)
    assert ours[-1] < 0.8 * ours[0]
    assert losses("--steps", 1) != ours[:1]
