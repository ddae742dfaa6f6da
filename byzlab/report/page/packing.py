"""Data as the page holds it: JSON, gzipped, in base64. No user's text can be read as markup."""

import base64
import gzip
import json
import math
from typing import Any


def short(value: Any, digits: int) -> float | None:
    is_number = isinstance(value, int | float) and math.isfinite(value)
    return float(f"{value:.{digits}g}") if is_number else None


def packed(value: Any) -> str:
    return packed_bytes(json.dumps(value, separators=(",", ":"), allow_nan=False).encode())


def packed_bytes(data: bytes) -> str:
    return base64.b64encode(gzip.compress(data, compresslevel=6, mtime=0)).decode()
