"""The exponents of N, S, A and H in an agent's worst-case regret, beside those of the lecture's bound."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ucbvi_jax.agents import UCBVI, Agent
from ucbvi_jax.analysis.bounds import LECTURE_EXPONENTS
from ucbvi_jax.analysis.saving.json_files import FORMAT_VERSION, write_json
from ucbvi_jax.analysis.verdict import Verdict
from ucbvi_jax.analysis.worst_cases.families import Family, placements
from ucbvi_jax.analysis.worst_cases.growth import Growth
from ucbvi_jax.analysis.worst_cases.scaling import Scaling, checked_lengths
from ucbvi_jax.analysis.worst_cases.sizes import AXES, TREE_NOTE, ProblemSize, spelled, varied_sizes
from ucbvi_jax.analysis.worst_cases.worst_case import Search, WorstCase
from ucbvi_jax.arguments import describes_arguments
from ucbvi_jax.engine.runtime.options import MAX_STEPS, TOLERANCE

if TYPE_CHECKING:
    import pandas as pd

    from ucbvi_jax.analysis.plots import Panels

# The values of N that are tried in turn, until start-up is over. Leaps make late N cost little more than early ones.
LEAPT_WINDOWS = [[10**8, 10**10, 10**12], [10**9, 10**11, 10**13], [10**11, 10**12, 10**13]]
EXACT_WINDOWS = [[2**12, 2**14, 2**16], [2**14, 2**16, 2**18], [2**16, 2**18, 2**20]]
UNSETTLED = (Verdict.BURN_IN, Verdict.NO_POWER_LAW)  # verdicts that later N may mend


@dataclass(frozen=True, eq=False, repr=False)
class Exponents:
    """An agent's worst-case regret as each of N, S, A and H grows alone."""

    scaling: Scaling  # the check of N, at the smallest sizes
    growth: dict[str, Growth]  # for "N", "S", "A" and "H"

    @property
    def exponents(self) -> dict[str, float | None]:
        """None for a size without two values past start-up."""
        return {axis: growth.exponent for axis, growth in self.growth.items()}

    @property
    def intervals(self) -> dict[str, tuple[float, float] | None]:
        return {axis: growth.interval for axis, growth in self.growth.items()}

    @property
    def verdict(self) -> Verdict:
        """Whether the growth in N is that of sqrt(N)."""
        return self.scaling.verdict

    @property
    def base(self) -> dict[str, int]:
        """Where each of N, S, A and H stays while another varies."""
        return {"N": int(self.scaling.episodes[-1])} | {axis: int(self.growth[axis].values[0]) for axis in AXES}

    @property
    def starting(self) -> list[str]:
        """The sizes that are still in start-up, such as "H = 32"."""
        return [f"{axis} = {value}" for axis in AXES for value in self.growth[axis].values[~self.growth[axis].fitted]]

    @property
    def notes(self) -> list[str]:
        """Reasons why the exponents may not mean what they seem to."""
        notes = self.scaling.notes
        if self.starting:
            notes.append(f"Still in start-up at N = {self.base['N']:,}, and not fitted: {', '.join(self.starting)}.")
        return [*notes, TREE_NOTE] if self.scaling.mdp.name == "hard_tree" else notes

    def __repr__(self) -> str:
        import pandas as pd

        base = ", ".join(f"{axis} = {value:.7g}" for axis, value in self.base.items())
        table = pd.DataFrame({axis: _summary(axis, growth) for axis, growth in self.growth.items()}).T
        lines = [f"Worst-case regret on {self.scaling.mdp.name}, varying one of {base}", table.to_string()]
        lines.append(f"verdict in N: {self.verdict}. {self.scaling.reason}")
        return "\n".join(lines + [note for note in self.notes if note != self.scaling.reason])

    def to_frame(self) -> pd.DataFrame:
        """One row for each value of each size. `varied` names the size, and `local_slope` is from the row before."""
        import pandas as pd

        tables = [
            pd.DataFrame({"varied": axis, **self.base, axis: growth.values, **growth.columns()})
            for axis, growth in self.growth.items()
        ]
        return pd.concat(tables, ignore_index=True)

    def to_dict(self) -> dict[str, Any]:
        """The findings and settings, as plain Python values."""
        scaling = self.scaling.to_dict()
        return {
            "format": FORMAT_VERSION,
            "exponents": self.exponents,
            "intervals": self.intervals,
            "bound_exponents": dict(LECTURE_EXPONENTS),
            "notes": self.notes,
            "base": self.base,
            "growth": {axis: growth.to_dict() for axis, growth in self.growth.items()},
            "family": self.scaling.mdp.name,
            **{key: scaling[key] for key in ("verdict", "reason", "consistent", "agent", "runs", "seed", "leap")},
        }

    def plot(self, label: str | None = None, ax: Panels | None = None, **style: Any) -> Any:
        """Draw regret under the lecture's bound against N, S, A and H. Returns the new figure, or else `ax`.

        Args:
            label: The legend's entry. By default, the agent's type.
            ax: Axes for the first panel alone, or a list for up to four. By default a new figure has all four.
            style: matplotlib's line properties, such as `color` and `marker`.
        """
        from ucbvi_jax.analysis.exponent_plots import plot_exponents
        from ucbvi_jax.analysis.plots import line_style

        checks = {label or type(self.scaling.agent).__name__: self}
        return plot_exponents(checks, ax, **line_style("Exponents.plot", style))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_dict()` as JSON. `load` reads it."""
        write_json(path, self.to_dict())


@describes_arguments
def check_exponents(
    agent: Agent | None = None,
    family: str = "coins",
    episodes: Sequence[float] | None = None,
    runs: int = 16,
    seed: int = 0,
    *,
    states: Sequence[int] | None = None,
    actions: Sequence[int] | None = None,
    horizons: Sequence[int] | None = None,
    leap: float | None = TOLERANCE,
    device: str = "auto",
    progress: bool = True,
) -> Exponents:
    """Measure how an agent's worst-case regret grows with each of N, S, A and H alone.

    While one of them varies, N stays at its largest value and S, A and H at their smallest.

    Args:
        agent: The algorithm. By default, the lecture's UCBVI.
        family: "coins" or "hard_tree".
        episodes: Three or more values of N that span a factor of 16. By default they are picked to be past start-up.
        runs: How many runs measure each worst gap. A quarter as many search each gap.
        states: The values of S. By default 4, 8 and 16, or those of trees of depth 1 to 3. One value holds S fixed.
        actions: The values of A. By default 4, 8 and 16, or 2, 4 and 8 on the hard tree.
        horizons: The values of H. By default 8, 16 and 32, or 9, 18 and 36 on the hard tree.
    """
    search = Search(UCBVI() if agent is None else agent, runs, seed, leap, device, progress=progress)
    varied = varied_sizes(family, {"S": states, "A": actions, "H": horizons})
    windows = _windows(episodes, search.leap, varied["H"][-1].horizon)
    survey = _Survey(search, family, varied, windows)
    for window in windows[:-1]:
        if survey.scaling(window).verdict not in UNSETTLED and not (found := survey.exponents(window)).starting:
            return found
    return survey.exponents(windows[-1])


def require_fit(agent: Agent, leap: float | None) -> None:
    """Refuse an agent that cannot be checked, and say what to change."""
    if not isinstance(agent, Agent):
        raise ValueError(f"expected an agent such as UCBVI(), not {agent!r}")
    name = type(agent).__name__
    if agent.pools_stages:
        raise ValueError(f'{name} pools the stages, which differ on coins and the hard tree: use counts="per_stage"')
    if leap and agent.why_no_leaps:
        remedy = "Pass leap=None (--exact) to simulate every episode, at far smaller N"
        raise ValueError(f"{name} cannot leap: {agent.why_no_leaps}. {remedy}")


class _Survey:
    """The worst cases at any of the sizes and N, each simulated once."""

    def __init__(
        self, search: Search, family: str, varied: dict[str, list[ProblemSize]], windows: list[list[int]]
    ) -> None:
        require_fit(search.agent, search.leap)
        self.search, self.varied, self.base = search, varied, varied["S"][0]
        every = dict.fromkeys(sizes for axis in varied.values() for sizes in axis)
        self._choices = {
            sizes: placements(spelled(family, sizes), None, windows[-1][-1], search.leap) for sizes in reversed(every)
        }
        for families in self._choices.values():  # a job that is too large is refused before any other has run
            search.job([families[0].easiest], windows[-1][-1], search.runs)
        self._placing_episodes = windows[0][0]
        self._cases: dict[tuple[ProblemSize, int], WorstCase] = {}

    def hardest(self, sizes: ProblemSize) -> Family:
        self._choices[sizes] = [self.search.hardest(self._choices[sizes], self._placing_episodes)]
        return self._choices[sizes][0]

    def worst_case(self, sizes: ProblemSize, episodes: int) -> WorstCase:
        if (sizes, episodes) not in self._cases:
            self._cases[sizes, episodes] = self.search.worst_case(self.hardest(sizes), episodes)
        return self._cases[sizes, episodes]

    def scaling(self, window: list[int]) -> Scaling:
        return Scaling.of(self.search, self.hardest(self.base), [self.worst_case(self.base, n) for n in window])

    def exponents(self, window: list[int]) -> Exponents:
        scaling = self.scaling(window)
        growth = {"N": Growth.of(window, [scaling.mdp] * len(window), scaling.cases, [*scaling.fitted], scaling.leap)}
        # An agent whose regret grows fast loses most on the largest gap for good, and not as a start-up.
        fast = scaling.verdict == Verdict.FASTER
        for axis, varied in self.varied.items():
            values = [getattr(sizes, AXES[axis]) for sizes in varied]
            mdps = [self.hardest(sizes).easiest for sizes in varied]
            cases = [self.worst_case(sizes, window[-1]) for sizes in varied]
            fitted = [not (case.capped if fast else case.starting) for case in cases]
            growth[axis] = Growth.of(values, mdps, cases, fitted, scaling.leap)
        return Exponents(scaling, growth)


def _windows(episodes: Sequence[float] | None, leap: float | None, horizon: int) -> list[list[int]]:
    if episodes is not None:
        return [checked_lengths(episodes, leap)]
    first, *later = LEAPT_WINDOWS if leap else EXACT_WINDOWS
    return [first, *(window for window in later if window[-1] * horizon <= MAX_STEPS)]


def _summary(axis: str, growth: Growth) -> dict[str, str]:
    def ends(numbers: Any, form: str) -> str:
        return " to ".join(dict.fromkeys(format(numbers[i], form) for i in (0, -1)))

    return {
        "values": ends(growth.values, ".7g"),
        "exponent": "none" if growth.exponent is None else f"{growth.exponent:.3f}",
        "95% interval": "" if growth.interval is None else ends(growth.interval, ".3f"),
        "local slopes": ", ".join(f"{slope:.2f}" for slope in growth.local_slopes),
        "bound's": f"{LECTURE_EXPONENTS[axis]:g}",
        "regret / bound": ends(growth.ratio_to_bound, ".2g"),
    }
