"""The true MDP on the device: playing episodes in it, and the exact regret of policies."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from ucbvi_jax.batched.episode import Episode
from ucbvi_jax.batched.policies import Policy
from ucbvi_jax.batched.shapes import Sizes
from ucbvi_jax.batched.tables import add, plane, read, sum_rows
from ucbvi_jax.batched.words import to_normal, to_uniform
from ucbvi_jax.core.formulas import backup
from ucbvi_jax.core.sampling import first_above
from ucbvi_jax.engine.kernel.config import KernelConfig


class DeviceMDP(NamedTuple):
    """The last axis has length 1 if the block's runs share an MDP, and one entry per run if not."""

    start: Array  # (S, ·): the start distribution
    start_limits: Array  # (starts, ·): its sampling thresholds; when leaping, its `conditional` chances
    start_states: Array  # (starts, ·)
    limits: Array  # (stages, S, A, outcomes, ·): the same for outcomes; when leaping, laid out like `successors`
    successors: Array  # (stages, outcomes, A, S, ·)
    probabilities: Array  # (stages, slots, A, S, ·), or (stages, A * S, S) for matrix products
    outcome_rewards: Array | None  # like `successors`; None if rewards depend on the pair alone
    rewards: Array  # (stages, A, S, ·)
    available: Array | None  # (stages, A, S, ·)
    gaps: Array  # (H, A, S, ·)
    noise_scale: Array  # (·,)
    reward_span: Array  # (·,): of the user's rewards
    lowest_reward: Array  # (·,): the user's
    user_rewards: Array  # (stages, outcomes or 1, A, S, ·): in the user's units, where a penalty blurs no other reward
    reward_variances: Array | None = None  # (stages, A, S, ·), when leaping
    exclusive_probabilities: Array | None = None  # when leaping: `probabilities`, less what all actions have in common

    def play(
        self, config: KernelConfig, policy: Policy, words: tuple[Array, Array], reward_words: Array
    ) -> tuple[Episode, Array]:
        """One episode of each run, and its rewards in the user's units.

        `words` are (H + 1, runs) random words, of which the last row picks the start.
        """
        shape, loop = config.shape, config.loop

        def step(carry: tuple[Array, Array], inputs: tuple[Array, ...]) -> tuple[Any, tuple[Array, ...]]:
            (state, scratch), (h, for_action, for_outcome) = carry, inputs
            action = policy.act(h, state, to_uniform(for_action), shape.actions)
            if loop.buffered:  # each probe of the search for the outcome would choose the action again
                scratch, (row,) = loop.materialise(scratch, h, action[None, None])
                action = row[0]
            limit = functools.partial(read, self.limits, h, state, action)
            outcome = first_above(limit, shape.outcomes, to_uniform(for_outcome))
            return (read(self.successors, h, outcome, action, state), scratch), (state, action, outcome)

        draw = first_above(functools.partial(read, self.start_limits), shape.starts, to_uniform(words[0][-1]))
        stages = jnp.arange(shape.horizon)
        first = read(self.start_states, draw), loop.scratch(1, 1, config.block_size, jnp.uint32)
        (last, _), (states, actions, outcomes) = loop.scan(step, first, (stages, words[0][:-1], words[1][:-1]))
        next_states = jnp.concatenate([states[1:], last[None]])
        steps = stages[:, None], outcomes, actions, states
        rewards, user_rewards = self._rewards(shape.noise, *steps, to_uniform(reward_words))
        storage = config.storage(config.packed_counts, self.successors)
        slots = storage.slot(outcomes, next_states)
        transitions = storage.index(stages[:, None], slots, actions, states)
        sizes = Sizes(shape.states, shape.actions, shape.horizon, config.block_size)
        return Episode(states, actions, rewards, next_states, slots, transitions, sizes, loop), user_rewards

    def regret(self, config: KernelConfig, policies: Policy) -> Array:
        """(episodes, runs): V* - V^pi for policies stacked over episodes.

        It is the value of the policy when the rewards are the gaps V* - Q*. Nothing cancels, so it is never
        negative, and exactly 0 for an optimal policy.
        """
        shape, storage = config.shape, config.storage(config.packed_model, self.successors)
        S, A = shape.states, shape.actions
        policy = jax.tree.map(lambda x: jnp.moveaxis(x, 0, -2).reshape(*x.shape[1:-1], -1), policies)

        table = None if config.matrix_products else storage.store(self.probabilities)

        def stage(carry: tuple[Array, Array], h: Array) -> tuple[tuple[Array, Array], None]:
            loss, scratch = carry
            if table is None:
                product = jnp.matmul(plane(self.probabilities, h), loss, precision=lax.Precision.HIGHEST)
                ahead = list(product.reshape(A, S, -1))
            else:
                scratch, ahead = config.loop.materialise(scratch, h, storage.weighted_sum(table, h, loss))
            return (policy.average(h, lambda a: backup(plane(self.gaps, h, a), ahead[a]), A), scratch), None

        last, scratch = shape.horizon - 1, config.loop.scratch(A, S, config.batch * config.block_size)
        loss = jnp.broadcast_to(policy.average(last, lambda a: plane(self.gaps, last, a), A), (S, scratch.shape[-1]))
        loss = lax.optimization_barrier(loss)  # at H = 2, each reader would otherwise compute its entry again
        loss = config.loop.scan(stage, (loss, scratch), config.loop.stages(last), reverse=True)[0][0]
        return sum_rows(self.start * loss).reshape(config.batch, config.block_size)

    def arrivals(self, stage: Array, moves: Array) -> Array:
        """(S, runs): the sum by next state of an amount for each outcome, (slots, A, S, runs)."""
        successors, nothing = plane(self.successors, stage), jnp.zeros(moves.shape[2:])
        if successors.shape[-1] > 1:
            return add(nothing, (successors,), moves)
        return nothing.at[successors[..., 0]].add(moves, mode="promise_in_bounds")

    def _rewards(
        self, noise: str, h: Array, outcomes: Array, actions: Array, states: Array, uniform: Array
    ) -> tuple[Array, Array]:
        """The steps' rewards in the agent's units, and in the user's."""
        if self.outcome_rewards is None:
            means = read(self.rewards, h, actions, states)
        else:
            means = read(self.outcome_rewards, h, outcomes, actions, states)
        if noise == "bernoulli":
            coins = (uniform < means).astype(float)
            return coins, self.lowest_reward + coins * self.reward_span
        user_means = read(self.user_rewards, h, outcomes, actions, states)
        if noise == "gaussian":
            errors = self.noise_scale * to_normal(uniform)
            return means + errors, user_means + errors * self.reward_span
        return means, user_means
