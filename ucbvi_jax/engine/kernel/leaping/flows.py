"""Drawing many episodes of one policy at once: how many reach each state, take each action and meet each outcome."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from ucbvi_jax.batched import tables
from ucbvi_jax.batched.leap import Flow
from ucbvi_jax.batched.noise import Noise
from ucbvi_jax.batched.policies import Policy
from ucbvi_jax.batched.tables import plane, total
from ucbvi_jax.core.formulas import best_value
from ucbvi_jax.engine.kernel.config import KernelConfig
from ucbvi_jax.engine.kernel.device_mdp import DeviceMDP
from ucbvi_jax.engine.kernel.leaping.binomial import binomial, multinomial


class _Turns(NamedTuple):
    """A stage is played in turns, in each of which every state plays the next action that it was dealt.

    A greedy policy mostly needs one turn, so outcomes are drawn for S pairs and not for S A.
    """

    taken: Array
    actions: Array  # (S, runs): the latest
    waiting: Array  # (S, runs): episodes whose action has not had its turn
    counts: Array  # (slots, A, S, runs): of each outcome so far


@dataclass(frozen=True)
class Flows:
    """`episodes` (runs,) episodes of `policy` in the true MDP. `noise` is fresh for them."""

    config: KernelConfig
    mdp: DeviceMDP
    policy: Policy
    episodes: Array
    noise: Noise

    def fold(self, take: Callable[[Any, Flow], Any], carry: Any) -> Any:
        """Pass each stage's flow to `take(carry, flow)`."""

        def stage(state: tuple[Array, Any], h: Array) -> tuple[tuple[Array, Any], None]:
            at_state, carry = state
            tries = self._tries(h, at_state)
            counts = self._outcomes(h, at_state, tries)
            flow = Flow(h, h == self.config.shape.horizon - 1, tries, counts, *self._reward_sums(h, tries, counts))
            return (self.mdp.arrivals(h, counts), take(carry, flow)), None

        stages = jnp.arange(self.config.shape.horizon, dtype=jnp.int32)
        return lax.scan(stage, (self._starts(), carry), stages)[0][1]

    def earned(self, flow: Flow) -> Array:
        """(runs,): the sum of a stage's rewards, in the user's units."""
        mdp, kind = self.mdp, self.config.shape.noise
        times, means = self._by_reward(flow.stage, flow.tries, flow.counts)
        if kind == "bernoulli":
            sums = mdp.lowest_reward * flow.tries + mdp.reward_span * flow.reward_sums
        else:
            sums = total(list(times * plane(mdp.user_rewards, flow.stage)))
        if kind == "gaussian":
            sums += mdp.reward_span * (flow.reward_sums - total(list(times * means)))
        return tables.sum_rows(tables.sum_rows(sums))

    def _starts(self) -> Array:
        """(S, runs): how many episodes start in each state."""
        shape = self.config.shape
        words = _words(self.noise, self._row(shape.horizon), shape.starts - 1)
        counts = multinomial(self.episodes, self.mdp.start_limits[:-1], words)
        return tables.add(jnp.zeros((shape.states, self.config.block_size)), (self.mdp.start_states,), counts)

    def _row(self, stage: Any) -> Any:
        """The first of a stage's rows of random words: one to deal its actions, and one for each turn."""
        return stage * (self.config.shape.actions + 1)

    def _tries(self, stage: Array, at_state: Array) -> Array:
        """(A, S, runs): how the episodes in each state are dealt to its actions."""
        S, A = self.config.shape[:2]
        chances = self.policy.chances(stage, A)

        def drawn() -> Array:
            from_here = jnp.stack([*itertools.accumulate(reversed(chances))][::-1])
            given_no_earlier = jnp.where(from_here > 0, jnp.stack(chances) / from_here, 0)
            return multinomial(at_state, given_no_earlier[:-1], _words(self.noise, self._row(stage), A - 1, S))

        is_shared = ((best_value(chances) < 1) & (at_state > 0)).any()
        return lax.cond(is_shared, drawn, lambda: jnp.where(jnp.stack(chances) >= 1, at_state, 0))

    def _outcomes(self, stage: Array, at_state: Array, tries: Array) -> Array:
        """(slots, A, S, runs): how often each outcome of each pair comes."""
        limits = plane(self.mdp.limits, stage)
        (slots, A, S, _), outcomes = limits.shape, self.config.shape.outcomes

        def turn(turns: _Turns) -> _Turns:
            is_due = [(a > turns.actions) & (tries[a] > 0) for a in range(A)]
            actions = -best_value([jnp.where(is_due[a], jnp.int32(-a), -A) for a in range(A)])  # the first, or else A
            trials = total([jnp.where(actions == a, tries[a], 0) for a in range(A)])
            chances = total([jnp.where(actions == a, limits[: outcomes - 1, a], 0) for a in range(A)])
            counts = multinomial(
                trials, chances, _words(self.noise, self._row(stage) + 1 + turns.taken, outcomes - 1, S)
            )
            counts = jnp.pad(counts, ((0, slots - outcomes), (0, 0), (0, 0)))
            played = actions == jnp.arange(A, dtype=jnp.int32)[:, None, None]
            so_far = jnp.where(played, counts[:, None], 0) + turns.counts
            return _Turns(turns.taken + 1, actions, turns.waiting - trials, so_far)

        nothing = jnp.zeros((slots, A, *at_state.shape))
        first = _Turns(jnp.int32(0), jnp.full(at_state.shape, -1, jnp.int32), at_state, nothing)
        return lax.while_loop(lambda turns: (turns.waiting > 0).any() & (turns.taken < A), turn, first).counts

    def _by_reward(self, stage: Array, tries: Array, counts: Array) -> tuple[Array, Array]:
        """(slots or 1, A, S, runs) each: how often each mean reward was due, and that mean."""
        if self.mdp.outcome_rewards is None:
            return tries[None], plane(self.mdp.rewards, stage)[None]
        return counts, plane(self.mdp.outcome_rewards, stage)

    def _reward_sums(self, stage: Array, tries: Array, counts: Array) -> tuple[Array, Array]:
        """(A, S, runs) each: the sum of the rewards, and of their squares."""
        times, means = self._by_reward(stage, tries, counts)
        kind, noise = self.config.shape.noise, self.noise.fold(stage)
        if kind == "bernoulli":
            ones = total(list(binomial(times, means, _words(noise, 0, *times.shape[:-1]))))
            return ones, ones
        sums, squares = total(list(times * means)), total(list(times * means**2))
        if kind == "none":
            return sums, squares
        # n normal errors have one part along the mean, one along the spread of the means, and n - 2 others.
        scale, (along_mean, along_spread) = self.mdp.noise_scale, noise.fold(0).normal(2, *tries.shape[:-1])
        spread = jnp.sqrt(jnp.maximum(squares - sums**2 / jnp.maximum(tries, 1), 0))
        others = jnp.where(tries > 2, 2 * noise.fold(1).gamma(jnp.maximum(tries - 2, 1) / 2), 0)
        scatter = jnp.where(tries > 1, (spread + scale * along_spread) ** 2 + scale**2 * others, 0)
        sums += scale * jnp.sqrt(tries) * along_mean
        return sums, sums**2 / jnp.maximum(tries, 1) + scatter


def _words(noise: Noise, row: Any, *shape: int) -> Array:
    """(*shape, runs) random words."""
    return noise.word(row, jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(*shape, 1))
