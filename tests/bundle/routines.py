"""FFTs and factorisations on the device, against the CPU, in each of the ways that they run."""

import itertools

import torch
from torch import linalg

import tarry


def results(a):
    """None depends on the signs that a library gives its vectors."""
    gram = a.mH @ a + len(a.mT) * torch.eye(a.shape[-1], device=a.device)
    u, s, vh = linalg.svd(a, full_matrices=False)
    q, r = linalg.qr(a)
    w, v = linalg.eigh(gram)
    return {
        "fft": torch.fft.ifft(torch.fft.fft2(a)),
        "rfft": torch.fft.irfft(torch.fft.rfft2(a.abs()).square()) / a.numel(),
        "irfft2": torch.fft.irfft2(a, (len(a.mT), 6)),
        "cholesky": linalg.cholesky(gram),
        "solve": linalg.solve(gram, a.mH),
        "svd": u * s[..., None, :] @ vh,
        "svdvals": linalg.svdvals(a),
        "qr": q @ r,
        "eigh": v * w[..., None, :] @ v.mH,
    }


tarry.set_fallback_allowed(False)
torch.manual_seed(0)
shapes = [(70, 40), (9, 6, 6), (300, 4, 3), (2, 35, 34)]
dtypes = [torch.float32, torch.float64, torch.complex64, torch.complex128]
for shape, dtype in itertools.product(shapes, dtypes):
    given = torch.randn(shape, dtype=dtype)
    ours, eager = results(given.to("tarry")), results(given)
    torch.testing.assert_close(ours, eager, rtol=2e-3, atol=2e-3, check_device=False)
print("They agree with the CPU.")
