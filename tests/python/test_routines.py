"""Complex numbers, FFTs and factorisations, on whichever device has the libraries for them."""

import operator

import pytest
import torch
from conftest import assert_as_eager

import tarry

DTYPES = [torch.float32, torch.float64, torch.complex64, torch.complex128]


def drawn(device, *shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype).to(device)


def test_a_rotary_embedding_in_complex_numbers_is_one_graph():
    def program(device):
        x = drawn(device, 2, 5, 8).requires_grad_()
        angles = torch.outer(torch.arange(5.0, device=device), drawn(device, 4))
        turned = torch.view_as_complex(x.view(2, 5, 4, 2)) * torch.polar(angles * 0 + 1, angles)
        y = torch.view_as_real(turned).flatten(2)
        (y * y[:, :1]).sum().backward()
        return y, x.grad

    assert_as_eager(program)
    assert tarry.metrics.graph_count() == 1


def test_conjugated_and_negated_views_are_read_and_written():
    def program(device):
        z = drawn(device, 3, 4, dtype=torch.complex64)
        z.conj()[0].copy_(torch.full([4], 1 + 2j))
        z.conj().imag[1] += 1
        z.mH[2].mul_(1j)
        return z, z.conj().imag.clone(), z.conj().to(torch.complex128), z.to(torch.bool)

    assert_as_eager(program)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("shape", [(7,), (3, 6), (2, 3, 4, 5)])
def test_transforms_and_their_gradients(shape, dtype):
    def program(device):
        x = drawn(device, *shape, dtype=dtype).requires_grad_()
        spectrum = torch.fft.rfftn(x, norm="ortho")
        y = torch.fft.irfftn(spectrum * spectrum.abs(), shape) + torch.fft.ifft(x, dim=0).imag
        y.square().mean().backward()
        return spectrum, y, x.grad

    assert_as_eager(program)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("batch", [(), (2,), (3, 3)])
def test_systems_are_solved_alone_and_in_batches(batch, dtype):
    def program(device):
        a = (drawn(device, *batch, 5, 5, dtype=dtype) + 4 * torch.eye(5, device=device)).flip(-1)
        a, b = a.requires_grad_(), drawn(device, *batch, 5, 2, dtype=dtype)
        factor = torch.linalg.cholesky(a @ a.mH)
        results = [torch.linalg.solve(a, b), a.inverse(), a.slogdet()[1], b.cholesky_solve(factor)]
        sum(each.abs().sum() for each in results).backward()
        return *results, a.grad

    assert_as_eager(program, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("size", [1, 3, 4])
def test_many_small_systems_are_solved_in_kernels(size):
    def program(device):
        a = drawn(device, 2, 130, size, size, dtype=torch.float64).tanh()
        a = (a + 5 * torch.eye(size, device=device)).flip(-1).requires_grad_()
        b = drawn(device, 130, size, 2, dtype=torch.float64)
        results = [torch.linalg.solve(a, b), a.inverse(), a.det()]
        for upper in (False, True):
            results.append(torch.linalg.solve_triangular(a, b, upper=upper, unitriangular=True))
        results.append(torch.linalg.solve_triangular(a.detach().flip(-1).float(), b, upper=True))
        sum(each.abs().sum() for each in results).backward()
        assert device == "cpu" or "triangular_solve" not in tarry.pending_graph(a.grad)
        return *results, a.grad

    assert_as_eager(program)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(6, 4), (2, 3, 5), (2, 4, 4), (2, 33, 2)])
def test_factors_multiply_back(shape, dtype):
    def program(device):
        a = drawn(device, *shape, dtype=dtype)
        u, s, vh = torch.linalg.svd(a, full_matrices=False)
        q, r = torch.linalg.qr(a, mode="complete")
        p, lower, upper = torch.linalg.lu(a)
        w, v = torch.linalg.eigh((a @ a.mH).triu(), UPLO="U")
        products = u * s[..., None, :] @ vh, q @ r, p @ lower @ upper, v * w[..., None, :] @ v.mH
        return *products, s, w, torch.linalg.svdvals(a), torch.linalg.eigvalsh(a.mH @ a)

    assert_as_eager(program, rtol=1e-4, atol=1e-4)


def test_a_step_with_a_factorisation_repeats_with_no_read():
    x = torch.eye(4, device="tarry") * 256
    for _ in range(3):
        x.copy_(torch.linalg.cholesky_ex(x).L)
        tarry.mark_step()
    assert x.cpu().equal(2 * torch.eye(4))
    assert tarry.metrics.graph_count() == 2


def test_a_failed_factorisation_raises_at_its_line_and_loses_nothing():
    kept = torch.ones(3, device="tarry").add_(1)
    with pytest.raises(torch.linalg.LinAlgError, match="order 2"):
        torch.linalg.cholesky(torch.tensor([[1.0, 2.0], [2.0, 1.0]], device="tarry"))
    with pytest.raises(torch.linalg.LinAlgError):
        torch.linalg.svd(torch.full([3, 3], torch.nan, device="tarry"))
    assert kept.tolist() == [2, 2, 2]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
def test_nextafter_is_exact_at_every_edge(dtype):
    limits = torch.finfo(dtype)
    sizes = [0, limits.tiny * limits.eps, *(limits.tiny * n for n in (1, 2, 3, 4)), 1, 1.5]
    sizes = torch.tensor([*sizes, 2 - limits.eps, limits.max, torch.inf, torch.nan], dtype=dtype)
    x = torch.cat([sizes, -sizes])
    ours = x.to("tarry")[:, None].nextafter(x.to("tarry")).cpu()
    torch.testing.assert_close(ours, x[:, None].nextafter(x), rtol=0, atol=0, equal_nan=True)
    assert tarry.metrics.executed_fallback_ops() == []


def test_a_large_batch_of_signals_is_transformed_whole():
    def program(device):
        spectrum = torch.fft.rfft(drawn(device, 1100, 1024), norm="ortho")
        return spectrum, torch.fft.irfft(spectrum, norm="ortho")

    assert_as_eager(program)


@pytest.mark.parametrize("shape", [(4, 1), (4, 2), (3, 7), (6, 8), (2, 3, 4), (2, 3, 2, 4)])
def test_a_spectrum_that_no_real_signal_has_is_inverted_as_in_eager(shape):
    def program(device):
        z = drawn(device, 2, *shape, dtype=torch.complex64)
        turned, axes = z.conj().movedim(-1, 0), [*range(2, z.dim()), 0]
        return torch.fft.irfftn(z, shape), torch.fft.irfftn(turned, shape, axes), z

    assert_as_eager(program)


@pytest.mark.parametrize("size", [1, 2, 4])
@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize("adjoint", [False, True])
def test_many_small_systems_are_solved_with_their_pivots(size, left, adjoint):
    def program(device):
        q = torch.linalg.qr(torch.randn(300, size, size, dtype=torch.float64)).Q
        factors, pivots = (x.to(device) for x in torch.linalg.lu_factor(q))
        b = drawn(device, 2, 1, *((size, 3) if left else (3, size)), dtype=torch.float64)
        return [
            torch.linalg.lu_solve(factors, pivots, b, left=left, adjoint=adjoint),
            torch.linalg.solve_triangular(
                factors, b, upper=adjoint, left=left, unitriangular=not adjoint
            ),
        ]

    assert_as_eager(program)


@pytest.mark.parametrize("size", [1, 3])
def test_a_bad_pivot_among_many_small_systems_is_refused(size):
    a = torch.eye(size, device="tarry").expand(300, size, size)
    pivots = (drawn("tarry", 300, size).exp() + size + 1).int()
    with pytest.raises(RuntimeError, match="a pivot is out of range"):
        torch.linalg.lu_solve(a, pivots, a).cpu()


def test_an_expanded_spectrum_is_inverted_to_eager_strides():
    def strides(device):
        z = drawn(device, 2, 1, 4, 5, dtype=torch.complex64).expand(2, 3, 4, 5)
        return torch.fft.irfftn(z, dim=[1, 2, 3]).stride()

    assert strides("tarry") == strides("cpu")


def test_small_systems_may_have_many_axes():
    def program(device):
        a = drawn(device, 256, 1, 1, 1, 1, 1, 1, 2, 2)
        return [torch.linalg.solve_triangular(a, a, upper=True, unitriangular=True)]

    assert_as_eager(program)


@pytest.mark.parametrize("name", ["fft.rfft", "fft.fft2", "linalg.inv", "linalg.svdvals"])
def test_autocast_widens_what_has_no_16_bit_form(name):
    def program(device):
        x = (drawn(device, 3, 6, 6) + 4 * torch.eye(6, device=device)).bfloat16()
        with torch.autocast(device, torch.bfloat16):
            return operator.attrgetter(name)(torch)(x)

    assert_as_eager(program)
