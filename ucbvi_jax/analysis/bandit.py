"""The lecture's recap: UCB's confidence intervals, and its regret of order sqrt(K T)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jax import Array
from matplotlib.axes import Axes

from ucbvi_jax import checks
from ucbvi_jax.agents.bandit import UCB
from ucbvi_jax.analysis.bounds import bandit_bound, is_vacuous
from ucbvi_jax.analysis.plots import draw_line, line_style, new_axes
from ucbvi_jax.analysis.worst_cases.scaling import check_scaling
from ucbvi_jax.arguments import describes_arguments
from ucbvi_jax.engine import Snapshot, watch
from ucbvi_jax.mdp import MDP

MAX_ENTRIES = 2 * 10**7  # runs x rounds x arms


class ArmIntervals(NamedTuple):
    """What UCB believed before each round, in the bandit's reward units. Untried arms are NaN."""

    means: np.ndarray  # (K,): the truth
    estimates: np.ndarray  # (runs, T, K)
    radii: np.ndarray  # (runs, T, K)
    pulled: np.ndarray  # (runs, T)

    @property
    def covered(self) -> np.ndarray:
        """(runs,): whether every interval held its arm's mean in every round."""
        return ~(abs(self.estimates - self.means) > self.radii).any((1, 2))

    @property
    def regret(self) -> np.ndarray:
        """(runs, T): what each pull lost."""
        return self.means.max() - self.means[self.pulled]

    @property
    def regret_bound(self) -> np.ndarray:
        """(runs, T): twice the pulled arm's radius, which bounds `regret` while all intervals hold."""
        return 2 * np.take_along_axis(self.radii, self.pulled[..., None], -1)[..., 0]

    def plot(self, run: int = 0, ax: Axes | None = None, **style: Any) -> Axes:
        """Draw one run's intervals, closing in on the true means (dashed).

        Args:
            run: The run's number.
            ax: The axes to draw in. By default, those of a new figure.
            style: matplotlib's line properties, such as `linewidth`.
        """
        style = line_style("ArmIntervals.plot", style)
        ax, rounds = new_axes(ax), np.arange(1, self.pulled.shape[1] + 1)
        for arm, (estimate, radius) in enumerate(zip(self.estimates[run].T, self.radii[run].T, strict=True)):
            pulls = (self.pulled[run] == arm).sum()
            line = draw_line(ax, rounds, estimate, style, label=f"arm {arm}: {pulls:,} pulls")
            ax.fill_between(rounds, estimate - radius, estimate + radius, color=line.get_color(), alpha=0.15)
            ax.axhline(self.means[arm], color=line.get_color(), linestyle="--", linewidth=1)
        ax.set(xscale="log", xlabel="round", ylabel="estimated mean and confidence interval")
        ax.legend(fontsize="small")
        return ax


@describes_arguments
def arm_intervals(mdp: MDP, agent: UCB | None = None, rounds: int = 1000, runs: int = 1, seed: int = 0) -> ArmIntervals:
    """Run UCB on a bandit and keep its confidence intervals.

    Args:
        mdp: A bandit, such as `envs.bandit(means=[0.3, 0.7])`.
        agent: A `UCB`. By default, the lecture's.
        rounds: T, the length of each run.
    """
    agent = UCB() if agent is None else agent
    if (mdp.states, mdp.horizon) != (1, 1) or not mdp.available.all():
        raise ValueError(f"a bandit has one state, horizon 1 and every arm available, unlike {mdp}")
    if not isinstance(agent, UCB) or agent.cap != "none" or agent.monotone:
        raise ValueError("the intervals are read off UCB's index, so the agent must be UCB, uncapped and not monotone")
    if checks.whole_number("runs", runs) * checks.whole_number("rounds", rounds) * mdp.actions > MAX_ENTRIES:
        raise ValueError(f"every round is kept, so runs x rounds x arms is limited to {MAX_ENTRIES:,}")
    index, radius, pulls, pulled = watch(mdp, agent, rounds, runs, seed, _beliefs)[1]
    radius = np.where(pulls > 0, radius, np.nan).astype(float)
    estimates = mdp.reward_range[0] + mdp.reward_span * (index - radius)
    return ArmIntervals(mdp.mean_rewards[0, 0], estimates, mdp.reward_span * radius, pulled)


@describes_arguments
def check_sqrt_kt(
    arms: Sequence[int] = (2, 4, 8, 16),
    rounds: Sequence[float] = (2**12, 2**14, 2**16),
    agent: UCB | None = None,
    *,
    runs: int = 128,
    seed: int = 0,
    gaps: Sequence[float] | None = None,
    leap: float | None = None,
    device: str = "auto",
    precision: str = "auto",
    progress: bool = True,
) -> pd.DataFrame:
    """Worst-case regret for each K and T, over sqrt(K T) and next to UCB's bound.

    The exponent and the verdict are those in T, for that row's K. `vacuous` says where no policy could
    exceed the bound.

    Args:
        arms: The values of K.
        rounds: Three or more values of T that span a factor of 16.
        agent: A `UCB`. By default, the lecture's.
        gaps: The only gaps to try, as in `check_scaling`.
    """
    agent, tables = UCB() if agent is None else agent, []
    for K in [checks.whole_number("arms", count, least=2) for count in arms]:
        check = check_scaling(
            agent,
            f"bandit:arms={K}",
            rounds,
            runs,
            seed,
            gaps=gaps,
            leap=leap,
            device=device,
            precision=precision,
            progress=progress,
        )
        T, regret = check.episodes, check.regret.mean
        bound = bandit_bound(K, T, getattr(agent.bonus, "delta", None))
        columns = {"arms": K, "rounds": T, "regret": regret, "over_sqrt_kt": regret / np.sqrt(K * T), "bound": bound}
        columns |= {"vacuous": is_vacuous(bound, check.mdp, T), "exponent": check.exponent}
        tables.append(pd.DataFrame({**columns, "verdict": str(check.verdict)}).astype({"exponent": float}))
    table = pd.concat(tables, ignore_index=True)
    return table.assign(leap=leap) if leap else table


def _beliefs(context: None, snapshot: Snapshot) -> tuple[Array, ...]:
    assert snapshot.q is not None and snapshot.bonus is not None and snapshot.counts is not None
    return snapshot.q[0, 0], snapshot.bonus[0, 0], snapshot.counts[0, 0, :, 0], snapshot.actions[0]
