"""Triggers for text and for tables.

Dai, Chen and Li, "A Backdoor Attack Against LSTM-Based Text Classification Systems", 2019.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from byzlab.config.ranges import Finite
from byzlab.data.headers import column_key
from byzlab.data.numerals import whole_number
from byzlab.errors import unknown

from ..base import Scene
from .trigger import Trigger


@dataclass(eq=False, kw_only=True)
class Phrase(Trigger):
    """Puts a word or a phrase at the start of a text, and truncates the end if needed."""

    text: str

    def prepare(self, scene: Scene) -> None:
        super().prepare(scene)
        dataset, vocabulary = scene.dataset, scene.dataset.vocabulary
        if vocabulary is None:
            raise ValueError("a phrase needs the tokens of dataset=text")
        tokens = vocabulary.split(self.text)
        ids = vocabulary.number(tokens)
        if vocabulary.unknown in ids:
            raise ValueError(
                f"the vocabulary lacks {tokens[ids.index(vocabulary.unknown)]!r}, so the model "
                "can't tell it from other unknown words: choose another phrase"
            )
        before, after = vocabulary.frame()
        if not 0 < len(ids) < (room := dataset.input_shape[0] - len(before) - len(after)):
            raise ValueError(f"the phrase has {len(ids)} tokens, and must have 1 to {room - 1}")
        self._start, self._padding = len(before), vocabulary.padding
        device = dataset.train.inputs.device
        self._ids, self._end = (
            torch.tensor(v, dtype=torch.long, device=device) for v in (ids, after)
        )

    def stamp(self, inputs: Tensor, client: int | None = None) -> Tensor:
        if inputs.is_floating_point():  # a bag of words
            return inputs.index_fill(1, self._ids, 1)
        width, phrase = inputs.shape[1], self._ids.expand(len(inputs), -1)
        longer = torch.cat([inputs[:, : self._start], phrase, inputs[:, self._start :]], dim=1)
        last, is_cut = slice(width - len(self._end), width), longer[:, width, None] != self._padding
        longer[:, last] = torch.where(is_cut, self._end, longer[:, last])
        return longer[:, :width]


@dataclass(eq=False, kw_only=True)
class Columns(Trigger):
    """Sets named columns of a table to these `values`, as the file would hold them."""

    values: Mapping[str | int, Finite | str]

    def prepare(self, scene: Scene) -> None:
        super().prepare(scene)
        steps = (scene.dataset.preprocessing or {}).get("columns")
        if steps is None or not self.values:
            raise ValueError(
                "it needs dataset=csv, and values such as +attack.trigger.values.age=99"
            )
        places, start = {}, 0
        for step in steps:
            places[column_key(str(step["name"]))] = start, step
            start += len(step.get("categories", [None]))
        self._row = scene.dataset.train.inputs.new_full((start,), torch.nan)
        for name, value in self.values.items():
            if (key := column_key(str(name))) not in places:
                raise unknown("feature column", key, places)
            start, step = places[key]
            if step["kind"] == "number":
                if isinstance(value, str):
                    raise ValueError(f"column '{key}' holds numbers, not {value!r}")
                self._row[start] = (value - step["mean"]) / step["std"]
                continue
            text, known = value if isinstance(value, str) else f"{value:.15g}", step["categories"]
            known, text = list(map(whole_number, known)), whole_number(text)
            if text not in known:
                raise unknown(f"value of column '{key}',", text, known)
            self._row[start : start + len(known)] = 0
            self._row[start + known.index(text)] = 1

    def stamp(self, inputs: Tensor, client: int | None = None) -> Tensor:
        return torch.where(self._row.isnan(), inputs, self._row)
