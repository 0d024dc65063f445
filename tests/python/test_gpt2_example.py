"""The GPT-2 example beside `transformers`."""

import json
import re
import runpy
import shutil
import subprocess
import sys

import pytest
import torch
from conftest import ROOT
from safetensors.torch import load_file
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import GPT2Config, GPT2LMHeadModel


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpt2")
    script = ROOT / "examples" / "gpt2" / "prepare.py"
    subprocess.run(
        [sys.executable, script, ROOT / "tests" / "python" / "sample.txt", folder], check=True
    )
    return folder


@pytest.fixture
def tiny(tmp_path):
    """Its file is as a fine-tuned model's is: half precision, and with a prefix on each name."""
    torch.manual_seed(0)
    config = GPT2Config(vocab_size=50, n_positions=32, n_embd=24, n_head=3, n_layer=2)
    GPT2LMHeadModel(config).half().save_pretrained(tmp_path)
    (tmp_path / "tokens.txt").write_text(" ".join(str(i * i % 47) for i in range(400)))
    return tmp_path


@pytest.fixture(scope="module")
def gpt2(run):
    def run_example(folder, *arguments, status=0):
        where = ["--model", folder, "--tokens", folder / "tokens.txt"]
        return run("examples/gpt2", *where, *arguments, status=status)

    return run_example


def losses(output):
    return [float(loss) for loss in re.findall(r"loss (\S+)", output)]


def test_the_published_model_gives_the_logits_of_transformers(gpt2, published, tmp_path):
    gpt2(published, "--logits", tmp_path / "logits", "--length", 200)
    ids = torch.tensor([int(word) for word in (published / "tokens.txt").read_text().split()])
    model = GPT2LMHeadModel.from_pretrained(published)
    # A few positions are ill-conditioned, and there PyTorch's own float32 strays by up to 2e-3.
    with torch.no_grad():
        expected = model.double()(ids[None, :200]).logits[0]
    ours = load_file(tmp_path / "logits")["logits"].double()
    torch.testing.assert_close(ours, expected, rtol=0, atol=1e-3)


def test_fine_tuning_it_holds_little_more_than_it_must(gpt2, published):
    tokens, width, layers, vocabulary, parameters = 256, 768, 12, 50257, 124_439_808
    output = gpt2(published, "--steps", 2, "--accumulate", 2, "--batch-size", 1, "--length", tokens)
    # In a layer: two norms' values before and after their weights, the query, key and value, their
    # mix, and the wide layer before and after its activation.
    activations = tokens * (layers * (4 + 3 + 1 + 8) * width + vocabulary)
    peak = int(re.search(r"peak (\d+)", output)[1])
    assert 4 * 4 * parameters < peak < 1.1 * 4 * (4 * parameters + activations)
    assert all(2 < loss < 6 for loss in losses(output))


@pytest.mark.parametrize("precision", [[], ["--autocast"]])
def test_a_run_learns_and_resumes_to_the_same_losses(gpt2, tiny, precision):
    settings = ["--steps", 30, "--length", 16, "--lr", 0.01, *precision]
    whole = losses(gpt2(tiny, *settings))
    settings += ["--checkpoint", tiny / "checkpoint"]
    first = losses(gpt2(tiny, *settings, "--stop-after", 11))
    assert len(first) == 11
    assert first + losses(gpt2(tiny, *settings)) == whole
    assert whole[-1] < whole[0] / 2


def test_a_checkpoint_of_version_1_resumes_to_the_losses_that_it_first_gave(gpt2, tmp_path):
    """It holds an optimizer's state and the random state, and dropout depends on the second."""
    folder = shutil.copytree(ROOT / "tests" / "stored" / "gpt2", tmp_path / "gpt2")
    settings = ["--steps", 10, "--length", 8, "--lr", 0.05, "--checkpoint", folder / "checkpoint"]
    first_gave = [2.2526212, 2.1309187, 2.0556366, 2.079998, 2.1036549]
    assert losses(gpt2(folder, *settings)) == pytest.approx(first_gave, rel=1e-4)


def test_a_variant_that_would_give_other_logits_is_refused(gpt2, tiny):
    config = tiny / "config.json"
    variant = json.loads(config.read_text()) | {"scale_attn_by_inverse_layer_idx": True}
    config.write_text(json.dumps(variant))
    refusal = gpt2(tiny, "--length", 8, "--logits", tiny / "logits", status=1)
    assert "its scale_attn_by_inverse_layer_idx is not false" in refusal


def logits_of(gpt2, folder):
    gpt2(folder, "--length", 8, "--logits", folder / "logits")
    return load_file(folder / "logits")["logits"]


def prepare(monkeypatch, text, folder, model):
    """Runs the script on a model's folder, with a tokenizer that has an id for each character."""
    tokenizer = Tokenizer(models.WordLevel({c: i for i, c in enumerate("?acfé\n")}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.FixedLength(1)
    tokenizer.save(str(model / "tokenizer.json"))
    monkeypatch.setattr(sys, "argv", ["prepare.py", str(text), str(folder), f"--model={model}"])
    runpy.run_path(ROOT / "examples" / "gpt2" / "prepare.py", run_name="__main__")
    return (folder / "tokens.txt").read_text()


def test_its_files_may_be_saved_as_windows_saves_them(gpt2, tiny):
    expected = logits_of(gpt2, tiny)
    texts = {path: path.read_text() for path in [tiny / "tokens.txt", tiny / "config.json"]}
    for encoding in ["utf-8-sig", "utf-16", "utf-16-be"]:
        for path, text in texts.items():
            path.write_text(text + "\n", encoding=encoding, newline="\r\n")
        assert torch.equal(logits_of(gpt2, tiny), expected)
    for encoding, line in [("cp1252", 2), ("utf-32", 1)]:
        (tiny / "tokens.txt").write_text("1\n2\N{NO-BREAK SPACE}3", encoding=encoding)
        assert f"tokens.txt: the encoding of line {line} is not UTF-8" in gpt2(tiny, status=1)


def test_a_text_gives_the_same_tokens_in_each_encoding(tiny, monkeypatch):
    text = tiny / "text.txt"
    for encoding in ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"]:
        text.write_text("café\n", encoding=encoding, newline="\r\n")
        assert prepare(monkeypatch, text, tiny, tiny) == "2 1 3 4 5\n"
    text.write_text("café\n", encoding="cp1252")
    with pytest.raises(SystemExit, match=r"text\.txt: its encoding is not UTF-8"):
        prepare(monkeypatch, text, tiny, tiny)


def test_shards_give_the_logits_of_the_whole_file(gpt2, tiny, monkeypatch):
    text, shards, prepared = tiny / "text.txt", tiny / "shards", tiny / "prepared"
    text.write_text("caffacca")
    GPT2LMHeadModel.from_pretrained(tiny).save_pretrained(shards, max_shard_size="10KB")
    prepare(monkeypatch, text, prepared, tiny)
    expected = logits_of(gpt2, prepared)
    prepare(monkeypatch, text, prepared, shards)
    assert not (prepared / "model.safetensors").exists()
    assert torch.equal(logits_of(gpt2, prepared), expected)
    last = max(prepared.glob("model-*.safetensors"))
    last.unlink()
    assert f"{last}: No such file" in gpt2(prepared, status=1)


def test_it_does_not_train_if_it_could_not_save(gpt2, tiny, monkeypatch):
    monkeypatch.setenv("HOME", str(tiny))
    for path, cause in [
        ("none/run", "No such file"),
        ("tokens.txt/run", "Not a dir"),
        ("", "a folder"),
    ]:
        refusal = gpt2(tiny, "--length", 8, f"--checkpoint=~/{path}", status=1)
        assert str(tiny / path) in refusal
        assert cause in refusal
        assert losses(refusal) == []


def test_bad_files_are_named(gpt2, tiny):
    refusal = gpt2(tiny, "--length", 8, "--checkpoint", tiny / "model.safetensors", status=1)
    assert "is no checkpoint" in refusal
    for last in ["50", "-", "9" * 30]:
        (tiny / "tokens.txt").write_text(f"1 2 {last}")
        assert "token 3 is not a number from 0 to 49" in gpt2(tiny, status=1)
    weights = tiny / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1])
    assert "transformer.wte.weight" in gpt2(tiny, status=1)
