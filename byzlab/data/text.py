"""Texts as token ids: with labels from a table, or to predict their own next tokens."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
from pydantic import Field

from byzlab.config.ranges import PositiveCount
from byzlab.data.columns import read_names
from byzlab.data.dataset import NO_TOKEN, Dataset, Split
from byzlab.data.download import find
from byzlab.data.files import format_of, read_text
from byzlab.data.formats import open_table
from byzlab.data.headers import Column
from byzlab.data.labels import GAPS
from byzlab.data.limits import check_fits
from byzlab.data.roles import Classes, drop_or_refuse_gaps, label_columns, read_labels
from byzlab.data.samples import TestShare, dataset_of
from byzlab.data.sheets import Dialect
from byzlab.data.speeches import by_speaker
from byzlab.data.vocabulary import Counted, Pretrained, Token, Vocabulary
from byzlab.errors import InputError

logger = logging.getLogger(__name__)

_PLAIN = ".txt", ".text", ".md", ""
_MOST_TOKENS = 20_000  # by default, in a vocabulary


@dataclass(frozen=True)
class _Texts:
    texts: list[str]
    is_test: list[bool]  # from the second file
    clients: np.ndarray | None
    labels: np.ndarray | None = None
    target_names: list[str] | None = None


def text_dataset(
    data_dir: Path,
    path: str,
    text_column: Column | None = None,
    label_column: Column | Sequence[Column] | None = None,
    client_column: Column | None = None,
    tokenizer: str | None = None,
    vocabulary_size: Annotated[int, Field(ge=3)] | None = None,
    max_length: PositiveCount = 256,
    bag: bool = False,
    speakers: bool | None = None,
    test_path: str | None = None,
    test_share: TestShare = None,
    classes: Classes | None = None,
    num_classes: PositiveCount | None = None,
    header: bool = True,
    gaps: Sequence[str | int | float] = GAPS,
    drop_gaps: Sequence[Column] = (),
    encoding: str = "utf-8",
    numeric_labels: bool = False,
    predicts_tokens: bool = False,
    sheet: str | None = None,
) -> Dataset:
    """A labelled text is cut at `max_length` tokens. To predict tokens, it is cut into windows."""
    files = [find(name, data_dir) for name in (path, test_path) if name is not None]
    if predicts_tokens:
        labelled = {"label_column": label_column, "classes": classes, "num_classes": num_classes}
        _refuse("under objective=next_token", **labelled, bag=bag or None)
    if format_of(files[0]) in _PLAIN and predicts_tokens and text_column is None:
        columns = {"client_column": client_column, "drop_gaps": drop_gaps or None, "sheet": sheet}
        _refuse("on plain text; for a table, set dataset.text_column", **columns)
        read = _read_plain(files, encoding, speakers)
    elif format_of(files[0]) in _PLAIN and (text_column, label_column) == (None, None):
        raise InputError(
            f"{files[0]} is plain text, without labels: set objective=next_token; "
            "for a table, set dataset.text_column"
        )
    else:
        _refuse("on a table: set dataset.client_column", speakers=speakers)
        labels = label_columns("label" if label_column is None else label_column, numeric_labels)
        read = _read_rows(
            files,
            Dialect(encoding, ".", header, sorted({"", *map(str, gaps)}), sheet),
            "text" if text_column is None else text_column,
            [] if predicts_tokens else labels,
            client_column,
            drop_gaps,
            numeric_labels,
            classes,
        )

    vocabulary = _vocabulary(tokenizer, vocabulary_size, predicts_tokens)
    if max_length > vocabulary.longest:
        raise InputError(f"{tokenizer} reads {vocabulary.longest} tokens: lower dataset.max_length")
    before, after = ([], []) if predicts_tokens else vocabulary.frame()
    if (room := max_length - len(before) - len(after)) < 1:
        raise InputError(f"dataset.max_length = {max_length} leaves no room for a text")
    cut = _windows if predicts_tokens else _openings
    samples, sources = cut(files[0], read.texts, vocabulary, room)
    # The samples are divided first, so that only the training ones shape the vocabulary.
    rows = dataset_of(
        files[0],
        np.arange(len(samples)),
        np.zeros(len(samples)) if read.labels is None else read.labels,
        None if read.clients is None else read.clients[sources],
        None if test_path is None else int(np.sum(np.array(read.is_test)[sources])),
        test_share,
        num_classes,
        numeric_labels,
    )
    vocabulary.fit(samples[at] for at in rows.train.inputs[:, 0].tolist())
    longest = len(before) + max(map(len, samples)) + len(after)
    if isinstance(vocabulary, Counted):
        rows = rows.fitting("the vocabulary", "name a pretrained one in dataset.tokenizer")
    elif longest < max_length and not bag:
        rows = rows.fitting("the inputs' length", f"set dataset.max_length={longest} or lower")
    width = vocabulary.size if bag else max(1, longest)
    size = (4 if bag else 8) * len(samples) * width
    setting = "vocabulary_size" if bag else "max_length"
    check_fits(
        f"{files[0]}, as {len(samples):,} rows of {width:,},", size, f"lower dataset.{setting}"
    )

    def encoded(split: Split) -> Split:
        ids = (
            np.zeros((len(split), width), np.float32)
            if bag
            else np.full((len(split), width), NO_TOKEN)
        )
        for row, at in zip(ids, split.inputs[:, 0].tolist(), strict=True):
            own = [*before, *vocabulary.number(samples[at]), *after]
            row[own if bag else slice(len(own))] = 1 if bag else own
        inputs, labels = torch.from_numpy(ids), split.labels
        if predicts_tokens:
            labels = inputs[:, 1:].contiguous()
            inputs = inputs[:, :-1].masked_fill(labels == NO_TOKEN, NO_TOKEN)
        return Split(
            inputs.masked_fill_(inputs == NO_TOKEN, vocabulary.padding), labels, split.owners
        )

    steps = {"kind": "text", **vocabulary.describe(), "max_length": max_length}
    dataset = replace(
        rows,
        train=encoded(rows.train),
        test=encoded(rows.test),
        files=files,
        preprocessing=steps | {"padding_id": vocabulary.padding, "bag": bag},
        target_names=read.target_names,
        vocabulary=vocabulary,
    ).fingerprinted()
    # Other words can give the same ids, and an attack's trigger tells them apart.
    digest = sha256(f"{dataset.fingerprint}{steps!a}".encode())
    return replace(dataset, fingerprint=digest.hexdigest()[:12])


def _refuse(why: str, **settings: object) -> None:
    for name, value in settings.items():
        if value is not None:
            raise InputError(f"dataset.{name} has no effect {why}")


def _vocabulary(tokenizer: str | None, size: int | None, predicts_tokens: bool) -> Vocabulary:
    tokenizer = tokenizer or ("characters" if predicts_tokens else "words")
    if tokenizer in ("words", "characters"):
        return Counted(tokenizer == "words", size or _MOST_TOKENS)
    _refuse("with a pretrained tokenizer", vocabulary_size=size)
    return Pretrained(tokenizer)


def _read_plain(files: Sequence[Path], encoding: str, speakers: bool | None) -> _Texts:
    texts, is_test, names = [], [], []
    for at, file in enumerate(files):
        text = read_text(file, encoding)
        check_fits(f"the tokens of {file}", 8 * len(text))
        speeches = by_speaker(file, text, speakers)
        speakers = speeches is not None  # The test file is read as the training one was.
        for name, said in (speeches or {"": text}).items():
            texts.append(said)
            is_test.append(at > 0)
            names.append(name)
    return _Texts(texts, is_test, np.array(names, object) if speakers else None)


def _read_rows(
    files: Sequence[Path],
    dialect: Dialect,
    text_column: Column,
    labelling: Sequence[Column],
    client_column: Column | None,
    drop_gaps: Sequence[Column],
    numeric_labels: bool,
    classes: Classes | None,
) -> _Texts:
    sheets, texts, is_test = [], [], []
    for file in files:
        sheet = open_table(file, text_column, dialect, setting="dataset.text_column")
        text, labels = sheet.key(text_column), list(map(sheet.key, labelling))
        clients = [] if client_column is None else [sheet.key(client_column)]
        if len({text, *labels, *clients}) <= len(labels) + len(clients):
            raise InputError("the dataset's settings name one column twice")
        roles, dropping = [*labels, *clients], list(map(sheet.key, drop_gaps))
        others = set(sheet.header.headings) - {*roles, *dropping, text}
        sheet.settle(roles, others, prose={text, *dropping, *others} - set(roles))
        drop_or_refuse_gaps(sheet, dropping, roles)
        if (sheet.cells[text] == "").all():
            raise InputError(f"{file}: column '{text}' has no text")
        if empty := int((sheet.cells[text] == "").sum()):
            logger.warning(
                "%s: %d texts are empty; dataset.drop_gaps=[%s] drops them", file, empty, text
            )
        sheets.append(sheet)
        # The test file has the same columns, wherever they stand in it.
        text_column, labelling, drop_gaps = text, labels, dropping
        client_column = clients[0] if clients else None
        texts += sheet.cells[text].tolist()
        is_test += [len(sheets) > 1] * len(sheet.cells)
    return _Texts(
        texts,
        is_test,
        read_names(sheets, clients[0], are_clients=True) if clients else None,
        read_labels(sheets, labels, numeric_labels, classes) if labels else None,
        [sheet.header.headings[name] for name in labels] if labels and numeric_labels else None,
    )


def _openings(
    source: Path, texts: Sequence[str], vocabulary: Vocabulary, length: int
) -> tuple[list[Sequence[Token]], list[int]]:
    """The samples, and the number of the text that each is from."""
    samples, cut = [], 0
    for text in texts:
        tokens = vocabulary.split(text)
        samples.append(tokens[:length])
        cut += len(tokens) > length
    if cut:
        logger.info("%s: dataset.max_length cuts %d of the %d texts", source, cut, len(texts))
    return samples, list(range(len(texts)))


def _windows(
    source: Path, texts: Sequence[str], vocabulary: Vocabulary, length: int
) -> tuple[list[Sequence[Token]], list[int]]:
    """Each starts with the last token of the one before, so no token is predicted twice."""
    samples, sources = [], []
    for at, text in enumerate(texts):
        tokens = vocabulary.split(text)
        for start in range(0, len(tokens) - 1, length):
            samples.append(tokens[start : start + length + 1])
            sources.append(at)
    return samples, sources
