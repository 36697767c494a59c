"""The cells of a transition list: finding the header, and reading each column with the line that every row is on."""

import csv
import itertools
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from ucbvi_jax import checks
from ucbvi_jax.readers import unread
from ucbvi_jax.readers.columns import COLUMNS
from ucbvi_jax.readers.csv.numbers import NumberReader

MAX_FILE_BYTES = 10**9
MAX_LINE_LENGTH = 10**5
HEADER_WITHIN = 100  # lines
CHUNK_ROWS = 512  # rows are Python objects only this many at a time, which keeps them in the cache

# A header is compared in lower case, without spaces or punctuation.
HEADERS = {
    "state": "state idstatefrom statefrom fromstate from currentstate s",
    "action": "action idaction a",
    "next_state": "nextstate idstateto stateto tostate to successor snext sprime s'",
    "probability": "probability prob p",
    "reward": "reward r",
    "stage": "stage step timestep h",
    "terminated": unread.ENDING_NAMES,
    "discount": unread.DISCOUNT_NAMES,
    "model": "idoutcome idmodel model",
    "start_probability": unread.START_DISTRIBUTION_NAMES,
    "state_name": "statename",
    "action_name": "actionname",
}
MAY_BE_BLANK = ("start_probability", "discount")
NUMBERS = ("probability", "reward", *MAY_BE_BLANK)
_COLUMN_OF = {header: column for column, headers in HEADERS.items() for header in headers.split()}


class Labels(NamedTuple):
    """A column of text: row i says `texts[codes[i]]`. Texts are in order of first appearance."""

    texts: list[str]
    codes: np.ndarray


@dataclass(frozen=True)
class Table:
    lines: np.ndarray
    numbers: dict[str, np.ndarray]
    labels: dict[str, Labels]
    unread: list[str]  # headers that mean nothing here
    doubtful: dict[str, set[str]]  # those of them whose name suggests that they matter, with the texts below them
    decimal_marks: set[str]  # the marks that the file's numbers show to be decimal ones

    def refusal(self, column: str, code: int, cause: str) -> ValueError:
        """An error that names the first line on which the column has this text."""
        texts, codes = self.labels[column]
        return ValueError(f"line {self.lines[(codes == code).argmax()]}: the {column} {texts[code][:40]!r} {cause}")


def read_table(path: Path, decimal: str | None, ignore: str | Sequence[str]) -> Table:
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise ValueError(
            f"its {checks.readable_bytes(size)} are past the limit of {checks.readable_bytes(MAX_FILE_BYTES)}"
        )
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            return _read_rows(file, *_find_header(file), decimal, ignore)
    except UnicodeDecodeError:
        raise ValueError('it is not UTF-8 text: in a spreadsheet, save it as "CSV UTF-8"') from None


def tidy(cell: str) -> str:
    """One spelling for cells that look the same."""
    return unicodedata.normalize("NFC", cell.strip())


def _column(header: str) -> str | None:
    return _COLUMN_OF.get("s'" if header.strip().lower() in ("s'", "s’", "s′") else unread.plain(header))


def _find_header(file: TextIO) -> tuple[int, str, list[str]]:
    """The header's line, delimiter and cells. It is the first line that names all the required columns."""
    nearest: tuple[int, list[str], list[str]] = (0, list(COLUMNS), [])
    for delimiters in (",;\t|", " "):  # spaces last, since a title may name the columns too
        file.seek(0)
        for line in range(1, HEADER_WITHIN + 1):
            text = file.readline(MAX_LINE_LENGTH)
            for delimiter in delimiters:
                source = _spaced([text.lstrip().removeprefix("#")]) if delimiter == " " else [text]
                cells = next(csv.reader(source, delimiter=delimiter, skipinitialspace=True), [])
                missing = [column for column in COLUMNS if column not in map(_column, cells)]
                if not missing:
                    while not cells[-1].strip():
                        cells.pop()
                    return line, delimiter, cells
                if len(missing) < len(nearest[1]):
                    nearest = (line, missing, cells)
    line, missing, cells = nearest
    if len(missing) > 3:
        raise ValueError(f"none of its first {HEADER_WITHIN} lines is a header such as {','.join(COLUMNS)}")
    raise ValueError(f"line {line}: the header has no column {' or '.join(missing)}, only {', '.join(cells)[:200]}")


def _spaced(lines: Iterable[str]) -> Iterator[str]:
    """Lines whose cells are parted by any white space, with plain spaces, and with comments left blank."""
    return ("" if line.lstrip().startswith("#") else line.replace("\t", " ").strip() for line in lines)


def _read_rows(
    file: TextIO, header_line: int, delimiter: str, header: list[str], decimal: str | None, ignore: str | Sequence[str]
) -> Table:
    header = [cell.strip() for cell in header]
    ignored = unread.ignored(ignore, header)
    header = ["" if cell in ignored else cell for cell in header]
    others = [cell for cell in header if cell and not _column(cell)]
    doubtful: dict[str, set[str]] = {cell: set() for cell in others if unread.meaning(cell)}
    places: dict[str, int] = {}
    for place, column in enumerate(map(_column, header)):
        if column and places.setdefault(column, place) != place:
            raise ValueError(
                f"line {header_line}: {header[places[column]]!r} and {header[place]!r} both give the {column}. "
                "Leave one out with ignore=NAME"
            )
    if missing := [column for column in COLUMNS if column not in places]:
        raise ValueError(f"the column {missing[0]} is needed, so it cannot be ignored")
    numbers = NumberReader(decimal, delimiter)
    codes: dict[str, dict[str, int]] = {column: defaultdict(itertools.count().__next__) for column in places}
    parts: dict[str, list[np.ndarray]] = defaultdict(list)
    for lines, rows in _chunks(file, header_line, delimiter, len(header)):
        parts["lines"].append(np.array(lines, np.int32))
        by_place = list(zip(*rows, strict=True))
        for column, place in places.items():
            cells = by_place[place]
            if column in MAY_BE_BLANK:
                cells = tuple(cell.strip() or "nan" for cell in cells)
            if column in NUMBERS:
                parts[column].append(numbers.read(column, cells, lines))
            else:
                parts[column].append(np.fromiter(map(codes[column].__getitem__, cells), np.int32, len(cells)))
        for place, name in enumerate(header):
            if name in doubtful:
                doubtful[name].update(by_place[place])
    if not parts:
        raise ValueError(f"it has no rows below the header on line {header_line}")
    numbers.finish()
    whole = {column: np.concatenate(parts.pop(column)) for column in list(parts)}
    return Table(
        whole["lines"],
        {column: whole[column] for column in places if column in NUMBERS},
        {c: Labels(list(map(tidy, codes[c])), whole[c]) for c in places if c not in NUMBERS},
        others,
        doubtful,
        numbers.decimal_marks,
    )


def _chunks(file: TextIO, header_line: int, delimiter: str, width: int) -> Iterator[tuple[list[int], list[list[str]]]]:
    """Line numbers and rows of `width` cells, without blank rows and comments."""
    reader = csv.reader(
        _spaced(file) if delimiter == " " else file, delimiter=delimiter, skipinitialspace=True, strict=True
    )
    lines: list[int] = []
    rows: list[list[str]] = []
    line = header_line
    try:
        for row in reader:
            line = header_line + reader.line_num
            if len(row) != width or not (row[0].strip() and row[1]):
                if not "".join(row[1:]).strip() and "".join(row).lstrip()[:1] in ("", "#"):
                    continue
                if len(row) < width or "".join(row[width:]).strip():
                    raise ValueError(
                        f"line {line}: it has {len(row)} cells and the header has {width}: {delimiter.join(row)[:80]!r}"
                    )
                del row[width:]
            lines.append(line)
            rows.append(row)
            if len(rows) == CHUNK_ROWS:
                yield lines, rows
                lines, rows = [], []
    except csv.Error as error:
        raise ValueError(f"line {line + 1}: {error}. Is a quote left open?") from None
    if rows:
        yield lines, rows
