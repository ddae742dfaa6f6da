"""Arithmetic that several attacks share."""

from torch import Tensor


def unit(values: Tensor) -> Tensor:
    """Each row at length 1, without overflow on the way. One that has no direction is zero."""
    values = values / values.abs().amax(dim=-1, keepdim=True)
    return (values / values.norm(dim=-1, keepdim=True)).nan_to_num_(0.0, 0.0, 0.0)
