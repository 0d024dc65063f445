"""Fine-tunes a pretrained language model on a text file, with gradient accumulation."""

import argparse
import os
import tempfile

import torch
from text_file import expanded, read_text
from transformers import AutoModelForCausalLM, AutoTokenizer

import tarry


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=expanded)
    parser.add_argument(
        "--model",
        type=os.path.expanduser,
        default="distilbert/distilgpt2",
        help="a name or a folder",
    )
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--batch-size", type=int, default=2, help="samples in a micro-batch")
    parser.add_argument("--length", type=int, default=128, help="tokens in a sample")
    parser.add_argument("--accumulate", type=int, default=4, help="micro-batches in a step")
    parser.add_argument("--lr", type=float, default=5e-5)
    parser.add_argument(
        "--dtype",
        choices=["float32", "bfloat16"],
        default="float32",
        help="of the forward pass, by autocast; the weights stay in float32",
    )
    parser.add_argument("--device", default="tarry", help="or cpu, to compare with eager PyTorch")
    parser.add_argument("--save", type=expanded, help="a folder for the trained model")
    options = parser.parse_args()
    if not options.text.is_file():
        parser.error(f"{options.text} is not a file")
    if min(options.steps, options.batch_size, options.length - 1, options.accumulate) < 1:
        parser.error("each count must be at least 1, and the length at least 2")
    if options.save:
        try:
            options.save.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=options.save).close()
        except OSError as error:
            parser.error(f"cannot save in the folder {options.save}: {error.strerror}")
    return options


def main() -> None:
    options = parse_options()
    text = read_text(options.text)
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    ids = torch.tensor(tokenizer.encode(text, verbose=False))
    if len(ids) < options.length:
        raise SystemExit(f"a sample takes {options.length} tokens, but there are only {len(ids)}")
    samples = ids.unfold(0, options.length, 1)
    # The batches do not depend on the device, since dropout draws from another generator.
    order = torch.Generator().manual_seed(0)

    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    model.to(options.device).train()
    autocast = torch.autocast(options.device, torch.bfloat16, enabled=options.dtype == "bfloat16")
    optimizer = torch.optim.AdamW(model.parameters(), lr=options.lr)
    for step in range(1, options.steps + 1):
        total = torch.zeros((), device=options.device)
        for _ in range(options.accumulate):
            starts = torch.randint(len(samples), [options.batch_size], generator=order)
            batch = samples[starts].to(options.device)
            with autocast:
                loss = model(batch, labels=batch, use_cache=False).loss / options.accumulate
            total += loss.detach()
            loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        print(f"step {step} loss {total.item():.4f}", flush=True)

    counts = tarry.metrics
    print(
        f"{counts.graph_count()} graphs, {counts.alias_count()} aliases, "
        f"{len(counts.executed_fallback_ops())} ops on the CPU"
    )
    if options.save:
        model.cpu().save_pretrained(options.save)
        tokenizer.save_pretrained(options.save)


if __name__ == "__main__":
    main()
