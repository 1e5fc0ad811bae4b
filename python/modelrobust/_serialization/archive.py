"""`save` and `load`: a zip archive of one JSON document and NumPy arrays."""

import hashlib
import json
import os
import zipfile
from typing import Any, BinaryIO

import numpy as np

from modelrobust._serialization.atomic_write import open_atomic
from modelrobust._serialization.migrations import FORMAT_VERSION, migrate_document
from modelrobust._serialization.objects import read_object, wrap_read_errors, write_object

_DOCUMENT_NAME = "model.json"
_FORMAT_NAME = "modelrobust"
_DIGEST_SIZE = 64  # the archive's comment: the hexadecimal SHA-256 of all preceding bytes
_END_RECORD_SIZE = 22  # of a zip archive without a comment
_CHUNK_SIZE = 2**20


def save(fit: Any, path: str | os.PathLike[str]) -> None:
    """Write a fit to a file as plain data, training rows included.

    Parameters
    ----------
    fit : estimator or ManyFits
        A fitted estimator, or a result of `fit_many`.
    path : str or path-like
        The destination. An existing file is replaced atomically, and keeps its mode and, where
        permitted, its owner and group.

    Raises
    ------
    TypeError
        If `fit` is an instance of a subclass, or has group keys of an unsupported type.
    OSError
        If `path` cannot be written, or exists and is not a regular file.
    """
    arrays: dict[str, Any] = {}

    def store(array: Any) -> str:
        name = f"arrays/{len(arrays)}.npy"
        arrays[name] = np.asarray(array)
        return name

    data = write_object(fit, store)
    document = json.dumps(
        {"format": _FORMAT_NAME, "version": FORMAT_VERSION, "object": data}, allow_nan=False
    )
    with wrap_read_errors("Cannot save this fit, because the file would not load"):
        read_object(json.loads(document)["object"], arrays.__getitem__)
    with open_atomic(path) as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.comment = bytes(_DIGEST_SIZE)
            archive.writestr(zipfile.ZipInfo(_DOCUMENT_NAME), document)
            for name, array in arrays.items():
                with archive.open(name, "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
        file.write(_compute_digest(file))


def load(path: str | os.PathLike[str]) -> Any:
    """Read a file that `save` wrote. Nothing in the file is executed.

    Parameters
    ----------
    path : str or path-like
        The file, from this release or an earlier one.

    Returns
    -------
    estimator or ManyFits
        The fitted object.

    Raises
    ------
    ValueError
        If the file is truncated, damaged, of another type or from a newer release.
    """
    with (
        open(path, "rb") as file,
        wrap_read_errors(f"Cannot load {os.fspath(path)!r}"),
        zipfile.ZipFile(file) as archive,
    ):
        _verify_archive(file, archive)
        document = json.loads(archive.read(_DOCUMENT_NAME))
        if document["format"] != _FORMAT_NAME:
            raise ValueError("it was not written by modelrobust.save")

        def fetch(name: str) -> Any:
            with archive.open(name) as member:
                array = np.lib.format.read_array(member, allow_pickle=False)
                if member.read(1):
                    raise ValueError(f"{name} is longer than its header declares")
                return array

        return read_object(migrate_document(document)["object"], fetch)


def _verify_archive(file: BinaryIO, archive: zipfile.ZipFile) -> None:
    # Without compression, a small file cannot expand into a huge one.
    if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
        raise ValueError("it has compressed members, which modelrobust.save does not write")
    file.seek(-_END_RECORD_SIZE, os.SEEK_END)
    end_record = file.read()
    if end_record.startswith(b"PK\5\6") and end_record.endswith(b"\0\0"):
        is_intact = archive.testzip() is None  # format 1, or repacked: only the members' CRCs
    else:
        is_intact = _compute_digest(file) == file.read()
    if not is_intact:
        raise ValueError("its checksum does not match, so it is damaged")


def _compute_digest(file: BinaryIO) -> bytes:
    """Hash the bytes before the comment, and leave the file position at the comment."""
    size, digest = file.seek(0, os.SEEK_END) - _DIGEST_SIZE, hashlib.sha256()
    file.seek(0)
    for start in range(0, size, _CHUNK_SIZE):
        digest.update(file.read(min(_CHUNK_SIZE, size - start)))
    return digest.hexdigest().encode()
