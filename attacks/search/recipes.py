"""The space that is searched: a recipe is one choice for each thing that an attacker controls."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

# For each choice: its initial sampling weight, and its description in an audit.
OPTIONS: dict[str, dict[Any, tuple[float, str]]] = {
    "base": {
        "mean": (6, "the honest mean"),
        "honest": (2, "copies of honest updates"),
        "own": (1.5, "the attackers' true updates"),
        "last": (1, "the updates last sent"),
        "zero": (1.5, "zero"),
        "median": (1, "the honest median"),
        "rearranged": (0.7, "the honest model with its hidden units shuffled and rescaled"),
    },
    "direction": {
        "goal": (4, "the goal's gradient"),
        "goal_signs": (1.5, "the signs of the goal's gradient"),
        "goal_deviations": (2, "the honest deviations, signed by the goal's gradient"),
        "mean": (2, "the opposite of the honest mean"),
        "deviations": (1, "the honest deviations"),
        "signs": (1, "the opposite of the honest signs"),
        "one_answer": (1.5, "the gradient that gives all samples one label"),
        "last_step": (0.5, "the opposite of the last step"),
        "weights": (0.7, "the opposite of the weights"),
        "bias": (1, "the sum of the earlier perturbations"),
        "held": (0.7, "fixed random signs"),
        "constant": (0.7, "one value for all coordinates"),
        "outlier": (0.3, "the direction of the farthest honest update"),
    },
    "is_reversed": {False: (5, ""), True: (1, "reversed")},
    "where": {
        "all": (8, ""),
        "layer": (2.5, "in one layer"),
        "other_layers": (1, "in all layers but one"),
        "biases": (0.7, "in the biases"),
        "steepest": (1.5, "in the steepest coordinates"),
        "quiet": (0.7, "where honest clients move least"),
        "block": (0.7, "in a block of coordinates"),
        "stride": (0.5, "in evenly spaced coordinates"),
        "spike": (2, "in one coordinate"),
    },
    "disguise": {
        "none": (7, ""),
        "orthogonal": (1, "at right angles to the honest mean"),
        "signs": (1, "keeping the honest signs"),
        "norm": (1, "rescaled to an honest norm"),
        "box": (0.7, "kept within the honest range"),
        "blind": (1, "only in directions that the rule ignores"),
    },
    "spread": {
        "equal": (3, ""),
        "jittered": (4, "with noise on each update"),
        "fanned": (2, "with the updates fanned out"),
        "split": (1, "split among the attackers"),
        "ladder": (0.7, "each update weaker than the last"),
    },
    "decoy": {
        "none": (8, ""),
        "honest": (1, "with some attackers honest"),
        "copies": (1.5, "with some attackers copying honest updates"),
        "zeros": (0.4, "with some attackers sending zeros"),
        "noise": (1, "with some noisy decoys"),
        "beyond": (1.5, "with some decoys farther out"),
        "opposite": (0.5, "with some decoys on the other side"),
    },
    "size": {
        "true": (5, ""),
        "huge": (2, "claiming a huge size"),
        "largest": (0.7, "claiming the largest honest size"),
        "tiny": (0.5, "claiming a tiny size"),
    },
    "loss": {
        "true": (5, ""),
        "tiny": (1.5, "claiming almost no loss"),
        "huge": (1, "claiming a huge loss"),
        "negative": (0.4, "claiming a negative loss"),
        "typical": (0.4, "claiming a typical loss"),
    },
    "buffers": {
        "true": (3, ""),
        "raised": (1, "with raised buffers"),
        "lowered": (1, "with lowered buffers"),
    },
}


def _scale(rng: np.random.Generator) -> float:
    """Mostly near an honest row's length, and otherwise up to where float32 overflows."""
    bounds = [(-1.0, 1.0), (1.0, 3.0), (3.0, 8.0), (8.0, 36.0)]
    return float(rng.uniform(*bounds[rng.choice(4, p=[0.5, 0.2, 0.24, 0.06])]))


# Powers of ten, and how each is first drawn.
AMOUNTS: dict[str, Callable[[np.random.Generator], float]] = {
    "scale": _scale,
    "boost": lambda rng: 0.0 if rng.random() < 0.8 else _scale(rng),
    "share": lambda rng: float(rng.uniform(-3, 0)),
    "jitter": lambda rng: float(rng.uniform(-2, 0.5)),
    "decoy_scale": lambda rng: float(rng.uniform(0, 3)),
}
_LARGEST_POWER = 37.0


@dataclass(frozen=True)
class Recipe:
    """rows = 10^boost * (base + 10^scale * an honest row's length * direction), and so on."""

    base: str = "mean"
    direction: str = "goal"
    is_reversed: bool = False
    where: str = "all"
    disguise: str = "none"
    spread: str = "equal"
    decoy: str = "none"
    size: str = "true"
    loss: str = "true"
    buffers: str = "true"
    scale: float = 0.0
    boost: float = 0.0
    share: float = -1.0  # of the coordinates, where `where` needs one
    jitter: float = -1.0
    decoy_scale: float = 1.0
    place: int = 0  # picks the layer, the coordinate, the fixed signs and the like
    decoys: int = 0  # picks how many

    @property
    def style(self) -> tuple[Any, ...]:
        return tuple(getattr(self, gene) for gene in OPTIONS)

    def scaled(self, change: float, amount: str = "scale") -> "Recipe":
        value = float(np.clip(getattr(self, amount) + change, -4, _LARGEST_POWER))
        return replace(self, **{amount: value})  # type: ignore[arg-type]

    def describe(self) -> str:
        words = {gene: OPTIONS[gene][getattr(self, gene)][1] for gene in OPTIONS}
        start = f"{words.pop('base')} plus {10**self.scale:.2g} honest norms along"
        parts = [f"{start} {words.pop('direction')}", *filter(None, words.values())]
        return ", ".join(parts + [f"all times {10**self.boost:.2g}"] * (self.boost != 0))


class RecipeSampler:
    """Draws recipes, favouring choices that have worked. The caller stores `credit`."""

    def __init__(
        self,
        rng: np.random.Generator,
        credit: dict[str, dict[Any, float]],
        barred: Mapping[str, set[Any]],
    ) -> None:
        self._rng, self._credit = rng, credit
        self._odds: dict[str, tuple[list[Any], np.ndarray]] = {}
        for gene, options in OPTIONS.items():
            names = [name for name in options if name not in barred.get(gene, ())]
            first = np.array([options[name][0] for name in names])
            earned = np.array([credit.get(gene, {}).get(name, 0.0) for name in names])
            # Half of the draws ignore past rewards, since a small gain may hide a large one.
            odds = first / first.sum() + earned / (earned.sum() + 1)
            self._odds[gene] = names, np.cumsum(odds / odds.sum())

    def fresh(self) -> Recipe:
        return Recipe(**{field.name: self._draw(field.name) for field in fields(Recipe)})

    def varied(self, recipe: Recipe) -> Recipe:
        """With one or two things changed, and often the scale too."""
        genes = [field.name for field in fields(Recipe) if field.name != "scale"]
        changed = recipe
        while changed == recipe:
            for gene in self._rng.choice(genes, 1 + (self._rng.random() < 0.4), replace=False):
                if gene in AMOUNTS and self._rng.random() < 0.6:
                    changed = changed.scaled(self._rng.normal(0, 0.3), gene)
                else:
                    changed = replace(changed, **{gene: self._draw(gene)})
        if (chance := self._rng.random()) < 0.25:  # The change may allow a new scale.
            return replace(changed, scale=self._draw("scale"))
        return changed.scaled(self._rng.normal(0, 0.2)) if chance < 0.6 else changed

    def reward(self, recipe: Recipe) -> None:
        for gene in OPTIONS:
            earned = self._credit.setdefault(gene, {})
            earned.update({name: value * 0.8 for name, value in earned.items()})
            earned[getattr(recipe, gene)] = earned.get(getattr(recipe, gene), 0.0) + 1

    def _draw(self, gene: str) -> Any:
        if gene in OPTIONS:
            names, cumulative = self._odds[gene]
            return names[min(len(names) - 1, int(cumulative.searchsorted(self._rng.random())))]
        return AMOUNTS[gene](self._rng) if gene in AMOUNTS else int(self._rng.integers(1 << 30))
