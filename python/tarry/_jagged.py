"""Attention on jagged tensors, whose sequences are padded to the longest and masked."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from tarry._decompositions.table import with_trusted_indices
from tarry._import_hooks import after_import
from tarry._patching import wraps


def _padded(x: Any) -> tuple[Tensor, Tensor]:
    """As [batch, heads, longest, size] with zeros, and which places are a sequence's own."""
    rows, offsets = x.transpose(1, 2).values(), x.offsets()
    places = offsets[:-1, None] + torch.arange(x._get_max_seqlen(), device=x.device)
    is_own = places < offsets[1:, None]
    picked = rows[places.clamp(max=len(rows) - 1)]
    return picked.where(is_own[..., None, None], 0).transpose(1, 2), is_own


@with_trusted_indices
def _attend(query: Any, key: Any, value: Any, **options: Any) -> Tensor:
    (queries, _), (keys, is_key), (values, _) = map(_padded, (query, key, value))
    mask = is_key[:, None, None, :]
    if options.pop("is_causal"):
        mask = mask & mask.new_ones(queries.shape[2], keys.shape[2]).tril()
    result = scaled_dot_product_attention(queries, keys, values, mask, **options).transpose(1, 2)
    offsets = query.offsets()
    rows = torch.arange(len(query.transpose(1, 2).values()), device=query.device)
    sequences = torch.searchsorted(offsets[1:].contiguous(), rows, right=True)
    jagged = torch.nested.nested_tensor_from_jagged(
        result[sequences, rows - offsets[sequences]], offsets, max_seqlen=queries.shape[2]
    )
    return jagged.transpose(1, 2)


def _take_ours(module: Any) -> None:
    @wraps(module, "jagged_scaled_dot_product_attention")
    def attention(
        original: Any,
        query: Any,
        key: Any,
        value: Any,
        attn_mask: Tensor | None = None,
        dropout_p: float = 0,
        is_causal: bool = False,
        **options: Any,
    ) -> Any:
        def suits(x: Any) -> bool:
            is_ours = x.device.type == "tarry" and x.layout == torch.jagged
            return is_ours and x.dim() == 4 and x._ragged_idx == 2 and x.lengths() is None

        if attn_mask is not None or not all(map(suits, (query, key, value))):
            return original(query, key, value, attn_mask, dropout_p, is_causal, **options)
        return _attend(query, key, value, dropout_p=dropout_p, is_causal=is_causal, **options)


def install() -> None:
    after_import({"torch.nested._internal.ops": _take_ours})
