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
    """The rule says so, and its two forms agree, which an edit of just one of them would end."""
    if not defence.needs.stacks or defence.needs.has_outer_stage:
        return False
    rule, rng = deepcopy(defence.rule), np.random.default_rng(0)
    rows = torch.from_numpy(
        rng.normal(size=(_ROWS, _WIDTH)) * np.geomspace(0.01, 1e3, _ROWS)[:, None]
    )
    weights, sizes = rng.dirichlet(np.ones(_ROWS)), rng.uniform(1, 9, _ROWS)
    start, node = torch.ones(_WIDTH, dtype=rows.dtype), GraphNode(_OWN, 0.5, RunLength(2))
    context = Context(1, _F, History(keep=()), Keys(0), start, drawn_by_size=True, node=node)
    shown = np.arange(_ROWS)[None], np.array([_OWN]), weights[None], sizes[None], _F, 1
    stack = Neighbourhoods(rows + start, *shown, nodes=[node])
    try:
        alone = rule.aggregate(Updates.of(rows.clone(), sizes=sizes, multipliers=weights), context)
        together = rule.aggregate_stack(stack).rows[0] - start
    except Exception:  # Each node's own call will report it, if it is the rule's fault.
        return False
    delta = alone if isinstance(alone, torch.Tensor) else alone.delta
    is_same = delta.shape == together.shape and torch.allclose(delta.to(together), together)
    return is_same and not (rule.state_dict() or context.log)
