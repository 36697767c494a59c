"""MDPs as transition lists, one row per outcome."""

import csv
import functools
import io
import numbers
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ucbvi_jax import checks
from ucbvi_jax.files import atomic_write
from ucbvi_jax.mdp import MDP
from ucbvi_jax.readers import settings, unread
from ucbvi_jax.readers.columns import BadOutcome
from ucbvi_jax.readers.csv.ids import NUMBER, Ids, read_ids, read_stages
from ucbvi_jax.readers.csv.spelling import refuse_misspelt_states
from ucbvi_jax.readers.csv.table import Table, read_table, tidy
from ucbvi_jax.readers.outcomes import from_outcomes, to_columns
from ucbvi_jax.readers.termination import terminal_mask

TRUTH = {"true": True, "yes": True, "false": False, "no": False}
WAYS = {
    "terminal": "If it is true on the rows after which the episode ends, call it terminated",
    "start": "If it is the chance of starting in the row's state, call it start_probability; or pass start=STATE",
    "discount": "If it is the discount, pass its value as discount=",
    "available": "To make actions unavailable, remove their rows or give them the reward -inf",
}
WRITE_ROWS = 65536
_NEEDS_APOSTROPHE = re.compile(r"[-=+@'\s]|$")  # a spreadsheet would run such a name as a formula, or trim it


def read_csv(
    path: Path,
    /,
    horizon: int | None = None,
    *,
    decimal: str | None = None,
    named: bool = False,
    ignore: str | Sequence[str] = (),
    **options: Any,
) -> MDP:
    """Read the columns state, action, next_state, probability and reward, in any order. See `MDP.from_file`."""
    checks.flag("named", named)
    if horizon is not None:
        horizon = checks.whole_number("horizon", horizon)
    table = read_table(path, decimal, ignore)
    _refuse_several_models(table)
    _refuse_unread(table, options)
    states, actions = read_ids(table, ["state", "next_state"], named), read_ids(table, ["action"], named)
    options = {
        "name": path.stem,
        "states": states.size,
        "actions": actions.size,
        "state_names": _names(table, "state", states),
        "action_names": _names(table, "action", actions),
        "notes": [f"Columns that were not read: {', '.join(table.unread)}."] if table.unread else [],
        **_stages(table, horizon),
        **options,
        "start": _start(table, states, options.get("start")),
        "discount": _discount(table) if options.get("discount") is None else options["discount"],
        "terminated": _terminated(table),
    }
    as_written = functools.partial(_as_written, "terminal", states)
    state_names = settings.names("state", options["state_names"], states.size)
    options["terminal"] = terminal_mask(options.get("terminal"), states.size, state_names, as_written)
    if not named:
        refuse_misspelt_states(table, states, options["terminal"], options["terminated"])
    (state, successor), (action,) = states.columns, actions.columns
    columns = (state, action, successor, table.numbers["probability"], table.numbers["reward"])
    try:
        return from_outcomes(*columns, **options)
    except BadOutcome as error:
        raise ValueError(" ".join([f"line {table.lines[error.entry]}: {error}.", *options["notes"]])) from None


def write_csv(mdp: MDP, path: Path, lossy: bool) -> None:
    if (lost := _lost_in_csv(mdp)) and not lossy:
        raise ValueError(
            f"a CSV file cannot hold {' or '.join(lost)}: write a .npz file, or call to_file with lossy=True"
        )
    columns = to_columns(mdp)
    state, action = columns["state"], columns["action"]
    if np.flatnonzero(mdp.start).tolist() != [0]:
        columns["start_probability"] = mdp.start[state]
    for column, names, ids in (("state_name", mdp.state_names, state), ("action_name", mdp.action_names, action)):
        if names:
            cells = [f"'{name}" if _NEEDS_APOSTROPHE.match(name) else name for name in names]
            columns[column] = np.array(cells, object)[ids]
    with atomic_write(path) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", newline="")
        writer = csv.writer(text)
        writer.writerow(columns)
        for first in range(0, len(state), WRITE_ROWS):
            writer.writerows(
                zip(*(column[first : first + WRITE_ROWS].tolist() for column in columns.values()), strict=True)
            )
        text.detach()  # flushes, and leaves the file open for atomic_write


def _lost_in_csv(mdp: MDP) -> list[str]:
    """What would read back differently. The horizon is not among them: the reader asks for it."""
    names = (*(mdp.state_names or ()), *(mdp.action_names or ()))
    losses = {
        f"the {mdp.noise} reward noise": mdp.noise != "none",
        "the stated reward_range": not settings.is_default_range(mdp.rewards, mdp.reward_range, mdp.horizon),
        "an action that is available nowhere": not mdp.available.any((0, 1)).all(),
        "a name with space at its end or decomposed accents": any(name != tidy(f"'{name}")[1:] for name in names),
    }
    return [what for what, lost in losses.items() if lost]


def _refuse_several_models(table: Table) -> None:
    texts = table.labels["model"].texts if "model" in table.labels else []
    for code, text in enumerate(texts):
        if text != texts[0]:
            cause = f"follows {texts[0]!r}, so the file holds several models (idoutcome or model): keep the rows of one"
            raise table.refusal("model", code, cause)


def _refuse_unread(table: Table, options: dict[str, Any]) -> None:
    def never_ends(name: str) -> bool:
        """A column such as `truncated` that is false throughout. One such as `not_done` says the opposite."""
        cells = [cell.strip() for cell in table.doubtful[name]]
        return unread.is_among(name, unread.TRUNCATION_NAMES) and all(_truth(cell) is False for cell in cells)

    settled = [option for option in ("start", "discount") if options.get(option) is not None]
    unread.refuse("column", [name for name in table.doubtful if not never_ends(name)], WAYS, settled)


def _discount(table: Table) -> float | None:
    cells = table.numbers.get("discount", np.zeros(0))
    if not len(rows := np.flatnonzero(~np.isnan(cells))):
        return None
    if len(differing := rows[cells[rows] != cells[rows[0]]]):
        raise ValueError(
            f"line {table.lines[differing[0]]}: the discount differs from an earlier row's. Pass one as discount=, "
            "and mark the rows that end the episode in a column called terminated"
        )
    return float(cells[rows[0]])


def _stages(table: Table, horizon: int | None) -> dict[str, Any]:
    if "stage" not in table.labels:
        if horizon is None:
            raise ValueError("it has no stage column: give a horizon")
        return {"horizon": horizon}
    stage, count, first = read_stages(table)
    if horizon not in (None, count):
        raise ValueError(f"it has {count} stages, so the horizon cannot be {horizon}")
    return {"horizon": count, "stage": stage, "first_stage": first}


def _as_written(option: str, states: Ids, state: Any) -> Any:
    """In a file that counts from 1, start=1 is the state written as 1."""
    if not states.names or not isinstance(state, numbers.Real) or not any(map(NUMBER.fullmatch, states.names)):
        return state
    return settings.state_number(option, f"{state:.15g}", states.size, states.names)


def _start(table: Table, states: Ids, given: Any) -> Any:
    as_written = functools.partial(_as_written, "start", states)
    if isinstance(given, dict):
        return {as_written(state): weight for state, weight in given.items()}
    if isinstance(given, str):
        return given
    if given is not None:
        array = settings.real_array("start", given)
        return array if array.ndim else as_written(array.item())
    if (weights := table.numbers.get("start_probability")) is None:
        return 0
    return _one_each(table, "start_probability", states, weights, ~np.isnan(weights), 0.0)


def _names(table: Table, kind: str, ids: Ids) -> list[str] | None:
    if (column := f"{kind}_name") not in table.labels:
        return ids.names
    texts, codes = table.labels[column]
    cells = np.array(texts, object)[codes]
    names = _one_each(table, column, ids, cells, cells != "", "")
    return [
        name.removeprefix("'") if name else own
        for name, own in zip(names, ids.names or map(str, range(ids.size)), strict=True)
    ]


def _one_each(table: Table, column: str, ids: Ids, cells: np.ndarray, filled: np.ndarray, default: Any) -> np.ndarray:
    """For each state or action, the value that its rows give it. Rows may leave it blank, but not disagree."""
    owners, cells = ids.columns[0][filled], cells[filled]
    values = np.full(ids.size, default, cells.dtype)
    owned, first = np.unique(owners, return_index=True)
    values[owned] = cells[first]
    if (differs := values[owners] != cells).any():
        raise ValueError(f"line {table.lines[filled][differs.argmax()]}: the {column} differs from an earlier row's")
    return values


def _terminated(table: Table) -> np.ndarray:
    if "terminated" not in table.labels:
        return np.zeros(len(table.lines), bool)
    texts, codes = table.labels["terminated"]
    truths = list(map(_truth, texts))
    if None in truths:
        raise table.refusal("terminated", truths.index(None), "is not true or false")
    return np.array(truths)[codes]


def _truth(text: str) -> bool | None:
    """Words, or 0 and 1 with any number of zeros after them."""
    if digit := re.fullmatch(r"([01])(?:[.,]0*)?(?:e[-+]?0+)?", text, re.IGNORECASE):
        return digit[1] == "1"
    return TRUTH.get(text.lower())
