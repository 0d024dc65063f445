"""How the Python examples find and read a user's text."""

import codecs
import contextlib
import json
from pathlib import Path

MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
WIDE_ENCODINGS = ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")


def expanded(path: str) -> Path:
    return Path(path).expanduser()


def encodings_to_try(data: bytes) -> tuple[str, ...]:
    if data.startswith(MARKS):
        return (json.detect_encoding(data),)
    # Text holds no NUL, so a zero byte is part of a wider character.
    return WIDE_ENCODINGS if 0 in data else ("utf-8",)


def likelihood(text: str) -> int:
    """Nearly any bytes are valid UTF-16, but a wrong reading has no spaces or line ends."""
    return len(text) if text.isascii() else text.count(" ") + text.count("\n")


def read_text(path: Path) -> str:
    """From UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
    encodings = encodings_to_try(path.read_bytes())
    readings = []
    for encoding in encodings:
        with contextlib.suppress(UnicodeError):
            text = path.read_text(encoding=encoding)
            if "\0" not in text and (len(encodings) == 1 or likelihood(text) > 0):
                readings.append(text)
    if not readings:
        raise SystemExit(
            f"{path}: its encoding is not UTF-8, nor can it be told to be UTF-16. "
            "Save the file as UTF-8"
        )
    return max(readings, key=likelihood)
