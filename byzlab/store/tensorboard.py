"""A run's numbers as TensorBoard scalars."""

import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from numbers import Real
from typing import Any

from byzlab.config.hydra_errors import missing_extra
from byzlab.store.folder import RunFolder

# Fields that hold named numbers; the other mappings are by client, and would be a chart for each.
_NESTED = re.compile("attack|defence|client_(?!tests).*")
_NOT_SCALARS = ("round", "format_version")


def require_tensorboard() -> None:
    if find_spec("tensorboard") is None:
        raise missing_extra("tensorboard=true", "tensorboard")


@contextmanager
def scalar_log(folder: RunFolder) -> Iterator[Callable[[Mapping[str, Any]], None]]:
    """Write the rounds logged so far afresh, so that a resumed run has each round once."""
    from torch.utils.tensorboard import SummaryWriter

    def write(row: Mapping[str, Any]) -> None:
        named = [key for key in row if _NESTED.fullmatch(key) and isinstance(row[key], Mapping)]
        nested = {f"{key}/{name}": value for key in named for name, value in row[key].items()}
        for tag, value in {**row, **nested}.items():
            if isinstance(value, Real) and tag not in _NOT_SCALARS:
                writer.add_scalar(tag, float(value), row["round"])

    shutil.rmtree(folder.tensorboard, ignore_errors=True)
    with SummaryWriter(str(folder.tensorboard), flush_secs=10) as writer:
        for row in folder.read_rounds():
            write(row)
        yield write
