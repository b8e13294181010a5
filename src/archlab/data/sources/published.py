"""Finding a published data set's files, and downloading them if they are nowhere."""

import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from archlab.data.cache import cache_dir, workspace
from archlab.data.sources.base import Progress
from archlab.errors import InputError


@dataclass(frozen=True)
class Release:
    """The files of a published data set."""

    torchvision_class: str
    homepage: str
    files: tuple[str, ...]
    folder: str = ""  # where torchvision puts them, below its root
    tarball: str = ""

    def find(self, root: Path) -> list[Path]:
        if self.tarball and root.is_file():
            return [root]
        for folder in (root, root / self.folder, root / Path(self.folder).name):
            for names in (self.files, [name.removesuffix(".gz") for name in self.files]):
                if all((folder / name).is_file() for name in names):
                    return [folder / name for name in names]
        return [root / self.tarball] if (root / self.tarball).is_file() else []

    @property
    def wanted(self) -> str:
        return f"{self.tarball or ', '.join(self.files)} (from {self.homepage})"


def locate(name: str, release: Release, root: str | None, progress: Progress) -> list[Path]:
    """The release's files: those under `root` if there is one, else those that were or are now downloaded."""
    if root is not None:
        if files := release.find(Path(root).expanduser().absolute()):
            return files
        raise InputError(
            f"{root} doesn't hold {name}; put {release.wanted} there, or leave root out to download it",
            "root",
        )
    folder = cache_dir() / "downloads" / name
    if not release.find(folder):
        with workspace(f"download-{name}") as scratch:
            if not release.find(folder):
                progress(f"Downloading {name} to {folder}")
                try:
                    _download(release, scratch)
                except Exception as error:  # urllib, http, ssl and torchvision each have their own
                    raise InputError(
                        f"can't download {name} ({' '.join(str(error).split())}); put {release.wanted} "
                        f"in {folder}, or set root to a folder that has the data",
                        "source",
                    ) from None
                folder.mkdir(parents=True, exist_ok=True)
                for file in release.find(scratch):
                    file.replace(folder / file.name)
    return release.find(folder)


def _download(release: Release, root: Path) -> None:
    """torchvision knows the mirrors, and checks each file's published checksum before it opens it."""
    from torchvision import datasets

    dataset = getattr(datasets, release.torchvision_class)
    with redirect_stdout(sys.stderr):
        if dataset is datasets.SVHN:
            for url, file, md5 in dataset.split_list.values():
                if file in release.files:
                    datasets.utils.download_url(url, root, file, md5)
        else:
            dataset(root, download=True)
