"""Finding the layer that has a row for each of the model's outputs, wherever it is defined."""

import logging
from dataclasses import dataclass
from functools import cache

from torch import Tensor

from byzlab.core.layout import Layout
from byzlab.protocol.judgement import Context

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class OutputLayer:
    outputs: int
    weight: slice
    bias: slice | None = None
    module: str = ""  # its name in the model

    def matrices(self, rows: Tensor) -> Tensor:
        """`[..., d]` to `[..., outputs, features]`."""
        return rows[..., self.weight].unflatten(-1, (self.outputs, -1))


def find_output_layer(context: Context, otherwise: str) -> OutputLayer | None:
    """None without a model, or if it is ambiguous: `otherwise` then goes in the log."""
    if (layout := context.layout) is None:
        return None
    traced = None if context.model is None else context.model.output_weights
    names = _by_shape(layout) if traced is None else traced
    if len(names) != 1:
        found = f"it could be any of {', '.join(names)}" if names else "no trained matrix fits"
        context.log["output_layer"] = reason = f"not found ({found}), so {otherwise}"
        _warn_once(reason)
        return None
    (name,) = names
    outputs, bias = layout.shapes[name][0], _bias_of(name)
    has_bias = layout.shapes.get(bias) == (outputs,)
    parts = layout.slices[name], layout.slices[bias] if has_bias else None
    return OutputLayer(outputs, *parts, name.rpartition(".")[0])


def _by_shape(layout: Layout) -> list[str]:
    """A guess for a model that was never run: the matrix that feeds no other."""
    shapes = {name: shape for name, shape in layout.shapes.items() if len(shape) > 1}

    def feeds(first: str, second: str) -> bool:
        given, taken = shapes[first], shapes[second]
        flattens = len(given) > 2 and len(taken) == 2
        return first != second and (taken[1] % given[0] == 0 if flattens else taken[1] == given[0])

    # A plain stack, defined in order, may have a hidden layer as wide as its output.
    names = list(shapes)
    if names and all(map(feeds, names, names[1:])) and not feeds(names[-1], names[0]):
        return names[-1:]
    layers = [name for name in names if name.rpartition(".")[2] == "weight"]  # not recurrent
    ends = [name for name in layers if not any(feeds(name, other) for other in names)]
    biased = [name for name in ends if _bias_of(name) in layout.shapes]  # not an embedding
    return biased or ends or (layers[-1:] if len({shapes[n][0] for n in layers}) == 1 else [])


def _bias_of(name: str) -> str:
    return name.removesuffix("weight") + "bias"


@cache
def _warn_once(reason: str) -> None:
    logger.warning("the model's output layer was %s", reason)
