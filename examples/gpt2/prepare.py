"""Fetches GPT-2 into a folder, and writes a text's token ids beside it as tokens.txt."""

import argparse
import json
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from tokenizers import Tokenizer

sys.path.append(str(Path(__file__).resolve().parents[1]))
from text_file import expanded, read_text

WHOLE = "model.safetensors"
INDEX = "model.safetensors.index.json"


def fetch(model: str, name: str) -> Path:
    if not expanded(model).is_dir():
        return Path(hf_hub_download(model, name))
    return (expanded(model) / name).resolve(strict=True)


def fetch_weights(model: str) -> dict[str, Path]:
    try:
        return {WHOLE: fetch(model, WHOLE)}
    except (EntryNotFoundError, FileNotFoundError):
        shards = set(json.loads(fetch(model, INDEX).read_bytes())["weight_map"].values())
        return {name: fetch(model, name) for name in [INDEX, *sorted(shards)]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=expanded)
    parser.add_argument("folder", type=expanded)
    parser.add_argument("--model", default="openai-community/gpt2", help="a name or a folder")
    options = parser.parse_args()
    if not options.text.is_file():
        parser.error(f"{options.text} is not a file")
    text = read_text(options.text)

    options.folder.mkdir(parents=True, exist_ok=True)
    files = {"config.json": fetch(options.model, "config.json"), **fetch_weights(options.model)}
    # An earlier model's whole file would be preferred to this one's shards.
    for name in sorted({WHOLE, *files}):
        link = options.folder / name
        if link.resolve() == files.get(name):
            continue
        if link.exists() and not link.is_symlink():
            parser.error(f"{link} is in the way")
        link.unlink(missing_ok=True)
        if name in files:
            link.symlink_to(files[name])
    ids = Tokenizer.from_str(read_text(fetch(options.model, "tokenizer.json"))).encode(text).ids
    (options.folder / "tokens.txt").write_text(" ".join(map(str, ids)) + "\n")


if __name__ == "__main__":
    main()
