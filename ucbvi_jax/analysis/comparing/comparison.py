"""Several agents on the same random numbers, with intervals on their differences."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ucbvi_jax import checks
from ucbvi_jax.agents import Agent
from ucbvi_jax.analysis.comparing.finals import interval_text, measure_texts, table_row
from ucbvi_jax.analysis.comparing.search import Effort, runs_on_each, takes_scale
from ucbvi_jax.analysis.comparing.tuning import try_scales
from ucbvi_jax.analysis.intervals import final_difference
from ucbvi_jax.arguments import describes_arguments
from ucbvi_jax.engine import Cell, Job
from ucbvi_jax.mdp import MDP
from ucbvi_jax.measures import Measures
from ucbvi_jax.results import POINTS, RUNS, Group, Result, unmatched
from ucbvi_jax.simulation import as_list, simulate_each

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from ucbvi_jax.analysis.pictures import Animation
    from ucbvi_jax.analysis.plots import Panels


@dataclass(frozen=True, repr=False)
class Comparison:
    """Each agent's `Result` under its label, and the label of the one that differences are taken from."""

    results: dict[str, Result]
    baseline: str

    def __repr__(self) -> str:
        import pandas as pd

        rows = [self._printed_row(result) for result in self.results.values()]
        title = f"Final regret and its paired difference from {self.baseline}, with 95% intervals:"
        return "\n".join([title, pd.DataFrame(rows, list(self.results)).to_string(), *self.notes])

    def _printed_row(self, result: Result) -> dict[str, str]:
        final, (difference, low, high) = result.final(), final_difference(result, self.results[self.baseline])
        row = result.given._asdict()
        if any(one.tuned_scale is not None for one in self.results.values()):
            row["scale"] = "" if result.tuned_scale is None else f"{result.tuned_scale:g}"
        row |= {
            "mean": final.mean_text,
            "difference": interval_text(float(difference), float(low), float(high), sign="+"),
        }
        return row | {"median": final.median_text, "stuck": final.stuck_text} | measure_texts(result)

    @property
    def notes(self) -> list[str]:
        """Whether the agents were given different things. Then each result's notes, after the agents they concern."""
        labels: dict[str, list[str]] = {}
        for label, result in self.results.items():
            for note in result.notes:
                labels.setdefault(note, []).append(str(label))
        own = [f"{', '.join(agents)}: {note}" for note, agents in labels.items()]
        return [*unmatched(self.results.items()), *own]

    def table(self) -> pd.DataFrame:
        """Per agent: `Result.final` with the mean as `regret`, the paired difference, and what the agent is given."""
        import pandas as pd

        rows = {label: table_row(result, self.results[self.baseline]) for label, result in self.results.items()}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("agent")

    def to_frame(self) -> pd.DataFrame:
        """A tidy table with the columns agent, mdp, run, episode, regret and capped, and one for each measure."""
        return self._group().to_frame()

    def plot(
        self,
        ax: Panels | None = None,
        *,
        band: str = "mean",
        log: bool = False,
        maths: bool = False,
        measure: str = "regret",
        **style: Any,
    ) -> Any:
        """Draw the regret curves, and beside them the paired differences. Returns the new figure, or else `ax`.

        Args:
            ax: Axes for the curves alone, or a pair for both panels. By default a new figure has both.
            band: The band around the curves: "mean" or "runs", as in `Result.summary`.
            log: Whether the curves have logarithmic axes.
            maths: Whether what stands between dollar signs in the labels is set as maths.
            measure: What to draw: "regret", or a recorded measure that is one number.
            style: matplotlib's line properties, such as `linewidth`.
        """
        from ucbvi_jax.analysis import plots

        style = plots.line_style("Comparison.plot", style)
        drawn, axes = plots.panels(ax, 2, (10, 4.2 + plots.LEGEND_LINE * len(self.results)))
        plots.plot_regret(self.results, axes[0], band, log, maths=maths, measure=measure, **style)
        if len(axes) == 2:
            plots.draw_differences(axes[1], self.results.values(), self.results[self.baseline], measure, **style)
            axes[1].set_ylabel(plots.literal(f"{measure} minus that of {self.baseline} (paired)", maths))
        return drawn

    def strip(self, mdp: MDP, show: str = "visits", **options: Any) -> Figure:
        """Draw "visits", "policy" or "values" over the recorded episodes. See `analysis.pictures.strip`."""
        from ucbvi_jax.analysis.pictures import strip

        return strip(self.results, mdp, show, **options)

    def animate(self, mdp: MDP, show: str = "visits", **options: Any) -> Animation:
        """The same as a GIF, which a notebook plays. See `analysis.pictures.animate`."""
        from ucbvi_jax.analysis.pictures import animate

        return animate(self.results, mdp, show, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the tidy table as Parquet, with the settings as JSON in the file's metadata. `load` reads it."""
        self._group().save(path)

    @staticmethod
    def from_group(group: Group) -> Comparison:
        """The comparison that a file held."""
        return Comparison(dict(zip(group.labels["agent"], group.results, strict=True)), group.facts["baseline"])

    def _group(self) -> Group:
        labels = {"agent": [str(label) for label in self.results]}
        return Group("comparison", list(self.results.values()), labels, {"baseline": str(self.baseline)})


@describes_arguments
def compare(
    mdp: MDP | Sequence[MDP],
    agents: Mapping[str, Agent],
    episodes: int,
    runs: int | None = None,
    seed: int = 0,
    baseline: str | None = None,
    *,
    tune: bool = False,
    leap: float | None = None,
    record: int | Sequence[int] = POINTS,
    measures: Measures = (),
    first_run: int = 0,
    device: str = "auto",
    precision: str = "auto",
    layout: str | None = None,
    progress: bool = True,
) -> Comparison:
    """Run several agents on the same random numbers, so that their differences are paired.

    Args:
        agents: A dictionary from labels to agents.
        runs: How many runs each agent makes on each MDP. By default 512 in all, or as many as the tunings call for.
        baseline: The label of the agent that differences are taken from. By default, the first.
        tune: Whether each agent that has a scale is first tuned, as by `tune`, on runs that are not compared.
    """
    if not isinstance(agents, Mapping) or not agents:
        raise ValueError('agents must be a dictionary of labelled agents, such as {"UCBVI": UCBVI()}')
    baseline = next(iter(agents)) if baseline is None else baseline
    checks.one_of("baseline", baseline, agents)
    checks.flag("tune", tune)
    runs = None if runs is None else checks.whole_number("runs", runs)
    mdps = as_list(mdp)
    machine: dict[str, Any] = {"leap": leap, "device": device, "precision": precision, "layout": layout}
    kept: dict[str, Any] = {"record": record, "measures": measures, "first_run": first_run}
    run: Callable[..., list[Result]] = functools.partial(simulate_each, progress=progress, **machine)
    choices = {}
    if tune:
        # Making the job checks it, so that a mistake in the last agent does not wait for the others' tuning.
        cells = [Cell(one, agent) for agent in agents.values() for one in mdps]
        Job(cells, episodes, runs or 1, seed, **machine, **kept)
        trial, effort = functools.partial(run, record=[episodes]), Effort()
        for label, agent in agents.items():
            if any(takes_scale(agent, scale) for scale in effort.scales):
                choices[label], _ = try_scales(trial, mdp, agent, episodes, seed, effort)
    chosen = [agent.with_scale(choices[label].scale) if label in choices else agent for label, agent in agents.items()]
    if runs is None:
        usual = runs_on_each(len(mdps), RUNS)
        runs = max((choice.fresh_runs for choice in choices.values()), default=usual)
    compared = run(mdp, chosen, episodes, runs, seed, **kept)
    results = dict(zip(agents, compared, strict=True))
    return Comparison(results | {label: choice.noted_in(results[label]) for label, choice in choices.items()}, baseline)
