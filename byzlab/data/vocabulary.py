"""Tokenizers: the training set's words or characters, or a pretrained one."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

from byzlab.data.hub import from_hub

PADDING, UNKNOWN = "<padding>", "<unknown>"
# HTML's line breaks, as in IMDB's reviews, are not tokens. Chinese and Japanese have no spaces.
_WORD = r"<br ?/?>|([\u3040-\u30ff\u3400-\u9fff]|[^\s!-/:-@\[-`{-~\u2010-\u205e\u3000-\u9fff]+|\S)"

Token = str | int


class Vocabulary(Protocol):
    size: int
    padding: int
    unknown: int | None
    longest: float  # the most tokens that its model reads

    def split(self, text: str) -> Sequence[Token]: ...

    def fit(self, texts: Iterable[Sequence[Token]]) -> None:
        """Called once, with the training samples' tokens."""

    def number(self, tokens: Sequence[Token]) -> list[int]: ...

    def frame(self) -> tuple[list[int], list[int]]:
        """The ids that a classifier expects before and after a text."""

    def describe(self) -> dict[str, Any]: ...


class Counted:
    """The commonest words, in lower case, or characters. Padding is 0, and all others are 1."""

    padding, longest = 0, float("inf")
    unknown: int | None = 1

    def __init__(self, by_word: bool, limit: int) -> None:
        self._by_word, self._limit = by_word, limit

    def split(self, text: str) -> Sequence[Token]:
        return list(filter(None, re.findall(_WORD, text.lower()))) if self._by_word else text

    def fit(self, texts: Iterable[Sequence[Token]]) -> None:
        counts = Counter(token for text in texts for token in text)
        common = sorted(counts, key=lambda token: (-counts[token], token))[: self._limit - 2]
        self._ids = {token: at for at, token in enumerate([PADDING, UNKNOWN, *common])}
        self.size = len(self._ids)

    def number(self, tokens: Sequence[Token]) -> list[int]:
        return [self._ids.get(token, 1) for token in tokens]

    def frame(self) -> tuple[list[int], list[int]]:
        return [], []

    def describe(self) -> dict[str, Any]:
        how = (
            {"tokenizer": "words", "pattern": _WORD}
            if self._by_word
            else {"tokenizer": "characters"}
        )
        return {**how, "tokens": list(self._ids)}


class Pretrained:
    """A Hugging Face tokenizer, by its name or folder."""

    def __init__(self, name: str) -> None:
        self._name, self._tokenizer = name, from_hub("AutoTokenizer", name)
        self.size, self.longest = len(self._tokenizer), self._tokenizer.model_max_length
        self.unknown: int | None = self._tokenizer.unk_token_id
        spare = self._tokenizer.pad_token_id, self._tokenizer.eos_token_id  # GPT-2 has no padding.
        if spare == (None, None):
            raise ValueError(f"the tokenizer of {name} has no token for padding or a text's end")
        self.padding = next(token for token in spare if token is not None)

    def split(self, text: str) -> Sequence[Token]:
        return list(self._tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def fit(self, texts: Iterable[Sequence[Token]]) -> None:
        pass

    def number(self, tokens: Sequence[Token]) -> list[int]:
        return list(map(int, tokens))

    def frame(self) -> tuple[list[int], list[int]]:
        framed = self._tokenizer("a", return_special_tokens_mask=True)
        ids, is_added = framed["input_ids"], framed["special_tokens_mask"]
        return ids[: is_added.index(0)], ids[len(ids) - is_added[::-1].index(0) :]

    def describe(self) -> dict[str, Any]:
        return {"tokenizer": self._name}
