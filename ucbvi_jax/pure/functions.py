"""`init`, `step` and `run`."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ucbvi_jax import checks
from ucbvi_jax.agents import Agent
from ucbvi_jax.engine.kernel import loop, tracing
from ucbvi_jax.engine.kernel.jax_settings import engine_settings
from ucbvi_jax.engine.runtime.options import MAX_EPISODES
from ucbvi_jax.engine.sizing import precision
from ucbvi_jax.mdp import MDP
from ucbvi_jax.pure.mapping import apart_from_shard_map, in_blocks
from ucbvi_jax.pure.player import Player, device_mdp, kernel_inputs, runs_first
from ucbvi_jax.pure.state import State, memory_axes, most_episodes, storage_for, successors_of
from ucbvi_jax.pure.tables import Tables, as_arrays, require_precision, requirements

jax.tree_util.register_static(MDP)  # so that a jitted function may take one as an argument


class EpisodeRecord(NamedTuple):
    """One episode. Its regret is in the MDP's units, and the rest in the agent's, where rewards lie in [0, 1]."""

    regret: Array  # V* - V^pi, exactly
    states: Array  # (H + 1,)
    actions: Array  # (H,)
    rewards: Array  # (H,)
    policy: Array  # (H, S, A)
    q: Array | None  # (H, S, A), if the agent acts on values
    bonus: Array | None  # (H, S, A), if it plans with one
    counts: Array | None  # (H, S, A, S) before this episode, if it keeps a model; (1, S, A, S) if pooled


def init(agent: Agent, mdp: MDP | Tables, key: Array, planned_episodes: Any) -> State:
    """The state of a run before its first episode.

    Args:
        agent: The algorithm. Its numbers may be traced.
        mdp: `Tables`, or an `MDP`, whose counts are then stored sparsely if that is faster.
        key: A JAX PRNG key, which decides all the run's random numbers.
        planned_episodes: N, which the bonus's logarithm sees. The run may stop sooner, or go on for longer.
    """
    if not checks.is_traced(planned_episodes):
        planned_episodes = checks.whole_number("planned_episodes", planned_episodes, most=MAX_EPISODES)
    elif jnp.shape(planned_episodes):
        raise ValueError(f"planned_episodes must be one number, not an array of shape {jnp.shape(planned_episodes)}")
    mdp = _checked(agent, mdp, 1 if checks.is_traced(planned_episodes) else planned_episodes)
    return apart_from_shard_map(_init, _with_floats(agent), mdp, _seed(key), jnp.asarray(planned_episodes, float))


def step(agent: Agent, mdp: MDP | Tables, state: State) -> tuple[State, EpisodeRecord]:
    """Play one episode. Under `jit`, the parts of its record that are not read are not computed."""
    state, regret, snapshots = _advance(agent, mdp, state, 1, watched=True)
    return state, jax.tree.map(lambda x: x[0], EpisodeRecord(regret, *snapshots))


def run(agent: Agent, mdp: MDP | Tables, state: State, episodes: int) -> tuple[State, Array]:
    """Play so many episodes, and give the exact regret of each. `episodes` sets a shape, so it cannot be traced."""
    if checks.is_traced(episodes):
        raise ValueError(
            "episodes sets the shape of the result, so it must be static. Use while_loop to stop on a rule"
        )
    if checks.whole_number("episodes", episodes, least=0, most=MAX_EPISODES) == 0:
        return state, jnp.zeros(0)
    return _advance(agent, mdp, state, int(episodes), watched=False)[:2]


def _advance(agent: Agent, mdp: MDP | Tables, state: State, episodes: int, watched: bool) -> tuple[State, Array, Any]:
    if not isinstance(state, State):
        raise ValueError(f"expected a state from pure.init, not {type(state).__name__}")
    if jnp.ndim(state.episode):
        raise ValueError(f"this state holds runs in the shape {jnp.shape(state.episode)}: map them with jax.vmap")
    mdp, play = _checked(agent, mdp, episodes), functools.partial(_play, episodes=episodes, watched=watched)
    return apart_from_shard_map(play, _with_floats(agent), mdp, state)


@jax.jit
def _init(agent: Agent, mdp: MDP | Tables, seed: Array, planned: Array) -> State:
    config = storage_for(agent, mdp)
    tracing.refuse_swapped_axes(config, agent)
    with engine_settings(config.precision):
        is_valid = (planned >= 1) & (planned <= most_episodes(config, agent))
        state = State(None, jnp.int32(0), planned, seed, is_valid, successors_of(mdp, config))
        agents, states = jax.tree.map(lambda x: x[None], (agent, state))
        inputs, _ = kernel_inputs(config, agents, device_mdp(config, mdp, agent.pools_stages)[0], states)
        leaves, structure = jax.tree.flatten(loop.start(config, inputs).memory)
        own = [runs_first(jnp.asarray(x), axis)[0] for x, axis in zip(leaves, memory_axes(config, agent), strict=True)]
        # Loops need the same types before and after a call, and a weak type would not survive one.
        return dataclasses.replace(state, memory=jax.tree.unflatten(structure, [x.astype(x.dtype) for x in own]))


@functools.partial(jax.jit, static_argnames=("episodes", "watched"))
def _play(agent: Agent, mdp: MDP | Tables, state: State, episodes: int, watched: bool) -> tuple[State, Array, Any]:
    player = Player(agent, mdp, state, episodes, watched)
    return in_blocks(player, (mdp, player.closed_over), (agent, state))


def _checked(agent: Agent, mdp: MDP | Tables, episodes: int) -> MDP | Tables:
    """Refuse what can be known to be wrong. What is traced is checked on the device, and gives NaN regret."""
    if not isinstance(agent, Agent):
        raise ValueError(f"expected an agent such as UCBVI(), not {agent!r}")
    if isinstance(mdp, MDP):
        if agent.pools_stages and not mdp.stationary:
            raise ValueError(f'{mdp.name} depends on the stage, so counts cannot be pooled: use counts="per_stage"')
        require_precision(precision.least_acceptable(mdp, agent, episodes))
        return mdp
    if not isinstance(mdp, Tables):
        raise ValueError(f"expected pure.Tables(P, R, start) or an MDP, not {type(mdp).__name__}")
    tables = as_arrays(mdp)
    require_precision(precision.least(agent, episodes, len(tables.R), "auto", leaping=False))
    if not any(map(checks.is_traced, jax.tree.leaves(mdp))):
        for requirement, is_met in requirements(tables, agent.pools_stages).items():
            if not is_met:
                raise ValueError(requirement)
    return tables


def _with_floats(agent: Agent) -> Agent:
    return jax.tree.map(lambda number: jnp.asarray(number, float), agent)


def _seed(key: Any) -> Array:
    """A Threefry key's own two words, so that key(seed) plays the episodes of `simulate`'s first run of that seed."""
    try:
        words = jax.random.key_data(key)
    except TypeError:
        raise ValueError(f"key must be a JAX PRNG key, such as jax.random.key(0), not {key!r}") from None
    if words.ndim > 1:
        raise ValueError(f"key must be one key, not an array of shape {words.shape[:-1]}: map them with jax.vmap")
    return words if words.shape == (2,) else jax.random.bits(key, (2,), jnp.uint32)
