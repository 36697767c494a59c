"""An MDP as a pytree of dense arrays, which may be made, checked and solved on the device."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ucbvi_jax import checks
from ucbvi_jax.agents import UCBVI
from ucbvi_jax.core.formulas import namespace
from ucbvi_jax.core.lecture import backward_induction
from ucbvi_jax.engine.kernel.config import Shape
from ucbvi_jax.engine.kernel.mdp_tables import PaddedMDP
from ucbvi_jax.engine.sizing import precision
from ucbvi_jax.mdp import MDP

TOLERANCE = 1e-4  # of a sum of probabilities, which is then scaled to 1
NOISES = ("none", "bernoulli", "gaussian")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Tables:
    """An MDP in the lecture's arrays.

    Args:
        P: (H, S, A, S): the chance of each next state.
        R: (H, S, A): mean rewards.
        start: (S,): the chance of each first state.
        available: (H, S, A): False where an action may not be played.
        noise: "none", "bernoulli" (each reward is one end of the range) or "gaussian".
        noise_scale: The standard deviation of Gaussian noise. By default 1.
        reward_range: (2,): the interval that holds R, and that agents see as [0, 1]. By default [0, 1].
        outcome_rewards: (H, S, A, S), if the reward depends on the next state. R must be its mean under P.
    """

    P: Any
    R: Any
    start: Any
    available: Any = None
    noise: str = dataclasses.field(default="none", metadata={"static": True})
    noise_scale: Any = None
    reward_range: Any = None
    outcome_rewards: Any = None

    @staticmethod
    def from_mdp(mdp: MDP | Sequence[MDP]) -> "Tables":
        """With its mask, noise and reward range. A list of same-shaped MDPs is stacked on a first axis, for `vmap`."""
        mdps = list(mdp) if isinstance(mdp, Sequence) else [mdp]
        if len(kinds := {(one.states, one.actions, one.horizon, one.noise) for one in mdps}) != 1:
            raise ValueError(f"MDPs in one list must have the same sizes and kind of noise, not {sorted(kinds)}")
        by_outcome = any(Shape.of(one).outcome_rewards for one in mdps)
        each = [_dense(one, by_outcome) for one in mdps]
        return jax.tree.map(lambda *x: jnp.asarray(np.stack(x) if isinstance(mdp, Sequence) else x[0]), *each)

    def replace(self, **changes: Any) -> "Tables":
        """A copy with these fields changed."""
        return dataclasses.replace(self, **changes)


def require_precision(needed: str) -> None:
    if needed == "float64" and jnp.result_type(float) != jnp.float64:
        raise ValueError(
            "float32 cannot hold this job: its gaps are too small beside its rewards, or it is too long for this "
            'agent. Call jax.config.update("jax_enable_x64", True) first'
        )


def as_arrays(tables: Tables) -> Tables:
    """With the defaults filled in and the shapes checked. They stay on the host unless one of them is traced."""
    xp: Any = jnp if any(map(checks.is_traced, jax.tree.leaves(tables))) else np
    checks.one_of("noise", tables.noise, NOISES)
    if xp.ndim(xp.asarray(tables.P)) != 4:
        raise ValueError(f"P has shape {np.shape(tables.P)}, which is not (H,S,A,S). Map further axes with jax.vmap")
    (H, S, A, _), is_gaussian = xp.asarray(tables.P).shape, tables.noise == "gaussian"
    wanted = {"P": (H, S, A, S), "R": (H, S, A), "start": (S,), "available": (H, S, A), "noise_scale": ()}
    wanted |= {"reward_range": (2,), "outcome_rewards": (H, S, A, S)}
    defaults, arrays = {"noise_scale": float(is_gaussian), "reward_range": (0, 1)}, {}
    for name, shape in wanted.items():
        given = defaults.get(name) if getattr(tables, name) is None else getattr(tables, name)
        if given is not None:
            arrays[name] = xp.asarray(given, bool if name == "available" else jnp.result_type(float))
            if arrays[name].shape != shape:
                raise ValueError(f"{name} has shape {arrays[name].shape}, but beside this P it must have {shape}")
    return tables.replace(**arrays)


def shape_of(tables: Tables) -> Shape:
    H, S, A = tables.R.shape
    return Shape(S, A, H, H, S, S, tables.available is not None, tables.outcome_rewards is not None, tables.noise)


def requirements(tables: Tables, pooled: bool) -> dict[str, Any]:
    """Whether each thing that a valid MDP needs is true. `pooled` says that the agent takes its stages to be alike."""
    xp, (low, high) = namespace(tables.P), tables.reward_range
    available, P, R = _where_available(tables)

    def are_distributions(rows: Any) -> Any:
        return (rows >= 0).all() & (abs(rows.sum(-1) - 1) <= TOLERANCE).all()

    met = {
        "each row of P must hold probabilities that sum to 1": are_distributions(P),
        "start must hold probabilities that sum to 1": are_distributions(tables.start),
        "R must lie in reward_range, by default [0, 1]": ((low <= R) & (high >= R) & (low < high)).all(),
        "reward_range must be finite, and noise_scale at least 0": xp.isfinite(high - low) & (tables.noise_scale >= 0),
        "every state needs an available action": available.any(-1).all(),
    }
    if tables.outcome_rewards is not None:
        rewards = xp.where(available[..., None] & (P > 0), tables.outcome_rewards, low)
        is_mean = (abs((P * rewards).sum(-1) - R) <= TOLERANCE * (high - low)).all()
        met["outcome_rewards must lie in reward_range, with R as their mean"] = (
            is_mean & ((low <= rewards) & (rewards <= high)).all()
        )
    if pooled:
        alike = (P[0] == P).all() & (R[0] == R).all() & (available[0] == available).all()
        met['the stages differ, so counts cannot be pooled: use counts="per_stage"'] = alike
    return met


def solved(tables: Tables) -> PaddedMDP:
    """With the gaps V* - Q*. Outcome k of every pair is next state k."""
    (available, P, R), S = _where_available(tables), len(tables.start)
    P, start = (_normalised(rows) for rows in (P, tables.start))
    q, values = backward_induction(P, R, cap=jnp.inf, available=available)
    gaps, states = jnp.where(available, values[..., None] - q, 0), jnp.arange(S)
    paid = tables.outcome_rewards, tables.available, gaps, tables.reward_range, tables.noise_scale
    return PaddedMDP(start, states, P, states.reshape(1, 1, 1, S), P, R, *paid)


def _where_available(tables: Tables) -> tuple[Any, Any, Any]:
    """The mask, P and R. Whatever stands at an unavailable action is replaced by something harmless."""
    xp = namespace(tables.P)
    available = xp.ones(tables.R.shape, bool) if tables.available is None else tables.available
    P = xp.where(available[..., None], tables.P, 1 / len(tables.start))
    return available, P, xp.where(available, tables.R, tables.reward_range[0])


def _normalised(rows: Any) -> Any:
    """Invalid rows become uniform, since the kernel's unchecked indexing must still draw a state that exists."""
    sums = rows.sum(-1, keepdims=True)
    return jnp.where((rows >= 0).all(-1, keepdims=True) & (abs(sums - 1) <= TOLERANCE), rows / sums, 1 / rows.shape[-1])


def _dense(mdp: MDP, by_outcome: bool) -> Tables:
    require_precision(precision.least_acceptable(mdp, UCBVI(), 1))
    (P, R), outcome_rewards = mdp.to_arrays(), None
    if by_outcome:
        moves, rewards = mdp.pairs.astype(np.int64) * mdp.states + mdp.successors, np.zeros(P[: mdp.stages].shape)
        rewards.ravel()[moves] = mdp.rewards
        if (rewards.ravel()[moves] != mdp.rewards).any():
            raise ValueError(
                f"{mdp.name} has several rewards for one next state, which Tables cannot hold: pass the MDP"
            )
        outcome_rewards = np.broadcast_to(rewards, P.shape)
    R, reward_range = np.clip(R, *mdp.reward_range), np.array(mdp.reward_range, float)  # a mean may round past an end
    available = np.broadcast_to(mdp.available, R.shape)
    return Tables(P, R, mdp.start, available, mdp.noise, np.float64(mdp.noise_scale), reward_range, outcome_rewards)
