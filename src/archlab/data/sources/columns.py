"""What a table's columns mean: each image's path, label, split and group."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from archlab.data.images import is_image_name
from archlab.data.sources.base import SPLIT_WORDS, WHOLE, ImageFile, some, split_named, words
from archlab.data.sources.locating import Locator
from archlab.data.sources.tables import Table, named_columns
from archlab.data.spec import FOLDER, DataSpec
from archlab.data.splits import TEST, TRAIN, VAL
from archlab.errors import InputError, suggest

EXAMPLE = "start with the header path,label and then rows such as images/1.jpg,cat"
# Missing values, spreadsheet errors, control codes, and several labels.
_NO_LABEL = r"(?i)^(nan|#?n/a|#[a-z/0]+[!?]|\[.*,.*\])$|[\x00-\x1f]"
_YES, _NO = ("1", "true", "yes"), ("0", "false", "no")
_FLAGS = {
    TRAIN: (TEST, TRAIN),
    VAL: (TRAIN, VAL),
    TEST: (TRAIN, TEST),
}  # a column such as is_valid: if no, if yes


@dataclass(frozen=True)
class Listing:
    file: Path
    images: list[ImageFile]  # with no label or no origin where the table gives none
    note: str


def listing(
    table: Table, spec: DataSpec, locator: Locator, origin: int | None, given: bool
) -> Listing | None:
    """None if it is not about these images. Such a table is refused if it was `given` by the user."""
    split, origins = _splits(table, spec)
    if not (located := _paths(table, spec, locator, origins, origin, given)):
        return None
    path, paths = located
    group = _find(table, spec.group)
    used = [index for index in (path, split, group) if index is not None]
    labelled = _label_columns(table, spec, used, given)
    if not labelled and split is None and origin is None and not given:
        return None
    labels = _one_hot(table, labelled) if len(labelled) > 1 else table.column(labelled[0]) if labelled else []
    labels = [] if set(labels) <= {"", "-1"} else labels  # as competitions publish their test split
    groups = table.column(group) if group is not None else []
    splits = table.column(split) if split is not None else []
    _check_rows(table, {"path": table.column(path), "label": labels, "split": splits, "group": groups})
    for (line, _), cell, found in zip(table.rows, splits, origins, strict=False):
        if found is None:
            raise table.error(line, f"{cell!r} is not a split; use train, val or test")
    names: list[str | None] = [*_checked_labels(table, labels, paths, spec.edition)] or [None] * len(paths)
    images = list(map(ImageFile, origins, names, paths, groups or [""] * len(paths)))
    unused = [name for index, name in enumerate(table.header) if name and index not in (*used, *labelled)]
    source = f"Labels are from the column {some([table.header[i] for i in labelled])}" if unused else ""
    return Listing(table.file, images, f"{source}; not used: {some(unused)}" if unused and labelled else "")


def _find(table: Table, name: str | None) -> int | None:
    """A column by its heading, in any case, or by its number."""
    headings = [heading.casefold() for heading in table.header]
    if name and name.strip().casefold() in headings:
        return headings.index(name.strip().casefold())
    return int(name) - 1 if name and name.isdecimal() and 0 < int(name) <= table.width else None


def _missing(table: Table, key: str, name: str) -> InputError:
    fix = suggest(name, table.header) if table.header else f"use a number from 1 to {table.width}"
    return InputError(f"{table.file} has no column {name!r}; {fix}", key)


def _splits(table: Table, spec: DataSpec) -> tuple[int | None, list[int | None]]:
    """The column of splits, if there is one, and each row's."""
    named = named_columns(table.header)
    if (index := named.get("split")) is not None:
        return index, list(map(split_named, table.column(index)))
    for index in range(table.width):
        if index in (named.get("label"), _find(table, spec.label)):
            continue
        cells = [cell.lower() for cell in table.column(index)]
        first, *rest = (words(table.header[index]) if table.header else []) or [""]
        flag = split_named(" ".join(rest)) if first == "is" and spec.edition > 1 else None
        if flag is not None and set(cells) <= {*_YES, *_NO}:
            return index, [_FLAGS[flag][cell in _YES] for cell in cells]
        if (table.width > 2 or "train" in cells) and set(cells) <= set(SPLIT_WORDS):
            return index, [SPLIT_WORDS[cell] for cell in cells]
    return None, [None] * len(table.rows)


def _paths(
    table: Table, spec: DataSpec, locator: Locator, origins: list[int | None], origin: int | None, given: bool
) -> tuple[int, list[str]] | None:
    """The column whose cells lead to images, and those. A heading or a suffix makes a column more likely."""
    chosen = _find(table, spec.path)
    if spec.path and chosen is None and given:
        raise _missing(table, "path", spec.path)
    named = chosen if chosen is not None else named_columns(table.header).get("path")
    columns = range(table.width) if chosen is None else ()
    suffixed = [i for i in columns if any(map(is_image_name, table.column(i)[:3]))]
    ids = [i for i in columns if table.header and {"id", "name"} & set(words(table.header[i]))]
    likely = [*([] if named is None else [named]), *suffixed]
    for tier in (likely[:1] if named is not None else [], suffixed, ids, columns) if spec.edition > 1 else ():
        cells = {index: list(zip(table.column(index), origins, strict=True)) for index in tier}
        found = {i: paths for i in tier if (paths := locator.paths(table.file, cells[i], origin))}
        if len(found) > 1:
            rivals = some([table.header[i] if table.header else str(i + 1) for i in found])
            raise table.error(
                table.rows[0][0], f"the images could be those of {rivals}; write `path: COLUMN`"
            )
        if found:
            return found.popitem()
    if spec.edition == 1 and likely:
        return likely[0], [str(table.file.parent / c.replace("\\", "/")) for c in table.column(likely[0])]
    lists_images = any(2 * sum(map(is_image_name, table.column(i))) > len(table.rows) for i in suffixed)
    if given or (lists_images and spec.label != FOLDER):
        line, cells_there = table.rows[0]
        example = table.column(likely[0])[0] if likely else some(cells_there)
        raise table.error(
            line,
            f"most of its images, such as {example!r:.80}, are not in {locator.root}; write `images: FOLDER` "
            "or `path: COLUMN`" + ", or `label: folder` to go by the folders alone" * (not given),
        )
    return None


def _label_columns(table: Table, spec: DataSpec, used: list[int], given: bool) -> list[int]:
    """One column, several if they are one-hot, or none: by heading, or by what they hold if that leaves no doubt."""
    if (index := _find(table, spec.label)) is not None:
        return [index]
    free = {i: cells for i in range(table.width) if i not in used and any(cells := table.column(i))}
    if spec.label:
        if given and free and spec.label != FOLDER and split_named(table.file.stem) != TEST:
            raise _missing(table, "label", spec.label)
        return []
    if (index := named_columns(table.header).get("label")) is not None:
        return [index]
    if (
        len(free) > 1
        and table.header
        and all(set(cells) <= {"0", "1", "0.0", "1.0"} for cells in free.values())
    ):
        return list(free)
    if len(free) == 1 and (given or all(map(is_image_name, table.column(used[0])[:3]))):
        [cells] = free.values()
        return list(free) if given or len(set(cells)) < len(cells) or len(cells) < 10 else []
    # Columns that group the rows alike are one, and one that hardly repeats a value holds no classes.
    groupings: dict[tuple[int, ...], int] = {}
    worded = [i for i, cells in free.items() if not re.fullmatch(r"[-+\d.,eE ]*", "".join(cells))]
    for index in (*worded, *free):
        numbers: dict[str, int] = {}
        grouping = tuple(numbers.setdefault(cell, len(numbers)) for cell in free[index])
        if 1 < len(numbers) <= len(grouping) / 2:
            groupings.setdefault(grouping, index)
    fitting = list(groupings.values())
    if not table.header and len(free) - len(worded) >= 4:  # a box
        fitting = [index for index in fitting if index in worded]
    if len(fitting) == 1 or not (fitting or (given and free and split_named(table.file.stem) != TEST)):
        return fitting
    line, first = table.rows[0]
    names = [table.header[i] if table.header else str(i + 1) for i in fitting or free]
    keys = " or ".join(f"`label: {name}`" for name in [*names[:4], *[FOLDER] * (not given)])
    raise table.error(line, f"can't tell which of {some(table.header or first)} is the label; write {keys}")


def _one_hot(table: Table, columns: list[int]) -> list[str]:
    labels = []
    for line, cells in table.rows:
        marked = [table.header[index] for index in columns if cells[index].startswith("1")]
        if len(marked) != 1:
            raise table.error(
                line,
                f"{len(marked)} classes are marked, and an image has one; for a single column, write `label: COLUMN`",
            )
        labels += marked
    return labels


def _check_rows(table: Table, columns: dict[str, list[str]]) -> None:
    columns, width = {role: cells for role, cells in columns.items() if cells}, table.width
    for (line, cells), values in zip(table.rows, zip(*columns.values(), strict=True), strict=True):
        if len(cells) > width:
            raise table.error(line, f"{some(cells)} is too many cells; quote values that hold the delimiter")
        for role, value in zip(columns, values, strict=True):
            if not value:
                row = some([cell for cell in values if cell])
                raise table.error(line, f"the row {row!r} has no {role}; fill it in or delete the row")
            if "\n" in value:
                raise table.error(
                    line, f"the {role} {value!r:.60} spans lines; look for an unclosed quote above"
                )


def _checked_labels(table: Table, cells: list[str], paths: list[str], edition: int) -> list[str]:
    """A second spelling, a row of totals, or a word among numbers would otherwise become a class of its own."""
    normal = {cell: _label(cell) for cell in set(cells)}
    labels = [normal[cell] for cell in cells]
    counts, spellings = Counter(labels), dict[str, tuple[str, int]]()
    numbered = all(re.fullmatch(WHOLE, label) for label, count in counts.items() if count > 1)
    plain = {
        label: unicodedata.normalize("NFKC", label).rstrip(".") if edition > 1 else label for label in counts
    }
    keys = {label: text.casefold() for label, text in plain.items()}
    repeats = len(counts) < len(labels)
    for row, label in enumerate(labels):
        if spellings.get(keys[label], ("", 0))[0] == label:
            continue
        line, alone = table.rows[row][0], repeats and counts[label] == 1
        spelling, first_line = spellings.setdefault(keys[label], (label, line))
        if re.search(_NO_LABEL, label):
            raise table.error(line, f"{label!r:.60} is no name for a class; correct it or delete the row")
        if spelling != label and len(spelling) > 1:  # single letters may well be classes in both cases
            raise table.error(line, f"{label!r} is {spelling!r} on line {first_line}; spell them alike")
        if alone and not is_image_name(paths[row]) and not Path(paths[row]).is_file():
            raise table.error(
                line, f"{Path(paths[row]).name!r} is not an image's name; correct or delete the row"
            )
        if alone and numbered and not re.fullmatch(WHOLE, label):
            raise table.error(line, f"{label!r} stands alone among numbers; correct it or delete the row")
    return labels


def _label(cell: str) -> str:
    """A whole number is the same class however a spreadsheet wrote it: 10, 10.0 or 1.0E+01."""
    label = unicodedata.normalize("NFC", " ".join(cell.split()))
    if re.fullmatch(r"-?\d{1,18}[.,]\d+([eE][+-]\d\d?)?", label) or (
        label.isdecimal() and not label.isascii()
    ):
        number = Decimal(label.replace(",", "."))
        return str(int(number)) if number == int(number) else label
    return label
