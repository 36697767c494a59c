"""Stored results that a fault of an earlier version may have made wrong. A sweep runs such cells again."""

import math

from ucbvi_jax.agents import MVP, UCBVI, Agent
from ucbvi_jax.bonuses import Hoeffding
from ucbvi_jax.core.formulas import hoeffding_bonus, log_term
from ucbvi_jax.core.solution import solve
from ucbvi_jax.engine.kernel.leaping.races import OVERSHOOT
from ucbvi_jax.mdp import MDP
from ucbvi_jax.results import Result
from ucbvi_jax.studies.planning import Work


def faulty_leap(result: Result) -> float:
    """The tolerance of a result that version 0.2 leapt, and 0 for any other."""
    return result.leap if result.settings["versions"].get("ucbvi_jax", "").startswith("0.2.") else 0.0


def may_be_wrong(work: Work, leap: float) -> bool:
    """Version 0.2 leapt over MVP's thresholds, over whatever users' code did, and over most of the noise in a race."""
    if not work.agent.built_in or isinstance(work.agent, MVP):
        return True
    if not work.agent.sees_rewards:
        return False
    # A tuned cell's scale is not that of its agent, so its bonus is unknown here.
    bonuses = ((mdp, 0 if work.effort else _bonus(work.agent, mdp, work.cell.episodes)) for mdp in work.problem.mdps())
    return any(OVERSHOOT * _noise(work.agent, mdp) > bonus * math.sqrt(leap) for mdp, bonus in bonuses)


def _bonus(agent: Agent, mdp: MDP, episodes: int) -> float:
    """The bonus times sqrt(n), if that is the same for every pair, and otherwise 0."""
    if not (isinstance(agent, UCBVI) and isinstance(agent.bonus, Hoeffding)):
        return 0
    log = log_term(mdp.states, mdp.actions, mdp.horizon, episodes, agent.bonus.delta)
    return hoeffding_bonus(1, mdp.horizon, log, agent.bonus.scale)


def _noise(agent: Agent, mdp: MDP) -> float:
    """The standard deviation of an episode's return, were each step as noisy as the noisiest. In the agent's units."""
    is_certain = mdp.outcome_counts.max() == 1
    # Even where V* does not vary with the next state, the agent's own values may.
    variance = 0 if is_certain else max(solve(mdp).largest_variance / mdp.reward_span**2, 1 / 4)
    if not agent.knows_rewards and not (is_certain and mdp.noise == "none"):
        variance += 1 / 4 + (mdp.noise_scale / mdp.reward_span) ** 2
    return math.sqrt(mdp.horizon * variance)
