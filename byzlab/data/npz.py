"""Arrays saved by `numpy.savez`."""

import zlib
from dataclasses import replace
from math import prod
from pathlib import Path
from tokenize import TokenError
from zipfile import BadZipFile, ZipFile, ZipInfo

import numpy as np
import torch
from numpy.lib import format as npy

from byzlab.config.ranges import PositiveCount
from byzlab.data.dataset import Dataset
from byzlab.data.download import find
from byzlab.data.labels import GAPS
from byzlab.data.limits import check_fits
from byzlab.data.samples import TestShare, dataset_of, is_image_bytes
from byzlab.errors import InputError

_EXACT_IN_FLOAT32 = 1 << 24


def npz_dataset(
    data_dir: Path,
    path: str,
    test_share: TestShare = None,
    numeric_labels: bool = False,
    num_classes: PositiveCount | None = None,
) -> Dataset:
    """`x`, `y` and optionally `client`; or each of those with `_train` and `_test`, as in Keras."""
    file = find(path, data_dir)
    arrays = read_arrays(file)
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
    for kind in kinds[1:]:
        _refuse_gaps(file, kind, joined[kind])
    inputs = joined["x"]
    if inputs.dtype.kind in "iu" and not is_image_bytes(inputs):
        # Signed and wide, so that a model's own arithmetic, such as x - 128, doesn't wrap around.
        inputs = inputs.astype(np.int32 if np.can_cast(inputs.dtype, np.int32) else np.int64)
    clients = joined["client"].ravel() if "client" in joined else None
    if clients is not None and len(clients) != len(inputs):
        raise InputError(f"{file} needs one client a sample")
    num_test = len(arrays["x_test"]) if is_split else None
    dataset = dataset_of(
        file, inputs, joined["y"], clients, num_test, test_share, num_classes, numeric_labels
    )
    # Counts are the same data whether they are saved as integers or as floats.
    is_exact = -_EXACT_IN_FLOAT32 <= inputs.min() <= inputs.max() <= _EXACT_IN_FLOAT32
    hashed = dataset.with_inputs(torch.float32) if is_exact else dataset
    return replace(dataset, files=[file], fingerprint=hashed.fingerprinted().fingerprint)


def read_arrays(file: Path) -> dict[str, np.ndarray]:
    try:
        with ZipFile(file) as archive:
            members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
            check_fits(str(file), sum(_loaded_size(archive, member) for member in members))
            arrays = {}
            for member in members:
                with archive.open(member) as stream:
                    name = member.filename.removesuffix(".npy").lower()
                    arrays[name] = np.atleast_1d(npy.read_array(stream))
            return arrays
    except InputError:
        raise
    except (
        OSError,
        ValueError,
        EOFError,
        RuntimeError,
        TokenError,
        BadZipFile,
        zlib.error,
    ) as error:
        reason = str(error).partition("\n")[0][:200]
        raise InputError(f"{file} is not a whole .npz file of plain arrays: {reason}") from error


def _loaded_size(archive: ZipFile, member: ZipInfo) -> int:
    """In bytes, from the header alone: NumPy would allocate whatever that claims."""
    with archive.open(member) as stream:
        is_first_version = npy.read_magic(stream) == (1, 0)
        read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, _, dtype = read(stream)
    if not dtype.hasobject and not 0 <= prod(shape) * dtype.itemsize <= member.file_size:
        raise ValueError(
            f"{member.filename} claims {dtype}{list(shape)} but holds {member.file_size:,} bytes"
        )
    return prod(max(side, 1) for side in shape) * max(dtype.itemsize, 4)


def _refuse_gaps(file: Path, name: str, values: np.ndarray) -> None:
    if values.dtype.kind in "SU" and (is_gap := np.isin(values.astype(str), ["", *GAPS])).any():
        at = np.argwhere(is_gap)[0]
        raise InputError(
            f"{file}: {name} of sample {at[0]} is {str(values.astype(str)[*at])!r}, a gap: "
            "leave the sample out, or use another name"
        )
