"""Arrays saved by `numpy.savez`."""

import zlib
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.lib.npyio import NpzFile

from byzlab.data.dataset import Dataset
from byzlab.data.download import find
from byzlab.data.samples import TestShare, dataset_of, is_image_bytes
from byzlab.errors import InputError


def npz_dataset(
    data_dir: Path, path: str, test_share: TestShare = None, numeric_labels: bool = False
) -> Dataset:
    """`x`, `y` and optionally `client`; or each of those with `_train` and `_test`, as in Keras."""
    file = find(path, data_dir)
    try:
        with file.open("rb") as opened, NpzFile(opened) as archive:
            arrays = {name.lower(): np.atleast_1d(archive[name]) for name in archive}
    except (OSError, ValueError, EOFError, BadZipFile, zlib.error) as error:
        raise InputError(f"{file} is not a whole .npz file of plain arrays: {error}") from error

    is_split = "x_test" in arrays or "y_test" in arrays
    suffixes = ["_train" if "x_train" in arrays else "", *["_test"] * is_split]
    kinds = ["x", "y", *["client"] * any(f"client{end}" in arrays for end in ("", *suffixes))]
    for suffix in suffixes:
        for name in (kind + suffix for kind in kinds):
            if name not in arrays:
                raise InputError(f"{file} has no array named {name}, only {', '.join(arrays)}")
            found, wanted = len(arrays[name]), len(arrays[f"x{suffix}"])
            if found != wanted:
                raise InputError(f"{file} has {found} rows in {name} but {wanted} in x{suffix}")

    joined = {}
    for kind in kinds:
        parts = [arrays[kind + suffix] for suffix in suffixes]
        if len({(part.shape[1:], part.dtype.kind) for part in parts}) > 1:
            forms = " and ".join(f"{part.dtype}{list(part.shape)}" for part in parts)
            raise InputError(f"{file} has training and test {kind} that differ: {forms}")
        joined[kind] = np.concatenate(parts)
    inputs = joined["x"]
    if inputs.dtype.kind in "iu" and not is_image_bytes(inputs):
        inputs = inputs.astype(np.float32)
    clients = joined["client"].ravel() if "client" in joined else None
    if clients is not None and len(clients) != len(inputs):
        raise InputError(f"{file} needs one client a sample")
    num_test = len(arrays["x_test"]) if is_split else None
    dataset = dataset_of(
        file, inputs, joined["y"], clients, num_test, test_share, numeric_labels=numeric_labels
    )
    return replace(dataset, files=[file]).fingerprinted()
