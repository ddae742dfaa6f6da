"""Hugging Face's libraries, which are an extra, and the models that they fetch."""

from importlib import import_module
from pathlib import Path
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
    transformers = library("transformers")
    transformers.logging.disable_progress_bar()
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()  # It would warn that a new head is untrained.
    try:
        return getattr(transformers, auto_class).from_pretrained(
            str(Path(name).expanduser()) if name.startswith("~") else name,
            trust_remote_code=False,
            **options,
        )
    except ImportError as error:
        raise InputError(f"{name} needs a library that is missing: {_INSTALL}") from error
    except (OSError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0][:300]
        raise InputError(f"cannot load {name} as an {auto_class}: {reason}") from error
    finally:
        transformers.logging.set_verbosity(verbosity)
