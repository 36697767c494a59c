"""How far leaps move a result, found by repeating the job with shorter ones and with none."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from ucbvi_jax import checks
from ucbvi_jax.agents import Agent
from ucbvi_jax.analysis.intervals import Interval, independent_units, mean_interval
from ucbvi_jax.arguments import describes_arguments
from ucbvi_jax.engine.runtime.capacity import affordable_episodes
from ucbvi_jax.engine.runtime.options import TOLERANCE, checked_tolerance
from ucbvi_jax.mdp import MDP
from ucbvi_jax.results import Result
from ucbvi_jax.simulation import as_list, simulate

FINER = 4  # the repeat's tolerance is this many times smaller
WITHIN, LARGER = "within the tolerance", "larger than the tolerance: use a smaller one"
WRONG, NOT_SETTLED = "larger than the tolerance: simulate this agent exactly", "not settled: use more runs"


@dataclass(frozen=True, repr=False)
class LeapError:
    """One job at two tolerances, and the same job, perhaps with fewer episodes, leapt and exact."""

    result: Result
    finer: Result
    beside_exact: Result  # leapt, with as many episodes as `exact`
    exact: Result

    @property
    def difference(self) -> Interval:
        """How much larger the final regret is with the longer leaps, as a share of it, with its 95% interval."""
        return _excess(self.result, self.finer)

    @property
    def bias(self) -> Interval:
        """The same against exact simulation, given that the bias is proportional to the tolerance."""
        return Interval(*(end * FINER / (FINER - 1) for end in self.difference))

    @property
    def exact_episodes(self) -> int:
        """The N of the comparison with the exact engine."""
        return int(self.exact.episodes[-1])

    @property
    def exact_bias(self) -> Interval:
        """The bias as measured against the exact engine. It also shows a mistake that leaps of any length make."""
        return _excess(self.beside_exact, self.exact)

    @property
    def verdict(self) -> str:
        """Whether both estimates of the bias are within the tolerance, which is what intervals allow for."""
        leap, estimates = self.result.leap, (self.bias, self.exact_bias)
        for estimate, verdict in zip(estimates, (LARGER, WRONG), strict=True):
            if estimate.low > leap or estimate.high < -leap:
                return verdict
        return WITHIN if all(-leap <= low and high <= leap for _, low, high in estimates) else NOT_SETTLED

    def to_dict(self) -> dict[str, object]:
        """The findings as plain Python values."""
        shares = {name: list(map(float, getattr(self, name))) for name in ("difference", "bias", "exact_bias")}
        settings = {"leap": self.result.leap, "finer_leap": self.finer.leap, "exact_episodes": self.exact_episodes}
        return {**settings, **shares, "verdict": self.verdict}

    def __repr__(self) -> str:
        def spelled(share: Interval) -> str:
            return f"{share.mean:+.2%} (95% interval {share.low:+.2%} to {share.high:+.2%})"

        lines = [
            f"Mean regret at leap={self.result.leap:g} differs from that at {self.finer.leap:g} by "
            f"{spelled(self.difference)}, which suggests a bias of {spelled(self.bias)}.",
            f"At N = {self.exact_episodes:,} it differs from the exact engine's by {spelled(self.exact_bias)}.",
            f"The bias is {self.verdict}.",
        ]
        if self.exact.capped.all() and not self.result.capped.all():
            lines.append("The exact runs never left the cap, so they show little: give check_leap more exact_episodes.")
        return "\n".join(lines)


@describes_arguments
def check_leap(
    mdp: MDP | Sequence[MDP],
    agent: Agent,
    episodes: int,
    runs: int = 32,
    seed: int = 0,
    *,
    leap: float = TOLERANCE,
    exact_episodes: int | None = None,
    device: str = "auto",
    progress: bool = True,
) -> LeapError:
    """Run a leaping job, and compare it with one at a quarter of the tolerance and with the exact engine.

    Args:
        leap: The tolerance to check.
        exact_episodes: The most episodes to simulate exactly. By default, what takes two cores about five seconds.
    """
    if checked_tolerance(leap) is None:
        raise ValueError("check_leap needs a tolerance, such as leap=0.01")
    most = None if exact_episodes is None else checks.whole_number("exact_episodes", exact_episodes)
    run = functools.partial(simulate, mdp, agent, runs=runs, seed=seed, device=device, progress=progress)
    result = run(episodes, leap=leap)
    shorter = min(int(episodes), most or affordable_episodes(as_list(mdp), agent, runs))
    beside_exact = result if shorter == episodes else run(shorter, leap=leap)
    return LeapError(result, run(episodes, leap=leap / FINER), beside_exact, run(shorter))


def _excess(result: Result, reference: Result) -> Interval:
    """The difference in final regret, as a share of the reference's mean."""
    finals = reference.regret[..., -1:]
    return mean_interval(independent_units(result.regret[..., -1:] - finals)[:, 0] / (finals.mean() or 1))
