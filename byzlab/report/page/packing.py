"""Data as the page holds it: JSON, gzipped, in base64. No user's text can be read as markup."""

import base64
import gzip
import json
from typing import Any


def packed(value: Any) -> str:
    return packed_bytes(json.dumps(value, separators=(",", ":"), allow_nan=False).encode())


def packed_bytes(data: bytes) -> str:
    return base64.b64encode(gzip.compress(data, compresslevel=6, mtime=0)).decode()
