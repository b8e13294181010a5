"""A CSV file of image paths, labels and, optionally, splits."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

from archlab.data.images import is_image_name
from archlab.data.sources.base import SPLIT_WORDS, WHOLE, Progress, Source, some, split_named, words
from archlab.data.sources.files import ImageFile, from_files
from archlab.data.splits import TRAIN
from archlab.errors import InputError

Row = tuple[int, list[str]]  # a line number and its cells

_HEADINGS = {  # the likeliest first
    "path": ("path", "filepath", "imagepath", "imgpath", "filename", "file", "image", "img", "imagename"),
    "label": ("label", "labels", "class", "classname", "category", "target", "classid", "y"),
    "split": ("split", "set", "subset", "partition"),
}
_NO_LABEL = (
    r"(?i)^(nan|#?n/a|#[a-z/0]+[!?])$|[\x00-\x1f]"  # missing values, spreadsheet errors and control codes
)
_MAX_PREAMBLE = 50
_EXAMPLE = "start with the header path,label and then rows such as images/1.jpg,cat"


def open_table(file: Path, progress: Progress) -> Source:
    header, rows = _read(file)
    columns = _columns(file, header, rows)
    width = max(len(header), len(rows[0][1]), *(index + 1 for index in columns.values()))
    entries = []
    spellings: dict[str, tuple[str, int]] = {}
    for line, cells in rows:
        if len(cells) > (len(header) or width):
            raise _error(file, line, f"{some(cells)} is too many cells; quote values that hold the delimiter")
        values = {role: cells[index] if index < len(cells) else "" for role, index in columns.items()}
        entry = _entry(file, line, values)
        spelling, first_line = spellings.setdefault(entry.label.casefold(), (entry.label, line))
        if spelling != entry.label and len(spelling) > 1:  # single letters may well be classes in both cases
            raise _error(
                file, line, f"{entry.label!r} is {spelling!r} on line {first_line}; spell them alike"
            )
        entries.append(entry)
    _check_strays(file, [(line, entry) for (line, _), entry in zip(rows, entries, strict=True)])
    unused = [name for index, name in enumerate(header) if name and index not in columns.values()]
    notes = (
        [f"Labels are from the column {header[columns['label']]}; not used: {some(unused)}"] if unused else []
    )
    return from_files(file, entries, progress, notes)


def _read(file: Path) -> tuple[list[str], list[Row]]:
    """The header, which may be empty, and the rows. The table starts at the first row that names an image."""
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise _error(file, line, 'this is not UTF-8 text; save the file as "CSV UTF-8"') from None
    tables = []
    for delimiter in ",;\t|":
        preamble: list[list[str]] = []
        for _, cells in _rows(file, text, delimiter):
            if len(preamble) > _MAX_PREAMBLE or (len(cells) > 1 and any(map(is_image_name, cells))):
                break
            preamble.append(cells)
        else:
            continue
        if len(preamble) <= _MAX_PREAMBLE:
            headers = [cells for cells in preamble if len(cells) > 1]
            tables.append((not headers, len(preamble), delimiter, headers))
    if not tables:
        raise InputError(f"{file} has no row with an image file's name and a label; {_EXAMPLE}", "source")
    _, start, delimiter, headers = min(tables)
    header = max(reversed(headers), key=lambda cells: len(_named_columns(cells)), default=[])
    rows = list(_rows(file, text, delimiter))
    if _named_columns(header):  # a first row with a missing or odd path is still a row
        start = [cells for _, cells in rows].index(header) + 1
    return header, [row for row in rows[start:] if row[1] != header]


def _rows(file: Path, text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield reader.line_num, cells
    except csv.Error as error:
        raise _error(file, reader.line_num, f"{error}; look for an unclosed quote above") from None


def _named_columns(header: list[str]) -> dict[str, int]:
    names = ["".join(words(name)) for name in header]
    return {
        role: names.index(found[0])
        for role, headings in _HEADINGS.items()
        if (found := [heading for heading in headings if heading in names])
    }


def _columns(file: Path, header: list[str], rows: list[Row]) -> dict[str, int]:
    """Each role's column: by its heading, or else by what it holds if that leaves no doubt."""
    columns = _named_columns(header)
    line, first = rows[0]
    free = [index for index, cell in enumerate(first) if cell and index not in columns.values()]
    tests = {
        "path": lambda index: is_image_name(first[index]),
        "split": lambda index: (
            len(first) > 2
            and all("".join(cells[index : index + 1]).lower() in SPLIT_WORDS for _, cells in rows)
        ),
        "label": lambda index: True,
    }
    for role, fits in tests.items():
        fitting = [index for index in free if fits(index)]
        if role not in columns and len(fitting) == 1:
            columns[role] = fitting[0]
            free.remove(fitting[0])
    for role in ("path", "label"):
        if role not in columns:
            raise _error(file, line, f"can't tell which of {some(header or first)} is the {role}; {_EXAMPLE}")
    return columns


def _entry(file: Path, line: int, values: dict[str, str]) -> ImageFile:
    for role, value in values.items():
        if not value:
            row = some([cell for cell in values.values() if cell])
            raise _error(file, line, f"the row {row!r} has no {role}; fill it in or delete the row")
        if "\n" in value:
            raise _error(
                file, line, f"the {role} {value!r:.60} spans lines; look for an unclosed quote above"
            )
    origin = split_named(values["split"]) if "split" in values else TRAIN
    if origin is None:
        raise _error(file, line, f"{values['split']!r} is not a split; use train, val or test")
    label = _label(values["label"])
    if re.search(_NO_LABEL, label):
        raise _error(file, line, f"{label!r:.60} is no name for a class; correct it or delete the row")
    return ImageFile(origin, label, str(file.parent / values["path"].replace("\\", "/")))


def _label(cell: str) -> str:
    """A whole number is the same class however a spreadsheet wrote it: 10, 10.0 or 1.0E+01."""
    label = unicodedata.normalize("NFC", " ".join(cell.split()))
    if re.fullmatch(r"-?\d{1,18}[.,]\d+([eE][+-]\d\d?)?", label) or (
        label.isdecimal() and not label.isascii()
    ):
        number = Decimal(label.replace(",", "."))
        return str(int(number)) if number == int(number) else label
    return label


def _check_strays(file: Path, entries: list[tuple[int, ImageFile]]) -> None:
    """A row of totals, or a word among numbers, would otherwise become a class of its own."""
    counts = Counter(entry.label for _, entry in entries)
    numbered = all(re.fullmatch(WHOLE, label) for label, count in counts.items() if count > 1)
    for line, entry in entries if max(counts.values()) > 1 else ():
        if counts[entry.label] == 1 and not is_image_name(entry.path):
            raise _error(
                file, line, f"{Path(entry.path).name!r} is not an image's name; correct or delete the row"
            )
        if counts[entry.label] == 1 and numbered and not re.fullmatch(WHOLE, entry.label):
            raise _error(
                file, line, f"{entry.label!r} stands alone among numbers; correct it or delete the row"
            )


def _error(file: Path, line: int, message: str) -> InputError:
    return InputError(f"{file}:{line}: {message}", "source")
