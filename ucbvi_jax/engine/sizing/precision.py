"""Whether float32 can hold a job, or it needs float64.

The choice follows from one MDP, its agent and the number of episodes, so a run never depends on its neighbours.
"""

import math
from collections.abc import Iterable

from ucbvi_jax.agents import Agent
from ucbvi_jax.engine.sizing.solution_summary import float32_rounding, summary_of
from ucbvi_jax.mdp import MDP

PRECISIONS = ("auto", "float32", "float64")
LONGEST_FLOAT32_HORIZON = 1000  # past it, rounding over the stages could show in a policy's value
NOISE_MARGIN = 4  # float32 is trusted with a close call whose sampling error is this many times the rounding
SLIGHT_GAP = 1e-4  # as a share of uniform play's regret in one episode. Large random MDPs have such gaps by chance
VALUE_ERROR = 1e-3  # the most that rounding may move the agent's values, as a share of those that matter


def choose(mdp: MDP, agent: Agent, episodes: int, asked: str = "auto", leaping: bool = False) -> str:
    """The precision of this cell. Raises if even float64 is too coarse for it."""
    if asked != "auto":
        return least(agent, episodes, mdp.horizon, asked, leaping)
    calls = summary_of(mdp).close_calls
    if calls.lost_gap and agent.sees_rewards:
        low, high = mdp.reward_range
        raise ValueError(
            f"{mdp.name} has a gap of {calls.lost_gap * mdp.reward_span:.3g} among rewards from {low:g} to {high:g}, "
            "which not even float64 can tell from 0. Mark a forbidden action as unavailable (a reward of -inf) in "
            'place of a penalty, or narrow reward_range. precision="float64" runs it as it is'
        )
    sampling_error = calls.noise / math.sqrt(most_visits(agent, episodes, mdp.horizon))
    if sampling_error < NOISE_MARGIN * float32_rounding(mdp.horizon):
        return "float64"
    if agent.sees_rewards and not holds_values(mdp, "float32"):
        return "float64"
    return least(agent, episodes, mdp.horizon, asked, leaping)


def least_acceptable(mdp: MDP, agent: Agent, episodes: int) -> str:
    """For a caller that can only refuse. Unlike `choose`, it lets pass a near tie that costs next to nothing."""
    summary = summary_of(mdp)
    is_slight = summary.close_calls.largest_gap * mdp.reward_span <= SLIGHT_GAP * summary.uniform_regret
    if is_slight and holds_values(mdp, "float32"):
        return least(agent, episodes, mdp.horizon, "auto", leaping=False)
    return choose(mdp, agent, episodes)


def least(agent: Agent, episodes: int, horizon: int, asked: str, leaping: bool) -> str:
    """What the length of the job calls for, whatever the MDP's numbers."""
    if leaping and asked == "float32":
        raise ValueError("leaping needs float64, since the gaps that matter at a large N are below float32's rounding")
    if leaping or asked != "auto":
        return "float64" if leaping else asked
    too_long = most_visits(agent, episodes, horizon) > agent.float32_visits(horizon)
    return "float64" if too_long or horizon > LONGEST_FLOAT32_HORIZON else "float32"


def holds_values(mdp: MDP, precision: str) -> bool:
    """Whether the agent's values mean something in the user's units.

    Mapping rewards onto [0, 1] adds the size of the lowest one to all of them, and their rounding grows with it.
    """
    rounding = float32_rounding(mdp.horizon) * (1 if precision == "float32" else 2.0**-29)
    scale = summary_of(mdp).value_scale
    return scale == 0 or rounding * abs(mdp.reward_range[0]) <= VALUE_ERROR * scale


def require_values(mdp: MDP, precision: str, measure: str) -> None:
    if not holds_values(mdp, precision):
        advice = 'use precision="auto"' if precision == "float32" else "mark forbidden actions with a reward of -inf"
        raise ValueError(
            f"{measure} would show only rounding, since {precision} cannot hold the values of {mdp.name} beside its "
            f"reward of {mdp.reward_range[0]:g}: {advice}"
        )


def label(precisions: Iterable[str]) -> str:
    """What a result records. Its MDPs may have needed different precisions."""
    return " and ".join(sorted(set(precisions)))


def most_visits(agent: Agent, episodes: int, horizon: int) -> int:
    """To one pair."""
    return episodes * horizon if agent.pools_stages else episodes
