"""Tables in any format, as a header and rows of text."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from archlab.data.images import SUFFIXES
from archlab.data.sources.base import words
from archlab.data.sources.unpacking import unpacked
from archlab.errors import InputError

Row = tuple[int, list[str]]  # a line number and its cells

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".lst", ".jsonl", ".ndjson", ".parquet")
HEADINGS = {  # the likeliest first
    "path": ("path", "filepath", "imagepath", "imgpath", "filename", "file", "image", "img", "imagename"),
    "label": ("label", "labels", "class", "classname", "category", "target", "classid", "y", "choice"),
    "split": ("split", "set", "subset", "partition"),
}
_MAX_PREAMBLE = 50
_SPACED_PATH = re.compile(rf"(?i)(?!\d+\s)(.+?(?:{'|'.join(map(re.escape, SUFFIXES))}))(?:\s+(.*)|$)")


@dataclass(frozen=True)
class Table:
    file: Path
    header: list[str]  # may be empty
    rows: list[Row]

    @property
    def width(self) -> int:
        return len(self.header) or len(self.rows[0][1])

    def column(self, index: int) -> list[str]:
        return [cells[index] if index < len(cells) else "" for _, cells in self.rows]

    def error(self, line: int, message: str) -> InputError:
        return InputError(f"{self.file}:{line}: {message}", "source")


def named_columns(header: list[str]) -> dict[str, int]:
    names = ["".join(words(name)) for name in header]
    return {
        role: names.index(found[0])
        for role, headings in HEADINGS.items()
        if (found := [heading for heading in headings if heading in names])
    }


def read_table(file: Path, names_image: Callable[[str], bool]) -> Table | None:
    """None if none of its first rows names an image."""
    if file.suffix.lower() == ".parquet":
        return _of_records(file, enumerate(_parquet_records(file), 1))
    from bs4 import UnicodeDammit

    text = UnicodeDammit(file.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    if file.suffix.lower() in (".jsonl", ".ndjson"):
        return _of_records(file, _json_records(file, text))
    delimited = [partial(_delimited, file, text, delimiter) for delimiter in ",;\t|"]
    spaced = partial(_spaced, text)
    return _of_lines(file, delimited, names_image, 2) or _of_lines(file, [spaced], names_image, 1)


def _of_lines(
    file: Path,
    readings: Sequence[Callable[[], Iterator[Row]]],
    names_image: Callable[[str], bool],
    least: int,
) -> Table | None:
    """The table starts at the first row that names an image, by the reading that finds one soonest."""
    found: list[tuple[bool, int, int, Callable[[], Iterator[Row]], list[list[str]]]] = []
    for reading in readings:
        first = [cells for _, cells in islice(reading(), _MAX_PREAMBLE + 1)]
        starts = (n for n, cells in enumerate(first) if len(cells) >= least and any(map(names_image, cells)))
        if (start := next(starts, None)) is not None:
            headers = [cells for cells in first[:start] if len(cells) >= least]
            found.append((not headers, start, len(found), reading, headers))
    if not found:
        return None
    _, start, _, reading, headers = min(found)
    header = max(reversed(headers), key=_known_headings, default=[])
    rows = list(reading())
    if _known_headings(header) > (0, False):  # a first row with a missing or odd path is still a row
        start = [cells for _, cells in rows].index(header) + 1
    return Table(file, header, [row for row in rows[start:] if row[1] != header])


def _known_headings(cells: list[str]) -> tuple[int, bool]:
    return len(named_columns(cells)), any("id" in words(cell) for cell in cells)


def _delimited(file: Path, text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield reader.line_num, cells
    except csv.Error as error:
        message = f"{file}:{reader.line_num}: {error}; look for an unclosed quote above"
        raise InputError(message, "source") from None


def _spaced(text: str) -> Iterator[Row]:
    """A path may hold spaces, and so may a label that is words."""
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if match := _SPACED_PATH.fullmatch(line):
            rest = (match[2] or "").split()
            yield number, [match[1], *(rest if any(map(str.isdecimal, rest)) else filter(None, [match[2]]))]
        elif line and not line.startswith("#"):
            yield number, line.split()


def _of_records(file: Path, records: Iterable[tuple[int, dict[str, Any]]]) -> Table | None:
    def text(value: Any) -> str:
        value = value[0] if isinstance(value, list) and len(value) == 1 else value
        return "" if value is None else str(value).strip()

    records = list(records)
    header = list(dict.fromkeys(key for _, record in records for key in record))
    rows = [(line, [text(record.get(key)) for key in header]) for line, record in records]
    return Table(file, header, rows) if rows else None


def _json_records(file: Path, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(text.split("\n"), 1):
        try:
            yield from [(number, {**json.loads(line)})] if line.strip() else []
        except (ValueError, TypeError) as error:
            raise InputError(f"{file}:{number}: this is not a JSON object ({error})", "source") from None


def _parquet_records(file: Path) -> list[dict[str, Any]]:
    """Images in the file become files, in the column `path`. Hugging Face's class numbers become their names."""
    import pyarrow as pa
    from pyarrow import parquet

    def holds_bytes(kind: Any) -> bool:
        return kind in (pa.binary(), pa.large_binary()) or (
            pa.types.is_struct(kind) and "bytes" in kind.names
        )

    def unpack(folder: Path) -> None:
        cells = (
            cell for batch in reader.iter_batches(64, columns=packed[:1]) for cell in batch[0].to_pylist()
        )
        for row, cell in enumerate(cells):
            (folder / str(row)).write_bytes((cell["bytes"] if isinstance(cell, dict) else cell) or b"")

    try:
        reader = parquet.ParquetFile(file)
        schema = reader.schema_arrow
        packed = sorted(
            (f.name for f in schema if holds_bytes(f.type)), key=lambda n: n not in HEADINGS["path"]
        )
        records = reader.read([name for name in schema.names if name not in packed]).to_pylist()
        if packed:
            folder = unpacked(file, file.stat().st_size, unpack)
            records = [record | {"path": f"{folder}/{row}"} for row, record in enumerate(records)]
    except pa.ArrowException as error:
        raise InputError(f"{file} is not a whole Parquet file ({error})", "source") from None
    features = (
        json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    )
    for key, feature in features.items():
        names = dict(enumerate(feature.get("names", ()))) if isinstance(feature, dict) else {}
        for record in records if names else ():
            record[key] = names.get(record[key])
    return records
