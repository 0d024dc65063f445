"""Fetches GPT-2 into a folder, and writes a text's token ids beside it as tokens.txt."""

import argparse
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="openai-community/gpt2")
    options = parser.parse_args()
    if not options.text.is_file():
        parser.error(f"{options.text} is not a file")

    options.folder.mkdir(parents=True, exist_ok=True)
    for name in ["config.json", "model.safetensors"]:
        link = options.folder / name
        if link.exists() and not link.is_symlink():
            parser.error(f"{link} is in the way")
        link.unlink(missing_ok=True)
        link.symlink_to(hf_hub_download(options.model, name))
    tokenizer = Tokenizer.from_file(hf_hub_download(options.model, "tokenizer.json"))
    ids = tokenizer.encode(options.text.read_text(encoding="utf-8")).ids
    (options.folder / "tokens.txt").write_text(" ".join(map(str, ids)) + "\n")


if __name__ == "__main__":
    main()
