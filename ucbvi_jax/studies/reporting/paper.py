"""What goes into a paper: one figure with a panel for each problem, and one table of agents by problems."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ucbvi_jax.analysis.comparing.finals import interval_text
from ucbvi_jax.analysis.intervals import curve_band
from ucbvi_jax.analysis.plots import SHORT_LABEL, dashes, draw_band, literal
from ucbvi_jax.results import unmatched
from ucbvi_jax.studies.cells import Status, StudyCell
from ucbvi_jax.studies.reporting import latex, tables
from ucbvi_jax.studies.reporting.figures import spread
from ucbvi_jax.studies.reporting.findings import Finished, grouped

COLUMN_WIDTH, PANEL_HEIGHT, LINE_HEIGHT = 3.25, 1.4, 0.125  # inches; the last is of a line of the legend
SMALL_TYPE: Any = {
    "font.size": 7,
    "axes.titlesize": 7,
    "xtick.labelsize": 6,
    "ytick.labelsize": 6,
    "legend.fontsize": 6.5,
}
TITLE_LETTERS = 48  # that fit across the column
MOST_PANELS, MOST_AGENTS = 8, 30
PROBLEMS_ACROSS = 4  # the table goes on below with the next as many
CSV_COLUMNS = ["regret", "low", "high", "median", "median_low", "median_high", "stuck_runs", "stuck_high", "scale"]

Labels = Mapping[str, str]  # from a label of the study to what the paper calls it, which may hold maths


def figure(cells: Sequence[Finished], labels: Labels) -> Figure:
    """Mean regret curves. An agent has the same line in every panel."""
    problems = grouped(cells, lambda cell: cell.problem)
    agents = list(dict.fromkeys(one.cell.agent for one in cells))
    shown, differ = spread(problems, MOST_PANELS), bool(unmatched((one.cell.agent, one.result) for one in cells))
    names = {
        one.cell.agent: _legend_entry(one, labels, differ) for one in cells if one.cell.agent in agents[:MOST_AGENTS]
    }
    across, legend_columns = min(len(shown), 2), 2 if max(map(len, names.values())) <= SHORT_LABEL else 1
    down = math.ceil(len(shown) / across)
    legend_lines = 2 + math.ceil(sum(1 + name.count("\n") for name in names.values()) / legend_columns)
    with matplotlib.rc_context(SMALL_TYPE):
        drawn = Figure((COLUMN_WIDTH, (down + 1 / 2) * PANEL_HEIGHT + legend_lines * LINE_HEIGHT), layout="constrained")
        lines = {}
        for place, group in enumerate(shown):
            ax = drawn.add_subplot(down, across, place + 1)
            for cell, result in [one for one in group if one.cell.agent in names]:
                number = agents.index(cell.agent)
                style = {"color": f"C{number}", "linestyle": dashes(number), "linewidth": 0.9}
                draw_band(ax, result.episodes, curve_band(result), **style)
                lines[cell.agent] = ax.lines[-1]
            ax.set(title=_title(group[0].cell, labels, TITLE_LETTERS // across), ylim=(0, None))
            ax.set_xlabel("episode" if place >= len(shown) - across else "")
            ax.set_ylabel("" if place % across else "mean regret")
            ax.xaxis.set_major_locator(MaxNLocator(3))
        title = "bands: 95% intervals of the mean"
        if len(shown) < len(problems) or len(names) < len(agents):
            title += f"\n{len(shown)} of {len(problems)} problems, {len(names)} of {len(agents)} agents"
        entries = [names[agent] for agent in lines]
        drawn.legend(
            lines.values(), entries, loc="outside lower center", ncols=legend_columns, frameon=False, title=title
        )
    return drawn


def _legend_entry(one: Finished, labels: Labels, with_given: bool) -> str:
    agent = one.cell.agent
    name = literal(labels[agent], maths=True) if agent in labels else literal(textwrap.fill(agent, TITLE_LETTERS))
    if not with_given or one.result.given.counts == "unused":
        return name
    return name + ("\n" if len(agent) > SHORT_LABEL else " ") + f"({one.result.given})"


def _title(cell: StudyCell, labels: Labels, letters: int) -> str:
    name = cell.environment
    name = literal(labels[name], maths=True) if name in labels else literal(textwrap.fill(name, letters))
    return f"{name}\nS={cell.states} A={cell.actions} H={cell.horizon}"


def to_csv(rows: pd.DataFrame, status: Status) -> str:
    """A row for each agent, and a group of columns for each problem."""
    agents: dict[str, dict[str, Any]] = {}
    for problem, own in tables.by_problem(rows, status).items():
        for row in own:
            entries = agents.setdefault(row.agent, {"agent": row.agent, "counts": None, "rewards": None})
            if row.state == "done":
                entries |= {"counts": row.counts, "rewards": row.rewards}
            entries |= {f"{problem}: {name}": getattr(row, name) for name in CSV_COLUMNS}
    return tables.to_csv(pd.DataFrame(agents.values()))


def to_latex(rows: pd.DataFrame, status: Status, labels: Labels) -> str:
    """Each entry has a line for the mean, the median, the stuck runs and any tuned scale."""
    problems = list(tables.by_problem(rows, status).values())
    blocks = [problems[start : start + PROBLEMS_ACROSS] for start in range(0, len(problems), PROBLEMS_ACROSS)]
    body = []
    for block in blocks:
        if len(blocks) > 1:
            body += [r"\addlinespace", _head(block, labels), r"\midrule"]
        for own in zip(*block, strict=True):  # every problem has the same agents, in the same order
            body += _agent_lines(own, labels)
    head = _head(blocks[0], labels) if len(blocks) == 1 else latex.row("Final regret")
    notes = [
        "Mean final regret, with 95% intervals in brackets.",
        *tables.footnotes(rows, status),
    ]
    return latex.table("l" + "c" * len(blocks[0]), head, body, notes, status.cautions, spacing=0.8)


def _head(block: list[list[Any]], labels: Labels) -> str:
    firsts = [own[0] for own in block]
    sizes = [f"S={row.states} A={row.actions} H={row.horizon} N={row.episodes:,}" for row in firsts]
    names = latex.row("Agent", *(_named(row.env, labels) for row in firsts))
    return names + "\n" + _small_row(["counts, rewards", *sizes])


def _agent_lines(own: Sequence[Any], labels: Labels) -> list[str]:
    means, medians, *details = zip(*map(_entry, own), strict=True)
    given = next((tables.given_text(row) for row in own if row.state == "done"), "")
    lines = [latex.row(_named(own[0].agent, labels), *map(latex.text, means)), _small_row([given, *medians])]
    return [*lines, *(_small_row(["", *line]) for line in details if any(line)), r"\addlinespace[3pt]"]


def _entry(row: Any) -> tuple[str, str, str, str]:
    if row.state != "done":
        return row.state, "", "", ""
    return (
        interval_text(row.regret, row.low, row.high) + tables.mark(row),
        f"median {interval_text(row.median, row.median_low, row.median_high)}",
        f"stuck {tables.stuck_text(row)}",
        f"c = {row.scale:g}" if row.tuned else "",
    )


def _named(label: str, labels: Labels) -> str:
    return latex.text(labels.get(label, label), maths=label in labels)


def _small_row(cells: Sequence[str]) -> str:
    return latex.row(*(rf"\tiny {latex.text(cell)}" for cell in cells))
