"""Hugging Face's libraries, which are an extra, and the models that they fetch."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any

from byzlab.errors import InputError

_INSTALL = "run pip install '.[pretrained]' in byzlab's clone"


def library(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError as error:
        raise InputError(f"pretrained models need {error.name or name}: {_INSTALL}") from error


def from_hub(auto_class: str, name: str, **options: Any) -> Any:
    """`name` is a folder, or a model on the hub. None of the model's own code is run."""
    with hub_errors(name):
        loader = getattr(library("transformers"), auto_class)
        return loader.from_pretrained(name, trust_remote_code=False, **options)


@contextmanager
def hub_errors(name: str) -> Iterator[None]:
    """In one line, and without the warning that a new classifier is untrained."""
    logging = library("transformers").logging
    damaged = library("safetensors").SafetensorError
    verbosity = logging.get_verbosity()
    logging.disable_progress_bar()
    logging.set_verbosity_error()
    try:
        yield
    except (ImportError, OSError, ValueError, damaged) as error:
        reason = str(error).strip().partition("\n")[0][:300]
        raise InputError(f"cannot load {name}: {reason}") from error
    finally:
        logging.set_verbosity(verbosity)
