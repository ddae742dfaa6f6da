"""A step of SGD in one pass over the weights."""

import numpy as np

from byzlab.kernels.jit import entry, inlined

# The learning rate, weight decay, momentum, and the gradient's share in the velocity.
Rates = tuple[np.float32, np.float32, np.float32, np.float32]


@entry
def descend(
    weights: np.ndarray,
    gradient: np.ndarray,
    velocity: np.ndarray,
    rates: Rates,
    out: np.ndarray,
    start: np.ndarray,
) -> None:
    """`out` gets the new weights, and may be `weights`. `velocity` is empty without momentum.

    `start` is empty until the last step. Then `out` gets the difference from it, and a velocity
    that isn't finite becomes zero: one NaN would silence the client for the rest of the run.
    """
    if not len(weights) == len(gradient) == len(out) or len(velocity) not in (0, len(out)):
        raise ValueError("the weights, gradient and velocity differ in length")
    # LLVM vectorises a loop over one array twice only if it can see that they are one.
    if weights.ctypes.data == out.ctypes.data:
        _step(out, gradient, velocity, rates, out, start)
    else:
        _step(weights, gradient, velocity, rates, out, start)


@inlined
def _step(
    weights: np.ndarray,
    gradient: np.ndarray,
    velocity: np.ndarray,
    rates: Rates,
    out: np.ndarray,
    start: np.ndarray,
) -> None:
    lr, weight_decay, momentum, share = rates
    has_momentum, is_last = len(velocity) > 0, len(start) > 0
    for at in range(len(out)):
        weight, direction = weights[at], gradient[at]
        if weight_decay:
            direction += weight_decay * weight
        if has_momentum:
            direction = momentum * velocity[at] + share * direction
            velocity[at] = np.float32(0) if is_last and not np.isfinite(direction) else direction
        weight -= lr * direction
        out[at] = weight - start[at] if is_last else weight
