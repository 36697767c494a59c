"""Grids that are drawn in text, one character for each cell."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ucbvi_jax.grid_map import FLOOR, GOAL, WALL, GridMap
from ucbvi_jax.mdp import MAX_STAGE_PAIRS

START = "S"
LEGEND = "Use # or W for a wall, . for floor, S for a start and G for a goal"
MAX_CELLS = MAX_STAGE_PAIRS // 4  # each has four actions
MAX_FILE_BYTES = 10 * MAX_CELLS  # leaves room for spaces and line ends


def read_layout_file(path: Path) -> str:
    if not path.is_file():
        raise ValueError(f"{path}: there is no such file")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is past the limit of {MAX_FILE_BYTES:,} bytes for a layout")
    try:
        return path.read_text(encoding="utf-8")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text: save it as UTF-8") from None


def read_layout(layout: str | Sequence[str]) -> tuple[GridMap, np.ndarray]:
    """The map, and for each state whether it is a start. Cells that a short row lacks are walls."""
    lines = [line.rstrip() for line in _text(layout).splitlines() if line.strip()]
    for number, line in enumerate(lines, 1):
        if unknown := re.search(r"[^#WwSsGg. \t]", line):
            raise ValueError(f"row {number} of the layout has {unknown[0]!r}. {LEGEND}; read a file with file=NAME")
    rows = [row.upper().replace("W", WALL) for row in _without_indentation(lines)]
    for letter, meaning in ((START, "start"), (GOAL, "goal")):
        if not any(letter in row for row in rows):
            raise ValueError(f"the layout has no {meaning}. {LEGEND}")
    rows = _without_spaces(rows)
    width = max(map(len, rows))
    if len(rows) * width > MAX_CELLS:
        raise ValueError(f"a layout of {len(rows):,} x {width:,} cells is past the limit of {MAX_CELLS:,}")
    grid_map = GridMap(tuple(row.replace(START, FLOOR).ljust(width, WALL) for row in rows))
    return grid_map, np.array([letter == START for row in rows for letter in row if letter != WALL])


def _text(layout: str | Sequence[str]) -> str:
    try:
        text = layout if isinstance(layout, str) else "\n".join("".join(row) for row in layout)
    except TypeError:
        raise ValueError("a layout must be text, or a list of rows of text; read a file with file=NAME") from None
    return text.removeprefix("\N{BYTE ORDER MARK}")


def _without_indentation(lines: list[str]) -> list[str]:
    rows = [line.lstrip() for line in lines]
    indents = [line.removesuffix(row) for line, row in zip(lines, rows, strict=True)]
    # A rectangle's first row may follow a string's opening quotes. Two rows alone could as well be a staircase.
    if len(rows) > 2 and len(set(map(len, rows))) == 1 and not indents[0]:
        indents[0] = indents[-1]
    for number, indent in enumerate(indents, 1):
        if indent != indents[0]:
            raise ValueError(
                f"the rows of the layout are indented differently, first at row {number}, so their columns are in "
                "doubt. Line them up, and write # or . for cells at the left edge"
            )
    return rows


def _without_spaces(rows: list[str]) -> list[str]:
    """Spaces part all the cells, or are floor between outer walls, or both. At an open edge they could not be seen."""
    gap = _gap_between_cells(rows)
    cells = [row[:: gap + 1] for row in rows]
    is_walled_in = set(cells[0] + cells[-1]) == {WALL}
    has_blank_cells = any(" " in row for row in cells)
    has_dots = any(FLOOR in row for row in rows)
    is_parted = gap > 0 and (is_walled_in or (not has_blank_cells and (gap == 1 or has_dots)))
    if is_parted:
        rows = cells
    if any("\t" in row for row in rows):
        raise ValueError("the layout has a tab among its cells, whose width is in doubt: write . for each floor cell")
    if any(" " in row for row in rows) and not all(row[0] == row[-1] == WALL for row in rows):
        raise ValueError("a space is floor only if every row of the layout begins and ends with a wall: write . for it")
    if not is_parted and (gap or _is_parted_in_places(rows)):
        raise ValueError(
            "the spaces in the layout could be floor, or could part its cells. Write . for each floor cell, and put "
            "one space between all the cells of every row, or between none"
        )
    return [row.replace(" ", FLOOR) for row in rows]


def _gap_between_cells(rows: list[str]) -> int:
    """How many spaces or tabs stand between each cell and the next, if all the rows can be read so. Otherwise 0."""
    gap = min((len(blanks) for row in rows for blanks in re.findall(r"\s+", row)), default=0)
    return gap if gap and all(re.fullmatch(rf".(?:\s{{{gap}}}.)*", row) for row in rows) else 0


def _is_parted_in_places(rows: list[str]) -> bool:
    """An outer wall has spaces all along it, or rows of dots and spaces lie between solid walls."""
    if any(re.fullmatch(r"#(?: +#){2,}", row) for row in (rows[0], rows[-1])):
        return True
    open_rows = [row for row in rows if row.strip(WALL)]
    return any(FLOOR in row for row in open_rows) and _gap_between_cells(open_rows) > 0
