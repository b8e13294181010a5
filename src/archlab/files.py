"""Writes files so that a crash or a full disk leaves the old content or the new, never a part."""

import errno
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from archlab.errors import InputError, StudyError

PARTIAL = ".partial"
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_UNUSABLE = (
    errno.EACCES,
    errno.EPERM,
    errno.EROFS,
    errno.EEXIST,
    errno.ENOTDIR,
    errno.EISDIR,
    errno.ENAMETOOLONG,
)


def local(path: str | Path) -> Path:
    if re.match(r"[A-Za-z][\w+]+:/", str(path)):
        raise InputError(
            f"{path} is a URL, and archlab writes to folders; mount it, or copy the files afterwards"
        )
    return Path(path)


def write_atomically(path: Path, content: bytes | str) -> None:
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def errors_explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in _UNUSABLE and error.filename:
            place = Path(error.filename).parent if str(error.filename).endswith(PARTIAL) else error.filename
            raise InputError(f"{place} can't be used: {error.strerror}") from None
        if error.errno not in DISK_FULL:
            raise
        raise StudyError(
            f"the disk is full ({error.strerror}), so the study has stopped. No finished trial is lost: "
            "free some space, and run the same command to resume"
        ) from None
