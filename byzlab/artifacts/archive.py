"""An artifact's file: a ZIP archive of plain files, which its manifest lists with their hashes."""

import json
import shutil
import stat
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from pydantic import ValidationError

from byzlab.artifacts.manifest import FORMAT_VERSION, MANIFEST, Manifest, is_inside
from byzlab.config.documents import reason_of
from byzlab.core.files import replacing, sha256_of
from byzlab.errors import InputError

MOST_BYTES = 2 << 30  # unpacked
MOST_BYTES_A_FILE = 256 << 20
MOST_FILES = 200_000

_UNREADABLE = BadZipFile, zlib.error, EOFError, ValueError, RuntimeError


def write_artifact(folder: Path, manifest: Manifest, destination: Path) -> None:
    """No member has an owner, a time or a mode of the author's, so equal files give equal bytes."""
    files = {p.relative_to(folder).as_posix(): p for p in sorted(folder.rglob("*")) if p.is_file()}
    manifest = manifest.model_copy(update={"files": {n: sha256_of(p) for n, p in files.items()}})
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1) + "\n", encoding="utf-8")
    files = {MANIFEST: folder / MANIFEST, **files}
    try:
        _check_names(list(files))
        _check_sizes({name: path.stat().st_size for name, path in files.items()})
    except ValueError as error:
        raise InputError(f"the artifact would be refused, since {error}") from error
    destination.parent.mkdir(parents=True, exist_ok=True)
    with replacing(destination) as file, ZipFile(file, "w") as archive:
        for name, path in files.items():
            member = ZipInfo(name)
            member.create_system, member.external_attr = 3, (stat.S_IFREG | 0o644) << 16
            archive.writestr(member, path.read_bytes(), ZIP_DEFLATED)


def unpack_artifact(file: Path, folder: Path) -> Manifest:
    """Into an empty folder. Every name and size is checked before anything is written."""
    if not file.is_file():
        raise InputError(f"{file} is not a file")
    try:
        with ZipFile(file) as archive:
            members = _members(archive.infolist())
            manifest = _manifest(archive, members)
            for name, member in members.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member) as packed, (folder / name).open("xb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
                if name != MANIFEST and sha256_of(folder / name) != manifest.files[name]:
                    raise ValueError(f"{name} does not have the hash that its manifest lists")
    except BadZipFile as error:
        raise InputError(f"{file} is damaged, or is no artifact: {error}") from error
    except _UNREADABLE as error:
        raise InputError(f"{file} is refused: {reason_of(error)}") from error
    except OSError as error:
        raise InputError(f"cannot unpack {file}: {error.strerror}") from error
    return manifest


def _members(entries: Sequence[ZipInfo]) -> dict[str, ZipInfo]:
    for entry in entries:
        name = entry.orig_filename
        if not is_inside(name.removesuffix("/")):
            raise ValueError(f"the name {name!r} points outside it")
        kind = stat.S_IFDIR if entry.is_dir() else stat.S_IFREG
        if stat.S_IFMT(entry.external_attr >> 16) not in (0, kind):
            raise ValueError(f"{name} is a link, or another special file")
        if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):  # Others unpack without bound.
            raise ValueError(f"{name} is compressed by another method than deflate")
    files = [entry for entry in entries if not entry.is_dir()]
    _check_sizes({entry.filename: entry.file_size for entry in files})
    _check_names([entry.filename for entry in files])
    return {entry.filename: entry for entry in files}


def _check_names(names: Sequence[str]) -> None:
    """Some file systems ignore case."""
    taken = {str(parent).casefold() for name in names for parent in PurePosixPath(name).parents}
    for name in names:
        if not is_inside(name):
            raise ValueError(f"the name {name!r} points outside it")
        if name.casefold() in taken:
            raise ValueError(f"it holds {name} twice")
        taken.add(name.casefold())


def _check_sizes(sizes: Mapping[str, int]) -> None:
    """`zipfile` reads no further than a member's stated size."""
    if len(sizes) > MOST_FILES:
        raise ValueError(f"it holds more than {MOST_FILES:,} files")
    if sum(sizes.values()) > MOST_BYTES:
        raise ValueError(f"it unpacks to more than {MOST_BYTES >> 20} MiB")
    for name, size in sizes.items():
        if size > MOST_BYTES_A_FILE:
            raise ValueError(f"{name} unpacks to more than {MOST_BYTES_A_FILE >> 20} MiB")


def _manifest(archive: ZipFile, members: Mapping[str, ZipInfo]) -> Manifest:
    if MANIFEST not in members:
        raise ValueError(f"it has no {MANIFEST}, so it is no artifact")
    with archive.open(members[MANIFEST]) as packed:
        fields = json.loads(packed.read(MOST_BYTES_A_FILE))
    match fields:
        case {"artifact_version": int(version)} if version > FORMAT_VERSION:
            raise ValueError("it was written by a newer byzlab")
    try:
        manifest = Manifest.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        raise ValueError(f"in {MANIFEST}, {list(fault['loc'][:1])}: {fault['msg']}") from error
    if unlisted := members.keys() - {MANIFEST, *manifest.files}:
        raise ValueError(f"its manifest does not list {min(unlisted)}")
    if missing := manifest.files.keys() - members.keys():
        raise ValueError(f"it lacks {min(missing)}")
    return manifest
