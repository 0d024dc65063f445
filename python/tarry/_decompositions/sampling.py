"""Distributions beyond the uniform and the normal.

A graph has no loops, so rejection sampling makes a fixed number of tries and keeps the first that
passes. The chance that none does is under one in a billion.
"""

import math

import torch
from torch import Generator, Tensor

from tarry._decompositions.table import aten, checked, decomposes, require


def _draws(like: Tensor, *more: int) -> Tensor:
    return like.new_empty((*like.shape, *more), dtype=torch.promote_types(like.dtype, torch.float))


def _first_passing(tries: Tensor, passes: Tensor) -> Tensor:
    return tries.gather(-1, passes.byte().argmax(-1, keepdim=True)).squeeze(-1)


@decomposes(aten.multinomial.default)
def multinomial(
    weights: Tensor, count: int, replacement: bool = False, generator: Generator | None = None
) -> Tensor:
    """Draws with replacement, each a search of the running sums. The lowering has the rest."""
    require(replacement and count > 0 and weights.is_floating_point())
    require(weights.dim() in (1, 2) and weights.size(-1))
    rates = weights.double()
    rates = checked(
        rates,
        (rates >= 0) & (rates < math.inf),
        "multinomial: a weight is negative, infinite or NaN",
    )
    greatest = rates.amax(-1, keepdim=True)
    rates = checked(rates, greatest > 0, "multinomial: the weights are all zero")
    sums = (rates / greatest).cumsum(-1)
    # No draw is zero, which would pick a first class that has no weight.
    draws = 1 - _draws(sums[..., 0], count).uniform_(generator=generator)
    return torch.searchsorted(sums, draws * sums[..., -1:]).clamp(max=weights.size(-1) - 1)


@decomposes(aten.cauchy_.default)
def cauchy_(x: Tensor, median: float, sigma: float, generator: Generator | None = None) -> Tensor:
    require(sigma > 0 and x.is_floating_point())
    return x.copy_(
        median + sigma * (math.pi * _draws(x).uniform_(-0.5, 0.5, generator=generator)).tan()
    )


@decomposes(aten.geometric_.default)
def geometric_(x: Tensor, p: float, generator: Generator | None = None) -> Tensor:
    require(0 < p < 1)
    return x.copy_(_draws(x).exponential_(-math.log1p(-p), generator=generator).ceil())


@decomposes(aten.log_normal_.default)
def log_normal_(x: Tensor, mean: float, std: float, generator: Generator | None = None) -> Tensor:
    require(std > 0 and x.is_floating_point())
    return x.copy_(_draws(x).normal_(mean, std, generator=generator).exp())


@decomposes(aten.normal.Tensor_float, aten.normal.float_Tensor, aten.normal.Tensor_Tensor)
def normal(mean: Tensor | float, std: Tensor | float, generator: Generator | None = None) -> Tensor:
    require(isinstance(std, Tensor) or std >= 0)
    if isinstance(std, Tensor):
        std = checked(std, std >= 0, "normal: a standard deviation is negative or NaN")
    like = torch.as_tensor(mean + std)
    return mean + std * torch.empty_like(like).normal_(generator=generator)


@decomposes(aten.rrelu_with_noise.default)
def rrelu(
    x: Tensor,
    noise: Tensor,
    low: float,
    high: float,
    training: bool,
    generator: Generator | None = None,
) -> Tensor:
    require(low <= high)
    if not training:
        return torch.nn.functional.leaky_relu(x, (low + high) / 2)
    return x * noise.copy_(
        torch.where(x <= 0, _draws(x).uniform_(low, high, generator=generator), 1)
    )


def _gamma(shape: Tensor, dtype: torch.dtype, generator: Generator | None) -> Tensor:
    """Marsaglia and Tsang's method, 2000, computed in `dtype`."""
    require(shape.is_floating_point())
    wide = shape.to(torch.promote_types(dtype, torch.float))
    d = (torch.where(wide < 1, wide + 1, wide) - 1 / 3).unsqueeze(-1)
    x = _draws(shape, 8).normal_(generator=generator).to(wide.dtype)
    v = (1 + x / (9 * d).sqrt()) ** 3
    passes = -torch.empty_like(x).exponential_(generator=generator) < x * x / 2 + d * (
        1 - v + v.log()
    )
    boost = (-_draws(wide).exponential_(generator=generator) / wide).exp()
    drawn = _first_passing(d * v, passes) * torch.where(wide < 1, boost, 1)
    return drawn.to(dtype).clamp(min=torch.finfo(dtype).tiny)


@decomposes(aten._standard_gamma.default)
def gamma(shape: Tensor, generator: Generator | None = None) -> Tensor:
    return _gamma(shape, shape.dtype, generator)


@decomposes(aten._sample_dirichlet.default)
def dirichlet(concentration: Tensor, generator: Generator | None = None) -> Tensor:
    drawn = _gamma(concentration, torch.float64, generator)
    limits = torch.finfo(concentration.dtype)
    shares = (drawn / drawn.sum(-1, keepdim=True)).to(concentration.dtype)
    return shares.clamp(limits.tiny, 1 - limits.eps / 2)


@decomposes(aten.poisson.default)
def poisson(rate: Tensor, generator: Generator | None = None) -> Tensor:
    """Arrivals are counted below a rate of ten. From there on it is Hörmann's PTRS, 1993."""
    require(rate.is_floating_point())
    rate = checked(rate, rate >= 0, "poisson: a rate is negative or NaN")
    mean = rate.double().unsqueeze(-1)
    arrivals = (_draws(rate, 40).exponential_(generator=generator).cumsum(-1) < mean).sum(-1)
    u = _draws(rate, 16).uniform_(-0.5, 0.5, generator=generator).double()
    b = 0.931 + 2.53 * mean.sqrt()
    a = 0.02483 * b - 0.059
    edge = 0.5 - u.abs()
    k = ((2 * a / edge + b) * u + mean + 0.43).floor()
    height = ((1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b)).log()
    log_v = -torch.empty_like(u).exponential_(generator=generator)
    passes = (k >= 0) & (log_v + height <= k * mean.log() - mean - (k + 1).lgamma())
    return torch.where(rate < 10, arrivals, _first_passing(k, passes)).to(rate.dtype)
