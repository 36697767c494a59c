"""Choosing an exploration scale on some runs, and reporting it on others."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ucbvi_jax import checks
from ucbvi_jax.agents import Agent
from ucbvi_jax.analysis.comparing.search import Choice, Effort, choose_scale, tuning_seed
from ucbvi_jax.analysis.intervals import Interval, final_interval
from ucbvi_jax.arguments import describes_arguments
from ucbvi_jax.engine.runtime.options import checked_episodes, checked_tolerance, recorded_episodes
from ucbvi_jax.mdp import MDP
from ucbvi_jax.results import POINTS, Group, Result, with_runs
from ucbvi_jax.simulation import as_list, simulate_each

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Tuning:
    """The scales that were tried, and the best one on fresh runs."""

    scales: np.ndarray
    trials: list[Result]  # one per scale: the runs that chose the winner
    scale: float  # the winner
    agent: Agent | None  # at that scale; None if the tuning was loaded from a file
    result: Result  # the winner on fresh runs: the figure to report

    def __repr__(self) -> str:
        fresh = self.result.final()
        title = f"Best scale {self.scale:g} ({self.result.given}). On {fresh.runs:,} fresh runs, with 95% intervals:"
        return "\n".join([title, str(fresh), *self.notes])

    @property
    def regret(self) -> Interval:
        """The final regret of each scale, on the runs that chose the winner."""
        return Interval(*np.transpose([final_interval(trial) for trial in self.trials]))

    @property
    def stuck(self) -> float:
        """The share of the fresh runs that got stuck."""
        return self.result.final().stuck

    @property
    def notes(self) -> list[str]:
        """Reasons why the winner may not be the best, or its curve not mean what it seems to."""
        return self.result.notes

    def table(self) -> pd.DataFrame:
        """Per scale, on the runs that chose the winner: the fields of `Result.final`, and what the agent is given."""
        import pandas as pd

        table = pd.DataFrame([trial.final() for trial in self.trials]).assign(**self.result.given._asdict())
        table.insert(0, "scale", self.scales)
        return table

    def to_frame(self) -> pd.DataFrame:
        """A tidy table with the columns scale, fresh (the winner's rerun), mdp, run, episode, regret and capped."""
        return self._group().to_frame()

    def plot(self, ax: Axes | None = None, **style: Any) -> Axes:
        """Draw the final regret against the scale.

        Args:
            ax: The axes to draw in. By default, those of a new figure.
            style: matplotlib's line properties, such as `color` and `label`.
        """
        from ucbvi_jax.analysis.plots import draw_band, legend_below, line_style, new_axes

        style = {"marker": "o", "label": "tuning runs, with 95% interval"} | line_style("Tuning.plot", style)
        ax, fresh = new_axes(ax), final_interval(self.result).mean
        draw_band(ax, self.scales, self.regret, **style)
        ax.plot(self.scale, fresh, "*", markersize=14, color=style.get("color"), label="winner on fresh runs")
        ax.set(xscale="log", yscale="log", xlabel="scale", ylabel="final regret")
        legend_below(ax)
        return ax

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the tidy table as Parquet, with the settings as JSON in the file's metadata. `load` reads it."""
        self._group().save(path)

    @staticmethod
    def from_group(group: Group) -> Tuning:
        """The tuning that a file held."""
        *trials, fresh = group.results
        *scales, best = group.labels["scale"]
        return Tuning(np.array(scales), trials, best, None, fresh)

    def _group(self) -> Group:
        results = [*self.trials, self.result]
        labels = {"scale": [*self.scales.tolist(), self.scale], "fresh": [one is self.result for one in results]}
        return Group("tuning", results, labels, {})


@describes_arguments
def tune(
    mdp: MDP | Sequence[MDP],
    agent: Agent,
    episodes: int,
    runs: int | None = None,
    seed: int = 0,
    scales: Sequence[float] | None = None,
    *,
    leap: float | None = None,
    record: int | Sequence[int] = POINTS,
    first_run: int = 0,
    device: str = "auto",
    precision: str = "auto",
    layout: str | None = None,
    progress: bool = True,
) -> Tuning:
    """Find the scale at which `agent.with_scale` has the least mean regret, then rerun that on fresh runs.

    Args:
        runs: How many runs each scale gets, and then the winner again. By default, as many as the choice needs.
        seed: Picks the random numbers, which are never those that `simulate` and `compare` get from the same seed.
        scales: The only scales to try. By default, nine from 1e-4 to 1, and more as the search needs them.
        record: As in `simulate`. The ends of the last three quarters are recorded too, to find runs that got stuck.
    """
    episodes = checked_episodes(checks.whole_number("episodes", episodes, least=4), checked_tolerance(leap))
    first_run = checks.whole_number("first_run", first_run, least=0)
    points = [*recorded_episodes(record, episodes), episodes // 2, 3 * episodes // 4]
    run = functools.partial(
        simulate_each, leap=leap, record=points, device=device, precision=precision, layout=layout, progress=progress
    )
    choice, trials = try_scales(run, mdp, agent, episodes, seed, Effort.of(runs, scales), first_run)
    winner, unused = agent.with_scale(choice.scale), first_run + max(one.capped.shape[-1] for one in trials.values())
    (fresh,) = run(mdp, [winner], episodes, choice.fresh_runs, tuning_seed(seed), first_run=unused)
    return Tuning(np.array(list(trials)), list(trials.values()), choice.scale, winner, choice.noted_in(fresh))


def try_scales(
    run: Callable[..., list[Result]],
    mdp: MDP | Sequence[MDP],
    agent: Agent,
    episodes: int,
    seed: int,
    effort: Effort,
    first_run: int = 0,
) -> tuple[Choice, dict[float, Result]]:
    """Search with `run`, which is `simulate_each` with its options. Returns the choice, and each scale's runs."""
    if not isinstance(agent, Agent):
        raise ValueError(f"expected an agent such as UCBVI(), not {agent!r}")
    mdps = as_list(mdp)
    trials: dict[float, Result] = {}

    def trial(scales: Sequence[float], runs: range) -> np.ndarray:
        agents = [agent.with_scale(scale) for scale in scales]
        results = run(mdp, agents, episodes, len(runs), tuning_seed(seed), first_run=first_run + runs.start)
        for scale, result in zip(scales, results, strict=True):
            first = trials.setdefault(scale, result)
            if runs.start:
                whole = with_runs([(first, slice(None)), (result, slice(None))])
                trials[scale] = dataclasses.replace(whole, settings=first.settings)
        return np.array([result.regret[..., -1].reshape(len(mdps), -1) for result in results])

    return choose_scale(mdps, agent, episodes, effort, trial), dict(sorted(trials.items()))
