"""What a study's results say: which cells have begun to learn, and how regret grows with S, A and H."""

import collections
import inspect
import itertools
import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ucbvi_jax.analysis.intervals import Interval, independent_units, mean_interval
from ucbvi_jax.envs.registry import ENVIRONMENTS
from ucbvi_jax.results import Result
from ucbvi_jax.studies.cells import CellStatus, StudyCell
from ucbvi_jax.studies.store import load

LINEAR = 0.9  # regret that grows at least like N to this power has not begun to bend
BEND = 0.3  # a slope between neighbouring sizes that is surely further than this from the fitted one refutes the law
MISFIT = 1.5  # so does a cell that is surely off it by more than this factor
AXES = ("S", "A", "H")
BURN_IN = "In burn-in: a run never left the cap."
LINEAR_GROWTH = "Regret still grows about linearly at the end, which may or may not last."


class Finished(NamedTuple):
    cell: StudyCell
    result: Result

    @property
    def finals(self) -> np.ndarray:
        """The final regret of each independent unit: each MDP if there are several, else each run."""
        return independent_units(self.result.regret[..., -1:])[:, 0]

    @property
    def growth(self) -> float:
        """The log-log slope of mean regret over the second half of the episodes; NaN where there is none."""
        episodes = self.result.episodes
        half = max(0, episodes.searchsorted(episodes[-1] / 2, side="right") - 1)
        early, late = self.result.regret[..., half].mean(), self.result.regret[..., -1].mean()
        if early <= 0 or len(episodes) == 1:
            return np.nan
        return float(np.log(late / early) / np.log(episodes[-1] / episodes[half]))

    @property
    def burn_in(self) -> bool:
        """Whether a run never left the cap. That ends once the bonus has shrunk."""
        return bool(self.result.capped.any())

    @property
    def linear(self) -> bool:
        """Whether regret is not bending for another reason. That need never end, as with a fixed epsilon."""
        return bool(not self.burn_in and self.finals.mean() > 0 and not self.growth < LINEAR)

    @property
    def is_one_draw(self) -> bool:
        """Whether the cell has a single MDP of a random family."""
        builder = ENVIRONMENTS.get(self.result.settings["mdps"][0]["name"])
        takes_seed = builder is not None and "seed" in inspect.signature(builder).parameters
        return self.cell.mdps == 1 and (takes_seed or "seed" in self.cell.env_options)


class Slope(NamedTuple):
    axis: str  # "S", "A" or "H"; several joined by "+" if they move together
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.axis} {self.value:.2f}" + (
            f" [{self.low:.2f}, {self.high:.2f}]" if self.low <= self.high else ""
        )


class Fit(NamedTuple):
    """Mean final regret of one agent as a product of powers of S, A and H, at one N and one scale."""

    members: list[Finished]  # the finished cells, at different sizes
    fitted: list[Finished]  # those whose regret has begun to bend
    slopes: list[Slope]
    misfit: float  # the largest factor between a fitted cell and the power law
    notes: list[str]  # why a slope or its interval is not given, or says little

    @property
    def name(self) -> str:
        cell = self.members[0].cell
        scale = scale_of(cell)
        scales = "tuned at each size" if cell.tuned else "no scale" if scale is None else f"scale {scale:g}"
        return f"{cell.agent} on {cell.env} (N={cell.episodes:,}, {scales})"

    def __repr__(self) -> str:
        used = f"{len(self.fitted)} of {len(self.members)} cells fitted"
        found = f"{', '.join(map(str, self.slopes))}; {used}, within a factor of {self.misfit:.2f}"
        return " ".join([f"{self.name}: {found if self.slopes else 'no slope'}.", *self.notes])


def slopes(folder: str | os.PathLike[str]) -> list[Fit]:
    """A fit for each environment, agent and number of episodes that has finished at several sizes."""
    return fits(finished(load(folder, tables=False).outcomes))


def finished(outcomes: Iterable[CellStatus]) -> list[Finished]:
    return [Finished(outcome.cell, outcome.result) for outcome in outcomes if outcome.result]


def grouped(cells: Iterable[Any], key: Callable[[StudyCell], Hashable]) -> list[list[Any]]:
    """Outcomes or finished cells, in groups that keep the study's order."""
    groups = collections.defaultdict(list)
    for item in cells:
        groups[key(item.cell)].append(item)
    return list(groups.values())


def series(cell: StudyCell) -> Hashable:
    """What cells that differ only in size have in common."""
    return cell.env, cell.agent, cell.episodes, cell.mdps


def scale_of(cell: StudyCell) -> float | None:
    bonus = cell.agent_settings.get("bonus")
    scale = (bonus if isinstance(bonus, dict) else cell.agent_settings).get("scale")
    return scale if isinstance(scale, int | float) else None


def fits(cells: Sequence[Finished]) -> list[Fit]:
    return [fit(group) for group in grouped(cells, series) if len({one.cell.sizes for one in group}) > 1]


def fit(members: list[Finished]) -> Fit:
    """Least squares of log mean regret on log S, log A and log H together. Only a power law that holds has slopes."""
    fitted = [one for one in members if not (one.burn_in or one.linear) and one.finals.mean() > 0]
    columns = _separable(np.log([one.cell.sizes for one in fitted]).reshape(-1, 3))
    design = np.column_stack([np.ones(len(fitted)), *columns.values()])
    if not columns or np.linalg.matrix_rank(design) < design.shape[1]:
        return Fit(members, [], [], np.nan, [_too_few(members, fitted)])
    weights = np.linalg.pinv(design)
    residuals = _estimate(fitted, np.eye(len(fitted)) - design @ weights)
    slopes, notes = [], []
    for (axis, column), own in zip(columns.items(), weights[1:], strict=True):
        steps = _steps(fitted, axis, column)
        if _surely_beyond(_estimate(fitted, steps - own), BEND):
            local = ", ".join(f"{slope:.2f}" for slope in _estimate(fitted, steps).mean)
            notes.append(f"No power law in {axis}: from size to size the slope is {local}.")
            continue
        slopes.append(Slope(axis, *np.ravel(_estimate(fitted, own[None])).tolist()))
        if len(set(column)) == 2:
            notes.append(f"{axis} has two sizes, which cannot show whether there is a power law.")
    misfit = float(np.exp(abs(residuals.mean).max()))
    if slopes and _surely_beyond(residuals, np.log(MISFIT)):
        return Fit(
            members, fitted, [], misfit, [f"No power law: a cell is off the best one by a factor of {misfit:.2f}."]
        )
    if slopes and any(one.is_one_draw for one in fitted):
        slopes = [slope._replace(low=np.nan, high=np.nan) for slope in slopes]
        notes.append("One random MDP for each size gives no interval for the family: set mdps.")
    return Fit(members, fitted, slopes, misfit, notes)


def _estimate(cells: Sequence[Finished], weights: np.ndarray) -> Interval:
    """Weighted sums of the cells' log mean regrets, one for each row of `weights`."""
    finals = np.array([one.finals for one in cells])
    means = finals.mean(1)
    # Unit i has the same random numbers in every cell, so cells are correlated. To first order a sum is the mean
    # over units of these shares (the delta method), and the units are independent.
    shares = weights @ np.log(means) + (weights @ (finals / means[:, None] - 1)).T
    # A bias that all cells share changes no slope, and the rest of it is within half the tolerance.
    return mean_interval(shares, abs(weights) @ [one.result.leap / 2 for one in cells])


def _steps(cells: Sequence[Finished], axis: str, logs: np.ndarray) -> np.ndarray:
    """Weights that give the slope from each size to the next along an axis, averaged over the other sizes."""
    lines, steps = collections.defaultdict(list), collections.defaultdict(list)
    for place in logs.argsort():
        lines[other_sizes(cells[place].cell, axis)].append(place)
    for line in lines.values():
        for small, large in itertools.pairwise(line):
            if distance := logs[large] - logs[small]:
                weights = np.zeros(len(cells))
                weights[[small, large]] = -1 / distance, 1 / distance
                steps[logs[small], logs[large]].append(weights)
    return np.reshape([np.mean(steps[step], 0) for step in sorted(steps)], (-1, len(cells)))


def other_sizes(cell: StudyCell, axis: str) -> tuple[int, ...]:
    return tuple(size for name, size in zip(AXES, cell.sizes, strict=True) if name not in axis)


def _surely_beyond(estimates: Interval, limit: float) -> bool:
    """Whether an interval lies wholly outside -limit to limit. A value without an interval is taken as it is."""
    mean, low, high = estimates
    return bool((np.fmin(low, mean) > limit).any() or (np.fmax(high, mean) < -limit).any())


def _too_few(members: Sequence[Finished], fitted: Sequence[Finished]) -> str:
    counts = {
        "in burn-in": sum(one.burn_in for one in members),
        "with linear regret": sum(one.linear for one in members),
    }
    left_out = "".join(f", {count} {reason}" for reason, count in counts.items() if count)
    return f"Too few sizes can be fitted: {len(fitted)} of {len(members)} cells{left_out}."


def _separable(logs: np.ndarray) -> dict[str, np.ndarray]:
    """The sizes that vary. Those that move together, as S and H of a chain do, share the first one's slope."""
    columns: dict[str, np.ndarray] = {}
    for axis, column in zip(AXES, logs.T, strict=True):
        if len(set(column)) > 1:
            twin = next((name for name, other in columns.items() if abs(np.corrcoef(column, other)[0, 1]) > 0.99), None)
            columns[f"{twin}+{axis}" if twin else axis] = columns.pop(twin) if twin else column
    return columns
