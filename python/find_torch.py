"""Prints the folder of PyTorch and its version, for the build. It does not import PyTorch."""

from importlib.metadata import distribution

torch = distribution("torch")
print(torch.locate_file("torch"))
print(torch.version)
