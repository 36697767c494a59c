"""How many runs a CPU block holds, and whether they may be of different MDPs. The numbers were found by timing."""

import math

from ucbvi_jax.agents import Agent
from ucbvi_jax.agents.base import DEPENDS_ON_ORDER
from ucbvi_jax.engine.kernel.config import Blueprint

BRIEF_WORK = 10**8  # multiply-adds. So brief a block stays wide, and shares its program with every other job
FEW_RUNS = 8  # MDPs with more runs than this never share a block
SHARED_LANES = 8  # the most runs in a block of several MDPs, whose tables crowd the cache
BLOCK_TIMES = {32: 32.0, 16: 16.5, 8: 9.5, 4: 6.5, 2: 4.5}  # by width, in units of one run in the widest block
TINY_PAIRS = 24  # of a stage: too few for one run to fill vector registers
LONG_SUMS = 28  # states of a dense MDP, from which one run alone is nearly as fast as one among many


def may_narrow(blueprint: Blueprint, agent: Agent, episodes: int) -> bool:
    """Whether narrower blocks leave each run its bits, and are worth a program of their own."""
    # XLA may round a formula by the width of its arrays, and does so for running averages. See check_widths.py.
    rounds_alike = agent.built_in and agent.why_no_leaps != DEPENDS_ON_ORDER
    return rounds_alike and blueprint.work * blueprint.widest * episodes >= BRIEF_WORK


def share_blocks(blueprint: Blueprint, runs: int, narrow: bool) -> bool:
    """Whether MDPs with so many runs each go side by side. A table per run is slower to read than one for all."""
    if runs > min(FEW_RUNS, blueprint.widest // 4):
        return False
    if blueprint.leaping or not narrow:  # alone, they would leave most of a block empty
        return True
    states, actions = blueprint.shape[:2]
    return runs < 4 and (states * actions <= TINY_PAIRS if blueprint.packed_counts else states < LONG_SUMS)


def widest(blueprint: Blueprint) -> int:
    return min(blueprint.widest, SHARED_LANES) if blueprint.mixed and not blueprint.leaping else blueprint.widest


def fastest(blueprint: Blueprint, runs: int, cores: float) -> int:
    """The width at which so many runs finish soonest. `cores` is their share of the machine."""
    times = BLOCK_TIMES | {1: _time_alone(blueprint)}

    def time(lanes: int) -> float:
        rounds = math.ceil(runs / lanes) / cores
        return times[lanes] * (max(rounds, 1) if rounds < 2 else math.ceil(rounds))  # see `threads`

    return min((lanes for lanes in times if lanes <= widest(blueprint)), key=time)


def threads(blocks: int, cores: int) -> int:
    """A few more blocks than cores take turns on them, since a second round would leave cores idle."""
    return blocks if blocks < 2 * cores else cores


def _time_alone(blueprint: Blueprint) -> float:
    """A block of one run fills vector registers with its pairs, if it has enough of them."""
    shape = blueprint.shape
    if blueprint.leaping or shape.states * shape.actions <= TINY_PAIRS:
        return 2.8
    return 1.4 if not blueprint.packed_counts and shape.states >= LONG_SUMS else 1.9
