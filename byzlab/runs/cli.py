"""The `byzlab` command, which `python main.py` also calls."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from byzlab.config.composition import admit_config_dir, admit_modules, plain_errors, to_plain
from byzlab.errors import InputError


def main() -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then leaves its errors to us.
    with _one_line_errors(), plain_errors():
        hydra.main("pkg://conf", "config", version_base="1.3")(_job)()


@contextmanager
def _one_line_errors() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        print("interrupted: the same command resumes it", file=sys.stderr)
        sys.exit(130)


@_one_line_errors()  # Hydra would print a line of its own first.
def _job(composed: DictConfig) -> None:
    # Imported here, so that --help and a misspelt option don't wait for torch.
    from byzlab.runs.api import run_config
    from byzlab.runs.display import closing_summary

    logging.basicConfig(format="%(message)s")
    logging.getLogger("byzlab").setLevel(logging.INFO)
    runtime = HydraConfig.get().runtime
    admit_modules(Path(runtime.cwd))
    for source in runtime.config_sources:
        if source.provider == "command-line":
            admit_config_dir(Path(source.path))
    print(closing_summary(run_config(to_plain(composed, runtime.choices))))
