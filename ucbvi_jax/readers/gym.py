"""MDPs from Gymnasium's toy-text tables, where `P[s][a]` lists (probability, next state, reward, terminated)."""

import contextlib
import inspect
import numbers
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from ucbvi_jax import checks
from ucbvi_jax.grid_map import FLOOR, GOAL, HOLE, GridMap
from ucbvi_jax.mdp import MDP
from ucbvi_jax.options import SHARED, option_names
from ucbvi_jax.readers import settings, unread
from ucbvi_jax.readers.gym_trial import departure, items
from ucbvi_jax.readers.outcomes import from_outcomes

HARMLESS_WRAPPERS = ("OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics", "TimeLimit")
DENSE_CALL = 'MDP.from_arrays(env.unwrapped.P, env.unwrapped.R, horizon, layout="sas")'


def from_gymnasium(env: Any, /, horizon: int | None = None, **options: Any) -> MDP:
    """See `MDP.from_gymnasium`."""
    own = {key: options.pop(key) for key in SHARED if key in options}
    if isinstance(env, str):
        with contextlib.closing(_make(env, options)) as made:
            return from_gymnasium(made, horizon, **own)
    for key in options:
        try:
            checks.one_of("option of from_gymnasium", key, option_names(from_gymnasium))
        except ValueError as error:
            raise ValueError(f"{error}. Constructor options need an id, not a finished environment") from None
    if isinstance(env, Mapping | list | np.ndarray):
        return _from_table(env, horizon, **own)
    return _from_environment(env, horizon, own)


def _from_environment(env: Any, horizon: int | None, options: dict[str, Any]) -> MDP:
    *wrappers, core = _layers(env)
    spec = getattr(env, "spec", None)
    name = spec.id if spec else type(core).__name__
    for depth, wrapper in enumerate(wrappers):
        if inspect.getattr_static(wrapper, "P", None) is not None:
            raise ValueError(
                f"the table `P` is on the wrapper {type(wrapper).__name__}, which cannot be played on its own. "
                f"To read it as it stands, call {_bare_call('.'.join(['env'] * (depth + 1)))}"
            )
    if not hasattr(core, "P"):
        raise ValueError(
            f"{name} has no transition table `P`; FrozenLake, CliffWalking and Taxi have one. "
            "For tables under other names, call MDP.from_arrays(P, R, horizon)"
        )
    _refuse_dense(core.P)
    start = options["start"] if "start" in options else _own_start(core, name)
    limits = [getattr(spec, "max_episode_steps", None), *(vars(w).get("_max_episode_steps") for w in wrappers)]
    horizon = min(filter(None, limits), default=None) if horizon is None else horizon
    own = {"name": name, "start": start, "grid_map": _map_of(core), **_attributes(core, options)}
    mdp = _from_table(core.P, horizon, **{**own, **options})
    expected_start = None if "start" in options else mdp.start
    try:
        reason = _hidden_dynamics(wrappers, core) or departure(core, mdp.horizon, expected_start)
    except Exception as error:  # the user's reset and step may raise anything
        raise ValueError(
            f"{name} could not be played to check its table ({type(error).__name__}: {error}). "
            f"To read the table as it stands, call {_bare_call('env.unwrapped')}"
        ) from error
    if reason:
        raise ValueError(f"the table of {name} is not its dynamics: {reason}")
    return mdp


def _own_start(env: Any, env_name: str) -> np.ndarray:
    """The distribution that the environment's attributes give. If several give one, they must agree."""
    names = [name for name in dir(env) if unread.meaning(name) == "start"]
    starts = {}
    for name in names:
        if not unread.is_among(name, unread.START_NAMES) or (value := getattr(env, name, None)) is None:
            continue
        try:
            starts[name] = settings.start_distribution(value, len(env.P))
        except ValueError as error:  # `start` may be a method or a cell, but a distribution must be valid
            if unread.is_among(name, unread.START_DISTRIBUTION_NAMES):
                raise ValueError(f"its `{name}` cannot be read ({error}): give the start") from None
    if not starts:
        hint = "".join(f", and its `{name}` is not read" for name in names)
        raise ValueError(f"{env_name} has no `initial_state_distrib`{hint}: give the start")
    first, *others = starts
    for other in others:
        if not np.allclose(starts[first], starts[other]):
            raise ValueError(f"its `{first}` and `{other}` give different starts: pass the right one as start=")
    return starts.get("initial_state_distrib", starts[first])


def _map_of(env: Any) -> GridMap | None:
    """Only of Gymnasium's own classes, since another may number its states or actions differently."""
    kind = f"{type(env).__module__}.{type(env).__name__}"
    if kind == "gymnasium.envs.toy_text.frozen_lake.FrozenLakeEnv":
        letters = np.select([env.desc == b"G", env.desc == b"H"], [GOAL, HOLE], FLOOR)
        return GridMap(tuple("".join(row) for row in letters), moves="LDRU")
    if kind == "gymnasium.envs.toy_text.cliffwalking.CliffWalkingEnv":
        rows, columns = env.shape
        return GridMap((FLOOR * columns,) * (rows - 1) + (FLOOR + HOLE * (columns - 2) + GOAL,), moves="URDL")
    return None


def _layers(env: Any) -> list[Any]:
    """The wrappers from the outside in, then the environment itself."""
    layers = [env]
    while layers[-1] is not getattr(layers[-1], "unwrapped", layers[-1]):
        layers.append(layers[-1].env)
    return layers


def _bare_call(owner: str) -> str:
    return f"MDP.from_gymnasium({owner}.P, horizon, start=start)"


def _attributes(env: Any, options: dict[str, Any]) -> dict[str, Any]:
    """The environment's own discount. Other attributes that seem to matter, and that no option settles, are refused."""
    found: dict[str, Any] = {}
    for name in dir(env):
        option = unread.meaning(name)
        if option not in ("discount", "terminal") or option in options:
            continue
        value = getattr(env, name, None)
        if value is None or isinstance(value, bool | np.bool_ | str):  # such as `done`, which is about one episode
            continue
        if option == "discount" and isinstance(value, numbers.Real):
            if not unread.is_among(name, unread.DISCOUNT_NAMES) or found.setdefault(option, value) != value:
                raise ValueError(f"its `{name}` may be a discount: pass discount={value!r}, or discount=1 for none")
        elif option == "terminal" and not _rows(env.P)[:, -1].any():
            raise ValueError(
                f"its `{name}` seems to end episodes, but no outcome in its table is terminated. Pass the states "
                "that end the episode as terminal=[...], or terminal=[] for none"
            )
    return found


def _make(name: str, options: dict[str, Any]) -> Any:
    try:
        import gymnasium
    except ImportError:
        raise ValueError(f"{name} needs Gymnasium: pip install gymnasium") from None
    try:
        with warnings.catch_warnings(action="ignore"):  # the error below says the same
            env = gymnasium.make(name, **options)
    except Exception as error:  # constructors raise whatever a bad option happens to cause
        if isinstance(error, TypeError) and "unexpected keyword" in str(error):
            _refuse_unknown_options(name, options)
        raise ValueError(f"Gymnasium cannot make {name}: {type(error).__name__}: {error}") from error
    # A constructor would take is_slippery="no" as true.
    for key, parameter in inspect.signature(type(env.unwrapped)).parameters.items():
        if key in options and isinstance(parameter.default, bool) and options[key] not in (0, 1):
            checks.flag(key, options[key])
    return env


def _refuse_unknown_options(name: str, options: dict[str, Any]) -> None:
    import gymnasium
    from gymnasium.envs.registration import load_env_creator

    if spec := gymnasium.registry.get(name):
        creator: Any = load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
        known = ["horizon", "max_episode_steps", "disable_env_checker", *option_names(creator)]
        for key in options:
            checks.one_of(f"option of from_gymnasium for {name}", key, known)


def _from_table(table: Any, horizon: int | None, grid_map: GridMap | None = None, **options: Any) -> MDP:
    _refuse_dense(table)
    if horizon is None:
        raise ValueError(f"{options.get('name', 'the table')} has no time limit: give a horizon")
    *columns, terminated = _rows(table).T
    actions = max(action for _, by_action in items(table) for action, _ in items(by_action)) + 1
    if grid_map and grid_map.fits(len(table), actions):
        options["grid_map"] = grid_map
    return from_outcomes(
        *columns, terminated=terminated, states=len(table), actions=actions, horizon=horizon, **options
    )


def _rows(table: Any) -> np.ndarray:
    """(outcomes, 6): the state, action, next state, probability, reward, and whether the episode ends."""
    try:
        rows = [
            (state, action, successor, p, reward, bool(terminated))
            for state, by_action in items(table)
            for action, outcomes in items(by_action)
            for p, successor, reward, terminated in outcomes
        ]
        if rows:
            return np.array(rows, float)
    except (TypeError, ValueError):
        pass
    raise ValueError("P[state][action] must list (probability, next state, reward, terminated) as numbers")


def _refuse_dense(table: Any) -> None:
    with contextlib.suppress(LookupError, TypeError):
        if isinstance(table[0][0][0], numbers.Real):
            raise ValueError(
                f"`P` is a dense table of probabilities, not Gymnasium's lists of outcomes. Call {DENSE_CALL}, "
                "with its own layout, start and terminal states"
            )


def _hidden_dynamics(wrappers: list[Any], env: Any) -> str | None:
    for wrapper in wrappers:
        if type(wrapper).__name__ not in HARMLESS_WRAPPERS:
            return f"the wrapper {type(wrapper).__name__} may change them. Pass env.unwrapped to leave it out"
    if getattr(env, "fickle_passenger", False) and getattr(env, "fickle_probability", 1):
        return "with fickle_passenger the destination changes in step(), which the table does not show"
    return None
