"""The operations whose values and gradients under `vmap` are known to be plain torch's.

To add one, add a model that uses it to tests/engines/zoo.py.
"""

from collections.abc import Mapping
from typing import Any

import torch

_PRODUCTS = "addmm baddbmm bmm convolution mm mv"
_NORMS = "cudnn_batch_norm native_batch_norm native_group_norm native_layer_norm"
_POOLS = "_adaptive_avg_pool2d adaptive_max_pool2d avg_pool2d max_pool2d_with_indices"
_ACTIVATIONS = "_log_softmax _prelu_kernel _softmax gelu glu hardswish log_sigmoid_forward"
_REDUCTIONS = "amax amin cumsum linalg_vector_norm logsumexp max mean min std sum var"
_MOVES = (
    "_to_copy _unsafe_view as_strided cat constant_pad_nd copy flip gather index index_select "
    "masked_fill reflection_pad2d repeat replication_pad2d roll sort squeeze stack tril triu "
    "unsqueeze upsample_bilinear2d upsample_nearest2d"
)
_MAKERS = (
    "arange empty empty_like eye fill full full_like new_empty new_full new_ones new_zeros ones "
    "ones_like scalar_tensor zero zeros zeros_like"
)
_KNOWN = frozenset(
    f"{_PRODUCTS} {_NORMS} {_POOLS} {_ACTIVATIONS} {_REDUCTIONS} {_MOVES} {_MAKERS}".split()
)
# `vmap` has no rule for these, or a wrong one, but they do nothing beside computing their outputs.
_RECURRENT = "mkldnn_rnn_layer transpose_ unsafe_split"
_ATTENTION = "_safe_softmax _scaled_dot_product_flash_attention_for_cpu"
_LOOKUPS = "_embedding_bag _embedding_bag_forward_only embedding"
_UNSTACKED = frozenset(f"{_RECURRENT} {_ATTENTION} {_LOOKUPS}".split())


def is_known_alone(operation: Any, arguments: Mapping[str, Any]) -> bool:
    """Whether it is known for one client at a time, on a CPU."""
    is_listed = operation.namespace == "aten" and operation.overloadpacket.__name__ in _UNSTACKED
    return (is_listed and not arguments.get("sparse")) or is_known(operation, arguments)


def is_known(operation: Any, arguments: Mapping[str, Any]) -> bool:
    """For an ATen operation, with its arguments by name."""
    name = operation.overloadpacket.__name__.removesuffix("_")
    if operation.namespace != "aten":
        return False
    if name == "embedding":  # Its options change only the gradient, and vmap gets them wrong.
        options = arguments.get("scale_grad_by_freq"), arguments.get("sparse")
        return arguments.get("padding_idx", -1) == -1 and not any(options)
    out_of_place = getattr(getattr(torch.ops.aten, name, None), operation._overloadname, operation)
    is_pointwise = torch.Tag.pointwise in (*operation.tags, *out_of_place.tags)
    return is_pointwise or operation.is_view or name in _KNOWN
