"""Distributions beyond the uniform and the normal.

A graph has no loops, so rejection sampling makes a fixed number of tries and keeps the first that
passes. The chance that none does is under one in a billion.
"""

import math

import torch
from torch import Generator, Tensor

from tarry._decompositions.special import polynomial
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


def _few_arrivals(mean: Tensor, generator: Generator | None) -> Tensor:
    """The inverse of the distribution function, for a mean under ten."""
    chance = (-mean).exp()
    left = _draws(mean).uniform_(generator=generator)
    count = torch.zeros_like(mean)
    # More arrivals have a chance of under one in ten billion.
    for k in range(1, 37):
        left = left - chance
        count = count + (left >= 0)
        chance = chance * mean * (1 / k)
    return count


def _chance_of(k: Tensor, mean: Tensor) -> Tensor:
    """Poisson's. It comes from that of k + 3, for which Stirling's series is exact enough."""
    n = k + 4
    series = polynomial([1 / 12, -1 / 360, 1 / 1260, -1 / 1680], 1 / (n * n)) / n
    later = (n - mean - n * (n / mean).log() - series).exp() * n.sqrt()
    return later * (k + 1) * (k + 2) * (k + 3) * (mean**-4 / math.sqrt(2 * math.pi))


def _many_arrivals(rate: Tensor, generator: Generator | None) -> Tensor:
    """Hörmann's PTRS, 1993, for a rate from ten on."""
    mean = rate.double().unsqueeze(-1)
    b = 0.931 + 2.53 * mean.sqrt()
    a = 0.02483 * b - 0.059
    u = _draws(rate, 16).uniform_(-0.5, 0.5, generator=generator).double()
    v = 1 - _draws(rate, 16).uniform_(generator=generator)
    over_edge = 1 / (0.5 - u.abs())
    k = ((2 * a * over_edge + b) * u + mean + 0.43).floor()
    bound = _chance_of(k, mean) * (a * over_edge * over_edge + b)
    return _first_passing(k, (k >= 0) & (v * (1.1239 + 1.1328 / (b - 3.4)) <= bound))


@decomposes(aten.poisson.default)
def poisson(rate: Tensor, generator: Generator | None = None) -> Tensor:
    require(rate.is_floating_point())
    rate = checked(rate, rate >= 0, "poisson: a rate is negative or NaN")
    few, many = _few_arrivals(rate.double(), generator), _many_arrivals(rate, generator)
    return torch.where(rate < 10, few, many).to(rate.dtype)
