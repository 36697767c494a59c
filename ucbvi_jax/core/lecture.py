"""The steps of one UCBVI run over dense (H,S,A,S) arrays.

The engine applies the same `formulas` to a faster storage. These are for reading, teaching and your own loops.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from ucbvi_jax import checks
from ucbvi_jax.core.formulas import TIE_RULES, backup, best_actions, best_value, optimistic_backup
from ucbvi_jax.core.sampling import draw
from ucbvi_jax.core.shapes import check_fills, check_shapes

Transitions = Float[Array, "H S A S"]
PairTable = Float[Array, "H S A"]
StateTable = Float[Array, "H S"]
Counts = Int[Array, "H S A S"]


def update_counts(counts: Counts, states: Int[Array, " H+1"], actions: Int[Array, " H"]) -> Counts:
    """Add one episode to N_h(s, a, s')."""
    check_shapes(counts=counts, states=states, actions=actions)
    return jnp.asarray(counts).at[jnp.arange(len(counts)), states[:-1], actions, states[1:]].add(1)


def empirical_transitions(counts: Counts) -> Transitions:
    """P^_h(s' | s, a) = N_h(s, a, s') / N_h(s, a), and 0 for a pair that has never been tried."""
    if counts.ndim < 3 or counts.shape[-3] != counts.shape[-1]:
        raise ValueError(f"counts has shape {counts.shape}, which does not end in (S,A,S)")
    return counts / jnp.maximum(counts.sum(-1, keepdims=True), 1)


def backward_induction(
    transitions: Transitions,
    rewards: PairTable,
    bonus: ArrayLike = 0.0,
    cap: ArrayLike | None = None,
    available: ArrayLike = True,
) -> tuple[PairTable, StateTable]:
    """Q and V of every stage.

    With `empirical_transitions` and a bonus this is UCBVI's planner: Q is held to `cap` (default H), which is also
    the value of an untried pair. With true transitions, rewards in [0, 1] and no bonus it gives Q* and V*. For
    other rewards pass `cap=jnp.inf`. `bonus` and `available` broadcast to (H,S,A), and `cap` to (S,A).
    """
    check_shapes(transitions=transitions, rewards=rewards)
    cap = len(rewards) if cap is None else cap
    check_fills("(H,S,A)", rewards.shape, bonus=bonus, available=available)
    check_fills("(S,A)", rewards.shape[1:], cap=cap)

    def stage(next_value: Array, tables: tuple[Array, ...]) -> tuple[Array, tuple[Array, Array]]:
        P, r, b, allowed = tables
        q = jnp.where(allowed, optimistic_backup(r, b, _expect(P, next_value), P.sum(-1), cap), -jnp.inf)
        value = best_value(list(q.T))
        return value, (q, value)

    tables = (transitions, *jnp.broadcast_arrays(rewards, bonus, available))
    return lax.scan(stage, jnp.zeros(rewards.shape[1]), tables, reverse=True)[1]


def greedy_policy(q: PairTable, ties: str = "uniform") -> PairTable:
    """pi_h(a | s): even over the best actions, or all on the first of them."""
    checks.one_of("tie rule", ties, TIE_RULES)
    if jnp.ndim(q) == 0:
        raise ValueError("q has shape (), but needs a last axis for the actions")
    best = jnp.stack(best_actions(jnp.unstack(q, axis=-1), ties), -1)
    return best / best.sum(-1, keepdims=True)


def evaluate_policy(transitions: Transitions, rewards: PairTable, policy: PairTable) -> StateTable:
    """V^pi of every stage. With the gaps V* - Q* as `rewards` it is V* - V^pi, free of cancellation."""
    check_shapes(transitions=transitions, rewards=rewards, policy=policy)

    def stage(next_value: Array, tables: tuple[Array, ...]) -> tuple[Array, Array]:
        P, r, pi = tables
        value = (pi * backup(r, _expect(P, next_value))).sum(-1)
        return value, value

    return lax.scan(stage, jnp.zeros(rewards.shape[1]), (transitions, rewards, policy), reverse=True)[1]


def occupancy(transitions: Transitions, policy: PairTable, start: Float[Array, " S"]) -> PairTable:
    """d_h(s, a): the probability that the policy plays a in s at stage h."""
    start = jnp.asarray(start, float)
    check_shapes(transitions=transitions, policy=policy, start=start)

    def stage(state_probability: Array, tables: tuple[Array, ...]) -> tuple[Array, Array]:
        P, pi = tables
        d = state_probability[:, None] * pi
        return (d[..., None] * P).sum((0, 1)), d

    return lax.scan(stage, start, (transitions, policy))[1]


def rollout(
    key: Array, transitions: Transitions, policy: PairTable, start: Float[Array, " S"]
) -> tuple[Int[Array, " H+1"], Int[Array, " H"]]:
    """The states and actions of one episode. `start` holds the probability of each first state."""
    start = jnp.asarray(start)
    check_shapes(transitions=transitions, policy=policy, start=start)
    uniforms = jax.random.uniform(key, (len(policy) + 1, 2))

    def step(state: Array, inputs: tuple[Array, Array, Array]) -> tuple[Array, tuple[Array, Array]]:
        P, pi, (u, v) = inputs
        action = draw(pi[state], u)
        return draw(P[state, action], v), (state, action)

    first = draw(start, uniforms[-1, 0])
    last, visited = lax.scan(step, first, (transitions, policy, uniforms[:-1]))
    states, actions = visited
    return jnp.append(states, last), actions


def _expect(transitions: Array, values: Array) -> Array:
    # A GPU would otherwise round the product to TF32, which flips argmaxes.
    return jnp.matmul(transitions, values, precision=lax.Precision.HIGHEST)
