"""Where the images are that a table names. One reading serves all rows, so a missing file is never another's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from operator import eq
from os.path import normpath
from pathlib import Path

from archlab.data.sources.base import some, split_named
from archlab.data.sources.tree import Tree
from archlab.data.splits import TRAIN
from archlab.errors import InputError

SAMPLE = 100

Cell = tuple[str, int | None]  # a path or id as it is written, and its row's split


@dataclass(frozen=True)
class Locator:
    root: Path  # all images are below it
    walk: Callable[[], Tree]
    beside: bool  # whether paths that lead from the table to files are taken as they are

    @cached_property
    def tree(self) -> Tree:
        return self.walk()

    def paths(self, table: Path, cells: Sequence[Cell], origin: int | None) -> list[str] | None:
        """None if fewer than half of the images are found. `origin` is the split that the table is about."""
        cells = [(text.replace("\\", "/"), split) for text, split in cells]
        sample = cells[:: 1 + len(cells) // SAMPLE]
        if self.beside and 2 * sum(_is_file(table.parent / text) for text, _ in sample) >= len(sample):
            return [normpath(table.parent / text) for text, _ in cells]
        ranked = []
        for base, dropped in self._starts(sample):
            read = self._reading(base, dropped)
            if 2 * len(found := {path for path in map(read, sample) if path in self.tree.by_path}) >= len(
                sample
            ):
                wanted = {origin or TRAIN if split is None else split for _, split in sample} | {None}
                fits = all(self._split_of(path) in wanted for path in found)
                near = isinstance(base, str) and Path(base).is_relative_to(table.parent)
                ranked.append(
                    ((fits, len(found), base is not None, near), list(map(read, sample)), read, base)
                )
        if not ranked:
            return None
        rank, paths, read, _ = max(ranked, key=lambda item: item[0])
        if any(other[0] == rank and other[1] != paths for other in ranked):
            rivals = sorted({str(base) for other, *_, base in ranked if other == rank})
            raise InputError(
                f"the images of {table} could be those in {some(rivals, 3)}; write `images: FOLDER`", "source"
            )
        return list(map(read, cells))

    def _starts(self, sample: Sequence[Cell]) -> list[tuple[str | dict[int, str] | None, int]]:
        """The folders that paths may start from, each with the number of their parts to drop.

        Each split may have its own folder, and None stands for wherever a file has that name.
        """
        starts: dict[tuple[str, int], None] = {}
        named = [(text, self.tree.by_name.get(text.rpartition("/")[2], ())) for text, _ in sample]
        for text, paths in [each for each in named if each[1]][:: 1 + len(sample) // 8]:
            written = text.split("/")[:-1]
            for parts in (path.split("/")[:-1] for path in paths):
                shared = len(list(takewhile(bool, map(eq, written[::-1], parts[::-1]))))
                starts["/".join(parts[: len(parts) - shared]), len(written) - shared] = None
        by_split = {split: base for base, _ in starts if (split := self._split_of(f"{base}/")) is not None}
        each = [(by_split, min(dropped for _, dropped in starts))] if len(by_split) > 1 else []
        bare = [(None, 0)] if not any("/" in text for text, _ in sample) else []
        return [*starts, *each * all(split is not None for _, split in sample), *bare]

    def _reading(self, base: str | dict[int, str] | None, dropped: int) -> Callable[[Cell], str]:
        def read(cell: Cell) -> str:
            text, split = cell
            if base is None:
                paths = self.tree.by_name.get(text, ())
                return paths[0] if len(paths) == 1 else f"{self.root}/**/{text}"
            folder = base if isinstance(base, str) else base.get(split or TRAIN, self.root)
            path = f"{folder}/{text.split('/', dropped)[-1]}"
            return self.tree.by_path.get(path, path)

        return read

    def _split_of(self, path: str) -> int | None:
        folders = path.removeprefix(str(self.root)).split("/")[:-1]
        return next((split for folder in folders if (split := split_named(folder)) is not None), None)


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # such as a cell that is too long for a name
        return False
