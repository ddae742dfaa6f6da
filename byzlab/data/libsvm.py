"""LIBSVM's format: a label and then `index:value` pairs on each line."""

from dataclasses import replace
from io import BytesIO
from pathlib import Path, PurePosixPath

import numpy as np
from scipy import sparse
from sklearn.datasets import load_svmlight_files
from sklearn.preprocessing import normalize

from byzlab.config.ranges import PositiveCount
from byzlab.core.files import sha256_of
from byzlab.data.dataset import Dataset
from byzlab.data.download import download, find
from byzlab.data.files import read_text
from byzlab.data.limits import check_fits
from byzlab.data.samples import TestShare, dataset_of
from byzlab.errors import InputError


def published_libsvm_dataset(
    data_dir: Path, url: str, sha256: str, test_share: TestShare = None, is_double: bool = False
) -> Dataset:
    """Read a file of LIBSVM's collection from `data_dir/libsvm`, downloading it if missing."""

    def is_sound(file: Path) -> bool:
        return sha256_of(file) == sha256

    path = (data_dir / "libsvm" / PurePosixPath(url).name).absolute()
    if not path.exists():
        download(url, path, is_sound, path.name)
    elif not is_sound(path):
        raise InputError(
            f"{path} differs from the published file: delete it to download it again, "
            "or read it as it is with dataset=libsvm"
        )
    return libsvm_dataset(data_dir, str(path), test_share=test_share, is_double=is_double)


def libsvm_dataset(
    data_dir: Path,
    path: str,
    test_path: str | None = None,
    test_share: TestShare = None,
    num_features: PositiveCount | None = None,
    num_classes: PositiveCount | None = None,
    unit_rows: bool = False,
    numeric_labels: bool = False,
    is_double: bool = False,
) -> Dataset:
    """Indices count from 1, unless a file has an index 0. `unit_rows` scales each to length 1."""
    files = [find(name, data_dir) for name in (path, test_path) if name is not None]
    contents = [BytesIO(read_text(file, "utf-8").encode()) for file in files]
    try:
        parts = load_svmlight_files(contents, n_features=num_features, dtype=np.float64)
    except (ValueError, OverflowError) as error:
        names = " or ".join(map(str, files))
        raise InputError(f"cannot read {names} in LIBSVM's format: {str(error)[:200]}") from error
    rows, width = sum(map(len, parts[1::2])), parts[0].shape[1]
    check_fits(f"{files[0]}, as {rows:,} rows of {width:,} inputs,", 12 * rows * width)
    inputs = sparse.vstack(parts[::2])
    dataset = dataset_of(
        files[0],
        (normalize(inputs) if unit_rows else inputs).toarray(),
        np.concatenate(parts[1::2]),
        num_test=None if test_path is None else len(parts[-1]),
        test_share=test_share,
        num_classes=num_classes,
        numeric_labels=numeric_labels,
        real=np.float64 if is_double else np.float32,
    )
    if unit_rows:
        dataset = replace(dataset, preprocessing={"kind": "unit_rows"})
    if num_features is None and not dataset.test.inputs[:, -1].any():
        dataset = dataset.fitting("the number of features", "set dataset.num_features")
    return replace(dataset, files=files).fingerprinted()
