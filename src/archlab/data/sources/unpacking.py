"""Images that come packed in one file are unpacked into the cache, and then read as any others."""

import re
import shutil
import zlib
from collections.abc import Callable
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from archlab.data.cache import cache_dir, check_room, remembered, stamp
from archlab.errors import InputError


def unpacked(file: Path, size: int, write: Callable[[Path], None]) -> Path:
    """The folder that `write` has filled. It is named after the file."""
    folder = cache_dir() / "unpacked" / stamp([file]) / file.name

    def unpack(scratch: Path) -> bool:
        check_room(size, f"the images in {file.name}")
        write(scratch)
        shutil.rmtree(folder, ignore_errors=True)
        folder.parent.mkdir(parents=True, exist_ok=True)
        scratch.rename(folder)
        return True

    remembered(("unpacked", str(folder.parent.name)), unpack, lambda _: folder.is_dir())
    return folder


def unzipped(file: Path) -> Path:
    try:
        with ZipFile(file) as archive:
            return unpacked(file, sum(member.file_size for member in archive.infolist()), archive.extractall)
    except (BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{file} can't be unzipped ({error})", "source") from None


def name_of(path: str, root: str) -> str:
    """A path from the source, which is the same wherever that and the cache are."""
    if path.startswith(f"{root}/"):
        return path[len(root) + 1 :]
    return re.sub(r"^.*/unpacked/[0-9a-f]{32}/", "", path)
