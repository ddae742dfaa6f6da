"""The errors of Hydra, OmegaConf and YAML, each as one line."""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from glob import escape
from itertools import chain
from pathlib import Path

import yaml
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf.errors import (
    ConfigAttributeError,
    ConfigKeyError,
    MissingMandatoryValue,
    OmegaConfBaseException,
)

from byzlab.config.options import CHAINED_GROUPS, INNER_OPTIONS, option_names, option_node
from byzlab.errors import InputError, unknown

MISSING_KEY = ConfigAttributeError, ConfigKeyError  # a path's last key, and one before it

_EXTRAS = {
    "hydra/launcher/ray": "ray",
    "hydra/launcher/submitit_local": "slurm",
    "hydra/launcher/submitit_slurm": "slurm",
}


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise explain(error) from error


def explain(error: BaseException) -> InputError:
    if isinstance(error, InputError):
        return error
    if isinstance(error, MissingConfigException) and error.missing_cfg_file:
        group, _, option = error.missing_cfg_file.rpartition("/")
        if extra := _EXTRAS.get(error.missing_cfg_file):
            return missing_extra(f"the {option} launcher", extra)
        name = escape(f"{error.missing_cfg_file}.yaml")
        for file in chain(Path().glob(name), Path().glob(f"*/{name}")) if group else ():
            folder = shlex.quote(str(file.parents[group.count("/") + 1]))
            return InputError(f"unknown {group} '{option}'; for {file}, add --config-dir {folder}")
        if error.options:
            return unknown(group, option, error.options)
    if isinstance(error, OverrideParseException) and "See http" in str(error):
        key, equals, value = str(error.override).partition("=")
        if equals and re.fullmatch(r"[+~]*[\w./@-]+", key, re.ASCII):
            return InputError(f"cannot read the value of {key}: {how_to_quote(key, value)}")
        reason = str(error).partition("\n")[0]
        return InputError(f"cannot read {error.override!r} as key=value: {reason}")
    if isinstance(error, MissingMandatoryValue):
        return InputError(f"{error.full_key} has no default and must be set")
    if isinstance(error, MISSING_KEY) and error.parent_node is not None:
        parent = str(error.full_key).rpartition(".")[0]
        if not error.parent_node and parent in map(".".join, INNER_OPTIONS.items()):
            form = shlex.quote(f"{parent}={{name:NAME,{error.key!s}:VALUE}}")
            return InputError(f"{parent} takes its parameters with its name, as in {form}")
        is_users = not str(error.parent_node.get("_target_", "byzlab.")).startswith("byzlab.")
        options = option_names(parent) if parent and not is_users else []
        owners = [name for name in options if error.key in option_node(parent, name)]
        if parent in CHAINED_GROUPS:  # A stage's parameters lie under its name.
            owners = [name for name in options if name == error.key]
        if owners:
            return InputError(f"{error.full_key} needs {parent}={' or '.join(owners)}")
        prefix = f"{parent}." if parent else ""
        siblings = [key for key in error.parent_node if key not in ("_target_", "hydra")]
        found = unknown("setting", str(error.full_key), (prefix + key for key in siblings))
        hint = f" (for a parameter that your YAML file lacks, type +{error.full_key}=VALUE)"
        return InputError(f"{found}{hint * is_users}")
    if error.__cause__ and (isinstance(error.__cause__, MISSING_KEY) or not str(error)):
        return explain(error.__cause__)
    message = re.split(r"\n\s*(?:Config search path|See https?://|full_key:)", str(error))[0]
    return InputError(" ".join(message.split()))


def how_to_quote(key: str, value: str) -> str:
    """Hydra wants quotes of its own, which the shell must be made to pass on."""
    quoted = QuotedString(value, Quote.double).with_quotes()
    return f"if it is text, quote it twice, as in {shlex.quote(f'{key}={quoted}')}"


def missing_extra(feature: str, extra: str) -> InputError:
    return InputError(f"{feature} needs an extra: run pip install '.[{extra}]' in byzlab's clone")
