"""Families of MDPs that differ only in their gap, over which a worst case is taken."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ucbvi_jax import checks, specs
from ucbvi_jax.analysis.bounds import worst_policy_regret
from ucbvi_jax.engine.runtime.options import checked_episodes
from ucbvi_jax.engine.sizing.solution_summary import summary_of
from ucbvi_jax.envs import hard
from ucbvi_jax.mdp import MDP

BUILT_IN: dict[str, Callable[..., MDP]] = {
    "needle": hard.needle,
    "hard_tree": hard.hard_tree,
    "coins": hard.coins,
    "bandit": hard.bandit,
}
LARGEST_GAP = 0.45
SMALLEST_GAP = 1e-3  # over sqrt(N): far below any gap that N episodes can reveal
PLACES = 8  # of the better choice, at most, that are tried
SEEDS = 64  # are drawn to find that many


class Family(NamedTuple):
    """MDPs by their gap."""

    build: Callable[[float], MDP]
    grid: dict[float, MDP]  # the members that a search goes through, largest gap first
    between: bool  # whether a search may also build members between those
    seed: int | None  # the one that placed the better choice, if it was ours to pick

    @property
    def easiest(self) -> MDP:
        return next(iter(self.grid.values()))


def placements(family: Any, gaps: Sequence[float] | None, episodes: int, leap: float | None) -> list[Family]:
    """The family that a user named, once for each place of its better choice. `episodes` is the largest N."""
    ordered = _halved_gaps(episodes) if gaps is None else _ordered(gaps)
    builders = {None: family} if callable(family) else _builders(family)
    easiest = _member(next(iter(builders.values())), ordered[0])
    checked_episodes(episodes, leap, easiest.horizon)
    with_regret(easiest)
    return [Family(build, _grid(build, ordered), gaps is None, seed) for seed, build in builders.items()]


def with_regret(mdp: MDP) -> MDP:
    if summary_of(mdp).uniform_regret == 0:
        raise ValueError(f"every policy is optimal on {mdp.name}, so there is no regret to measure")
    return mdp


def _builders(family: Any) -> dict[int | None, Callable[[float], MDP]]:
    if not isinstance(family, str):
        raise ValueError(f"family must be a name, a function from a gap to an MDP, or one MDP, not {family!r}")
    name, options = specs.parse(family)
    checks.one_of("family", name, BUILT_IN)
    if fixed := options.keys() & {"gap", "means"}:
        raise ValueError(f"a family varies its gap, so it cannot have the option {fixed.pop()}")

    def build(gap: float, **place: int) -> MDP:
        return specs.call(name, BUILT_IN[name], {**options, **place, "gap": gap})

    if "seed" in options or name == "coins":  # one seed of coins already draws a place for every stage and state
        return {None: build}
    seeds: dict[str, int] = {}
    for seed in range(SEEDS):
        seeds.setdefault(build(LARGEST_GAP, seed=seed).fingerprint, seed)
        if len(seeds) == PLACES:
            break
    return {seed: functools.partial(build, seed=seed) for seed in seeds.values()}


def _halved_gaps(episodes: int) -> list[float]:
    halvings = math.ceil(math.log2(LARGEST_GAP * math.sqrt(episodes) / SMALLEST_GAP))
    return [LARGEST_GAP / 2**i for i in range(halvings)]


def _ordered(gaps: Sequence[float]) -> list[float]:
    ordered = sorted({checks.number("a gap", gap, above=True) for gap in gaps}, reverse=True)
    if len(ordered) < 2:
        raise ValueError("a worst case needs two or more different gaps")
    return ordered


def _member(build: Callable[[float], MDP], gap: float) -> MDP:
    if not isinstance(mdp := build(gap), MDP):
        raise ValueError("a family must be a function from a gap to an MDP")
    return mdp


def _grid(build: Callable[[float], MDP], gaps: Sequence[float]) -> dict[float, MDP]:
    grid = {gap: _member(build, gap) for gap in gaps}
    if len(sizes := {(mdp.states, mdp.actions, mdp.horizon) for mdp in grid.values()}) > 1:
        raise ValueError(f"a family's MDPs must have the same states, actions and horizon, not {sorted(sizes)}")
    if (np.diff([worst_policy_regret(mdp) for mdp in grid.values()]) > 0).any():
        raise ValueError("in a family, a smaller gap must not make the worst policy lose more")
    return grid
