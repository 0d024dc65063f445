"""What PyTorch needs of attention's two ops beyond their values: their results' shapes, and a
second derivative."""

import math
from typing import Any

import torch
from torch import Tensor

from tarry._import_hooks import after_import
from tarry._patching import wraps

aten = torch.ops.aten
_FORWARD = aten._scaled_dot_product_fused_attention_overrideable.default
_BACKWARD = aten._scaled_dot_product_fused_attention_overrideable_backward.default
# It must live as long as its kernels are to.
_library = torch.library.Library("aten", "IMPL")


def _is_fused(inputs: tuple[Tensor, ...], bias: Tensor | None, rate: float) -> bool:
    """Whether PyTorch's CPU would use its fused kernel, whose strides the results then have."""
    width = inputs[0].shape[3]
    has_dense_rows = all(x.shape[3] == width and x.stride(3) == 1 for x in inputs)
    takes_bias = bias is None or (not bias.requires_grad and bias.dim() in (2, 4))
    return rate == 0 and has_dense_rows and takes_bias


def _fake_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None = None,
    rate: float = 0.0,
    *_: object,
    **__: object,
) -> tuple[Any, ...]:
    if _is_fused((query, key, value), bias, rate):
        result = torch.empty_like(query)
    else:
        result = query.new_empty(*query.shape[:3], value.shape[3])
    seed, counter = (query.new_empty((), dtype=torch.int64) for _ in range(2))
    sums = query.new_empty(0, dtype=torch.float32)
    return result, sums, None, None, query.shape[2], key.shape[2], seed, counter, None


def _fake_backward(_: Tensor, *args: Any, **__: object) -> tuple[Tensor | None, ...]:
    query, key, value, bias, wanted = args[:5]

    def like(x: Tensor, order: tuple[int, ...]) -> Tensor:
        return x.new_empty(x.permute(order).shape).permute(order)

    if _is_fused((query, key, value), bias, args[11]):
        results = [like(x, (0, 2, 1, 3)) for x in (query, key, value)]
    else:
        results = [x.new_empty(x.shape) for x in (query, key, value)]
        if key.shape[1] == query.shape[1]:
            results[1] = like(key, (0, 1, 3, 2))
    of_bias = query.new_empty(bias.shape) if bias is not None and wanted[3] else None
    return *(
        x if is_wanted else None for x, is_wanted in zip(results, wanted, strict=False)
    ), of_bias


def _kept_by_dropout(args: tuple[Any, ...]) -> Tensor:
    """With equal scores and columns of an identity for a gradient, the values' gradient is the
    weights themselves."""
    _, query, key, value, _, _, *saved, rate, _, seed, counter = args
    batch, heads, queries, _ = query.shape
    width = value.shape[3]
    blanks = [x.new_zeros(batch, heads, *x.shape[2:]) for x in (query, key, value)]
    identity = torch.eye(queries, -(-queries // width) * width, device=query.device)
    rest = (None, [False, False, True, False], *saved, rate, False, seed, counter)
    with torch.no_grad():
        parts = [
            _BACKWARD(columns.to(value.dtype).expand(batch, heads, -1, -1), *blanks, *rest)[2]
            for columns in identity.split(width, 1)
        ]
    return torch.cat(parts, 3)[..., :queries].mT > 0


def _composed_backward(*args: Any, scale: float | None = None) -> tuple[Tensor | None, ...]:
    """The same gradients from ops that have gradients, with all of the scores at once."""
    g, query, key, value, bias, wanted = args[:6]
    rate, is_causal = args[12:14]
    wide = torch.promote_types(query.dtype, torch.float32)
    group = query.shape[1] // key.shape[1]
    g, q = g.to(wide), query.to(wide)
    k, v = (x.to(wide).repeat_interleave(group, 1) for x in (key, value))
    scale = 1 / math.sqrt(query.shape[3]) if scale is None else scale

    scores = q @ k.mT * scale
    if bias is not None:
        scores = scores.where(bias, -math.inf) if bias.dtype == torch.bool else scores + bias
    if is_causal:
        scores = scores.where(torch.ones_like(scores[0, 0], dtype=torch.bool).tril(), -math.inf)
    weights = aten._safe_softmax(scores, -1)
    kept = _kept_by_dropout(args).to(wide) * (1 / (1 - rate) if rate < 1 else 0) if rate else 1
    of_weights = g @ v.mT * kept
    of_scores = weights * (of_weights - (of_weights * weights).sum(-1, keepdim=True))

    def of_group(x: Tensor) -> Tensor:
        return x.unflatten(1, (-1, group)).sum(2)

    results = (
        of_scores @ k * scale,
        of_group(of_scores.mT @ q) * scale,
        of_group((weights * kept).mT @ g),
        None if bias is None else of_scores.sum_to_size(bias.shape),
    )
    pairs = zip(results, wanted, strict=True)
    return tuple(
        x.to(query.dtype) if x is not None and is_wanted else None for x, is_wanted in pairs
    )


def _differentiable_backward(*args: Any, **kwargs: Any) -> Any:
    if torch.is_grad_enabled():
        return _composed_backward(*args, **kwargs)
    with torch._C._AutoDispatchBelowAutograd():
        return _BACKWARD(*args, **kwargs)


def _count_flops(module: Any) -> None:
    """FlopCounterMode is to count them as it does PyTorch's own fused kernels."""
    formulas = module.flop_registry
    formulas[_FORWARD.overloadpacket] = formulas[aten._scaled_dot_product_flash_attention]
    formulas[_BACKWARD.overloadpacket] = formulas[aten._scaled_dot_product_flash_attention_backward]


def _admit_to_flex_attention(module: Any) -> None:
    @wraps(module, "_validate_device")
    def validate(original: Any, query: Tensor, *others: Tensor) -> None:
        if query.device.type != "tarry":
            original(query, *others)


def install() -> None:
    _library.impl(_FORWARD, _fake_forward, "Meta", allow_override=True)
    _library.impl(_BACKWARD, _fake_backward, "Meta", allow_override=True)
    _library.impl(_BACKWARD, _differentiable_backward, "AutogradPrivateUse1")
    after_import(
        {
            "torch.nn.attention.flex_attention": _admit_to_flex_attention,
            "torch.utils.flop_counter": _count_flops,
        }
    )
