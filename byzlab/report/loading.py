"""Result folders as a table."""

import json
from pathlib import Path

import pandas as pd
import yaml


def load(results_dir: str | Path) -> pd.DataFrame:
    """One row per run."""
    records = []
    for path in sorted(Path(results_dir).rglob("summary.json")):
        config = yaml.safe_load(path.with_name("config.yaml").read_bytes())
        records.append(config | json.loads(path.read_bytes()) | {"path": str(path.parent)})
    return pd.json_normalize(records)
