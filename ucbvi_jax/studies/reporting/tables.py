"""A row for each cell: as a data frame, as CSV and as LaTeX."""

import math
import os
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from ucbvi_jax.analysis.comparing.finals import final_measures, percent_text, table_row
from ucbvi_jax.results import unmatched
from ucbvi_jax.studies.cells import CellStatus, Status
from ucbvi_jax.studies.reporting import latex
from ucbvi_jax.studies.reporting.findings import BURN_IN, LINEAR_GROWTH, Finished, finished, grouped, scale_of
from ucbvi_jax.studies.store import load

COLUMNS = [
    *("env", "agent", "counts", "rewards", "scale", "tuned", "baseline"),
    *("states", "actions", "horizon", "episodes", "mdps", "runs", "state"),
    *("regret", "low", "high", "difference", "difference_low", "difference_high"),
    *("median", "median_low", "median_high", "stuck_runs", "stuck", "stuck_high"),
    *("growth", "capped", "burn_in", "linear", "leap", "key", "origin", "unchecked"),
]


def table(folder: str | os.PathLike[str]) -> pd.DataFrame:
    """Per cell: what its agent is given, its final regret, and the paired difference from the first agent's."""
    return frame(load(folder, tables=False))


def frame(status: Status) -> pd.DataFrame:
    rows = [row for group in grouped(status.outcomes, lambda cell: cell.problem) for row in _rows(group, status)]
    measured = [name for one in finished(status.outcomes)[:1] for name in final_measures(one.result)]
    return pd.DataFrame(rows, columns=[*COLUMNS, *measured])


def _rows(outcomes: list[CellStatus], status: Status) -> Iterator[dict[str, Any]]:
    """The agents on one problem. They had the same random numbers, so their differences are paired."""
    first = outcomes[0]
    for outcome in outcomes:
        cell, result = outcome.cell, outcome.result
        row: dict[str, Any] = {"burn_in": None, "linear": None}
        if result:
            done = Finished(cell, result)
            row = table_row(result, None if outcome is first else first.result)
            row |= {"growth": done.growth, "burn_in": done.burn_in, "linear": done.linear, "leap": result.leap}
        if not cell.tuned:
            row["scale"] = scale_of(cell)
        row |= {name: getattr(cell, name) for name in ("states", "actions", "horizon", "episodes", "mdps", "runs")}
        row |= {"env": cell.environment, "agent": cell.agent, "tuned": cell.tuned, "baseline": first.cell.agent}
        source = {"key": cell.key, "origin": status.origins.get(cell.key, ""), "unchecked": bool(cell.unchecked)}
        yield row | source | {"state": outcome.state}


def by_problem(rows: pd.DataFrame, status: Status) -> dict[str, list[Any]]:
    """The rows of `frame`, as named tuples, under the name of their problem."""
    groups, remaining = grouped(status.outcomes, lambda cell: cell.problem), rows.itertuples()
    return {group[0].cell.problem: [next(remaining) for _ in group] for group in groups}


def to_csv(rows: pd.DataFrame) -> str:
    """A spreadsheet would run text that starts like a formula, so such text gets a leading apostrophe."""

    def quoted(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]", value) else value

    return rows.map(quoted).rename(columns=quoted).to_csv(index=False, lineterminator="\n")


def given_text(row: Any) -> str:
    """Short, for a column that is headed "counts, rewards"."""
    return ", ".join(dict.fromkeys([row.counts, row.rewards])).replace("_", " ")


def stuck_text(row: Any) -> str:
    if math.isnan(row.stuck):
        return "unknown"
    return f"{row.stuck_runs:,.0f}/{row.mdps * row.runs:,} (≤{percent_text(row.stuck_high)})"


def mark(row: Any) -> str:
    return "†" if row.burn_in else "‡" if row.linear else ""


def unmatched_agents(status: Status) -> list[str]:
    return unmatched((one.cell.agent, one.result) for one in finished(status.outcomes))


def footnotes(rows: pd.DataFrame, status: Status) -> list[str]:
    """What the reader of a LaTeX table must be told."""
    notes = ["The share of stuck runs has an exact upper bound."]
    notes += unmatched_agents(status)
    if rows["tuned"].any():
        notes.append("Each scale c was tuned on that problem with other runs, and every agent had the same effort.")
    if rows["burn_in"].any():
        notes.append(f"† {BURN_IN}")
    if rows["linear"].any():
        notes.append(f"‡ {LINEAR_GROWTH}")
    if (leap := rows["leap"].max()) > 0:
        notes.append(f"Episodes were leapt at a tolerance of {leap:g}, which the intervals allow for.")
    if not status.complete:
        notes.append(f"Partial study: {status}.")
    return notes


def to_latex(rows: pd.DataFrame, status: Status) -> str:
    body = []
    for problem, own in by_problem(rows, status).items():
        body += [r"\addlinespace", latex.row(rf"\multicolumn{{6}}{{l}}{{\itshape {latex.text(problem)}}}")]
        body += map(_latex_row, own)
    head = latex.row("Agent", "Counts, rewards", "Mean regret", "Difference", "Median", "Stuck runs")
    notes = [
        "The small numbers are the ends of 95% intervals. Differences are paired, from the first agent.",
        *footnotes(rows, status),
    ]
    return latex.table("llrrrr", head, body, notes, status.cautions, spacing=1.5)


def _latex_row(row: Any) -> str:
    if row.state != "done":
        return latex.row(latex.text(row.agent), "", row.state)
    difference = row.difference, row.difference_low, row.difference_high
    return latex.row(
        latex.text(row.agent + (f" (c = {row.scale:g})" if row.tuned else "")),
        latex.text(given_text(row)),
        latex.interval(row.regret, row.low, row.high) + latex.text(mark(row)),
        "" if math.isnan(row.difference) else latex.interval(*difference, "+"),
        latex.interval(row.median, row.median_low, row.median_high),
        latex.text(stuck_text(row)),
    )
