"""Replace a file atomically and durably."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO


@contextmanager
def open_atomic(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` if the block succeeds. Follows symbolic links."""
    exists = os.path.exists(path)
    if exists and not os.path.isfile(path):
        error = IsADirectoryError if os.path.isdir(path) else FileExistsError
        raise error(f"Cannot save to {os.fspath(path)}: it exists and is not a regular file.")
    target = Path(os.path.realpath(path, strict=os.path.ALLOW_MISSING))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {target}: its directory does not exist.")
    temporary = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        # Private until it has the target's permissions, so that no other user can open it first.
        opener = partial(os.open, mode=0o600 if exists else 0o666)
        with open(temporary, "x+b", opener=opener) as file:
            if exists:
                _copy_permissions(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)
    with suppress(PermissionError):  # a write-only directory, or Windows, cannot be opened
        descriptor = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _copy_permissions(source: Path, destination: Path) -> None:
    if os.name == "posix":
        status = source.stat()
        for user, group in ((-1, status.st_gid), (status.st_uid, -1)):  # either may be refused
            with suppress(OSError):
                os.chown(destination, user, group)
    shutil.copystat(source, destination)  # the mode and, on Linux, the access control list
