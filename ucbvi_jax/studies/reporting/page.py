"""The report: one HTML page, and figures and tables for a paper."""

import base64
import collections
import functools
import io
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2
import matplotlib
from matplotlib.figure import Figure

from ucbvi_jax import checks
from ucbvi_jax.analysis.comparing.finals import interval_text
from ucbvi_jax.analysis.plots import save_figure
from ucbvi_jax.files import atomic_write
from ucbvi_jax.results import LEAPT
from ucbvi_jax.studies.cells import Status, mdp_notes
from ucbvi_jax.studies.reporting import figures, findings, paper, tables
from ucbvi_jax.studies.reporting.findings import Finished, Fit
from ucbvi_jax.studies.store import load

FIGURES = 6  # of each kind, by default; the tables always hold every cell
AGENTS_PER_FIGURE = 8


class Picture(NamedTuple):
    file: str
    caption: str
    svg: str  # in base 64


class Gallery(NamedTuple):
    pictures: list[Picture]
    possible: int


def report(folder: str | os.PathLike[str], most_figures: int = FIGURES, labels: paper.Labels | None = None) -> Path:
    """Write report/ in a study's folder: a page, PDF figures, and tables in LaTeX and CSV. Returns the page's path.

    Args:
        folder: The folder that a sweep wrote.
        most_figures: The most figures of each kind.
        labels: Other names for agents and environments in paper.pdf and paper.tex, where `$...$` is set as maths.
    """
    return write(load(folder, tables=False), folder, most_figures, labels)


def write(
    status: Status, folder: str | os.PathLike[str], most_figures: int, labels: paper.Labels | None = None
) -> Path:
    most_figures, labels = checks.whole_number("the number of figures", most_figures, least=0), labels or {}
    known = dict.fromkeys(name for one in status.outcomes for name in (one.cell.agent, one.cell.environment))
    for label in labels:
        checks.one_of("label", label, known)
    out, cells = Path(folder) / "report", findings.finished(status.outcomes)
    fits, rows = findings.fits(cells), tables.frame(status)
    drawings: dict[str, list[Drawing]] = {
        "curves": _curves(status, cells),
        "heat": _of_fits(figures.heat_map, [fit for fit in fits if figures.has_heat_map(fit)]),
        "slopes": _of_fits(figures.slope_plot, [fit for fit in fits if fit.slopes]),
        "paper": [("Regret on each problem", functools.partial(paper.figure, cells, labels))] if cells else [],
    }
    galleries = {kind: _draw(out, kind, possible, most_figures, status) for kind, possible in drawings.items()}
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True, trim_blocks=True)
    page = templates.get_template("report.html").render(
        status=status,
        rows=list(rows.itertuples()),
        fits=fits,
        galleries=galleries,
        notes=[
            *mdp_notes([outcome.cell for outcome in status.outcomes]),
            *_leapt(cells),
            *_tuning(cells),
            *_trivial(cells),
        ],
        provenance=_provenance(cells),
        unmatched=tables.unmatched_agents(status),
        tables=tables,
        interval=interval_text,
        linear=findings.LINEAR,
    )
    texts = {
        "table.csv": tables.to_csv(rows),
        "table.tex": tables.to_latex(rows, status),
        "paper.csv": paper.to_csv(rows, status),
        "paper.tex": paper.to_latex(rows, status, labels),
        "report.html": page,
    }
    for name, text in texts.items():
        with atomic_write(out / name) as file:
            file.write(text.encode())
    return out / "report.html"


Drawing = tuple[str, Callable[[], Figure]]  # a caption, and how to draw it


def _curves(status: Status, cells: Sequence[Finished]) -> list[Drawing]:
    first_agent = status.outcomes[0].cell.agent
    drawings: list[Drawing] = []
    for group in findings.grouped(cells, lambda cell: cell.problem):
        baseline = group[0] if group[0].cell.agent == first_agent else None
        for start in range(0, len(group), AGENTS_PER_FIGURE):
            draw = functools.partial(figures.curves, group[start : start + AGENTS_PER_FIGURE], baseline)
            drawings.append((group[0].cell.problem, draw))
    return drawings


def _of_fits(draw: Callable[[Fit], Figure], fits: Sequence[Fit]) -> list[Drawing]:
    return [(fit.name, functools.partial(draw, fit)) for fit in fits]


def _draw(out: Path, kind: str, possible: Sequence[Drawing], most: int, status: Status) -> Gallery:
    pictures = []
    for number, (caption, draw) in figures.spread(list(enumerate(possible, 1)), most):
        figure, name, svg = draw(), "paper.pdf" if kind == "paper" else f"{kind}-{number}.pdf", io.BytesIO()
        if not status.complete:
            warn = figure.supxlabel if figure.get_suptitle() else figure.suptitle
            warn(f"Partial study: {status}", color="firebrick", fontsize="small")
        # Publishers refuse the default Type 3 fonts.
        with matplotlib.rc_context({"pdf.fonttype": 42}):
            figure.savefig(svg, format="svg")
            figure.set_layout_engine("none")  # laying out is most of the work, and once is enough
            save_figure(figure, out / name)
        pictures.append(Picture(name, caption, base64.b64encode(svg.getvalue()).decode()))
    # A figure left from an earlier report would pass for one of this.
    for path in out.glob(f"{kind}*.pdf"):
        if re.fullmatch(rf"paper|{kind}-\d+", path.stem) and path.name not in [picture.file for picture in pictures]:
            path.unlink()
    return Gallery(pictures, len(possible))


def _leapt(cells: Sequence[Finished]) -> list[str]:
    return [LEAPT.format(leap) for leap in {one.result.leap for one in cells} if leap]


def _tuning(cells: Sequence[Finished]) -> list[str]:
    return [f"{one.cell}: {note}" for one in cells if one.cell.tuned for note in one.result.settings["tuning"]["notes"]]


def _trivial(cells: Sequence[Finished]) -> list[str]:
    trivial = [one.cell.problem for one in cells if any(m["every_policy_optimal"] for m in one.result.settings["mdps"])]
    return [f"Every policy is optimal on an MDP of {problem}." for problem in dict.fromkeys(trivial)]


def _provenance(cells: Sequence[Finished]) -> dict[str, int]:
    """How many cells come from each combination of seed, device and versions."""
    settings = [one.result.settings for one in cells]
    versions = [", ".join(f"{name} {version}" for name, version in one["versions"].items()) for one in settings]
    return collections.Counter(
        f"seed {one['seed']}, on {one['device']}, with {text}" for one, text in zip(settings, versions, strict=True)
    )
