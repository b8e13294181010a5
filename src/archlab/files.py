"""Writes files so that a crash or a full disk leaves the old content or the new, never a part."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from archlab.errors import InputError, StudyError

PARTIAL = ".partial"
DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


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
def write_errors_explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EROFS, errno.EEXIST, errno.ENOTDIR) and error.filename:
            raise InputError(f"{error.filename} can't be used: {error.strerror}") from None
        if error.errno not in DISK_FULL:
            raise
        raise StudyError(
            f"the disk is full ({error.strerror}), so the study has stopped. No finished trial is lost: "
            "free some space, and run the same command to resume"
        ) from None
