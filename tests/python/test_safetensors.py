"""Files go both ways between Tarry and the format's own library."""

import torch
from safetensors.torch import load_file, save_file

DTYPES = [
    "bool",
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
]


def test_every_dtype_and_shape_is_exchanged(run, tmp_path):
    values = torch.arange(-7, 8) * 1.5
    tensors = {name: values.long().view(3, 5).to(getattr(torch, name)) for name in DTYPES}
    tensors |= {"no axes": values[1].clone(), "empty": torch.zeros(2, 0), "naïve.名": values.half()}
    save_file(tensors, tmp_path / "theirs", metadata={"format": "pt"})

    run("tests/python/copy_file", tmp_path / "theirs", tmp_path / "ours")

    expected = tensors | {f"twice {name}": x.double() * 2 for name, x in tensors.items()}
    torch.testing.assert_close(load_file(tmp_path / "ours"), expected, rtol=0, atol=0)


def test_a_dtype_that_tarry_lacks_is_refused_by_name(run, tmp_path):
    save_file({"tiny": torch.ones(2).to(torch.float8_e4m3fn)}, tmp_path / "theirs")
    assert "tiny" in run("tests/python/copy_file", tmp_path / "theirs", tmp_path / "ours", status=1)
    assert not (tmp_path / "ours").exists()
