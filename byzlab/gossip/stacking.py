"""Whether a defence may run on many neighbourhoods in one call."""

from copy import deepcopy
from typing import TYPE_CHECKING

import numpy as np
import torch

from byzlab.core.history import History
from byzlab.core.randomness import Keys
from byzlab.core.run_length import RunLength
from byzlab.core.updates import Updates
from byzlab.protocol.judgement import Context
from byzlab.protocol.neighbourhoods import GraphNode, Neighbourhoods

if TYPE_CHECKING:
    from aggregators import Defence

_ROWS, _WIDTH, _F, _OWN = 12, 8, 2, 3


def can_stack(defence: "Defence") -> bool:
    """Its stages say so, and their two forms agree, which an edit of just one of them would end."""
    if not defence.needs.stacks:
        return False
    defence, rng = deepcopy(defence), np.random.default_rng(0)
    rows = torch.from_numpy(
        rng.normal(size=(_ROWS, _WIDTH)) * np.geomspace(0.01, 1e3, _ROWS)[:, None]
    )
    weights, sizes = rng.dirichlet(np.ones(_ROWS)), rng.uniform(1, 9, _ROWS)
    start, node = torch.ones(_WIDTH, dtype=rows.dtype), GraphNode(_OWN, 0.5, RunLength(2))
    context = Context(1, _F, History(keep=()), Keys(0), start, drawn_by_size=True, node=node)
    shown = np.arange(_ROWS)[None], np.array([_OWN]), weights[None], sizes[None], _F, 1
    # Pre-aggregators get deltas, but a rule alone gets whole models.
    origin = start * bool(defence.pre)
    stack = Neighbourhoods(rows + start - origin, *shown, origin, [node])
    try:
        updates = Updates.of(rows.clone(), sizes=sizes, multipliers=weights)
        alone, together = defence.step(updates, context), defence.step_stack(stack).rows[0]
    except Exception:  # Each node's own call will report it, if it is the rule's fault.
        return False
    together = together + origin - start
    is_same = alone.delta.shape == together.shape and torch.allclose(alone.delta, together)
    return is_same and not (any(defence.state_dict()["stages"]) or alone.log)
