"""What a result can hold beside regret.

A `Total` adds up over all episodes so far. A `Reading` is taken in the recorded episodes alone. Readings work in
the agent's units on the device, and convert to the user's on the host.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from ucbvi_jax import checks, specs
from ucbvi_jax.agents import Agent
from ucbvi_jax.agents.snapshot import Snapshot, in_lecture_order, on_each_snapshot, policy_table
from ucbvi_jax.batched.episode import Episode
from ucbvi_jax.batched.parameters import Parameters, built_in
from ucbvi_jax.batched.policies import Policy
from ucbvi_jax.batched.tables import sum_rows
from ucbvi_jax.batched.task import Plan, Task
from ucbvi_jax.core.formulas import best_value
from ucbvi_jax.mdp import MDP

TAKEN_NAMES = ("mdp", "run", "episode", "regret", "capped", "agent", "key")  # by the columns of a result's table
ROUNDING = 1e-5  # relative: a loss this close to epsilon equals it


class Stretch(NamedTuple):
    """Episodes under one policy: one of them, or a leap of many. Runs are on the last axis."""

    earned: Array  # the sum of the rewards received, in the user's units
    loss: Array | None  # the episode's regret, in the user's units; None for a leap
    switched: Array | None  # whether the policy differs from the previous episode's; None for a leap


class Moment(NamedTuple):
    """A recorded episode of a block of runs."""

    agent: Agent
    memory: Any  # before the episode
    task: Task
    plan: Plan
    episode: Episode | None  # None within a leap
    start: Array  # (S, runs): the start distribution
    regret_of: Callable[[Policy], Array]
    visits: Any = None  # (H, A, S, runs), this episode included, if a measure needs them


@built_in
class Measure(Parameters):
    reads_values = False  # whether it shows the agent's own values, which a large penalty can blur

    @property
    def why_no_leaps(self) -> str | None:
        """None if leaps give it within their tolerance."""
        return None

    def in_user_units(self, values: np.ndarray, mdp: MDP) -> np.ndarray:
        """For `values` (runs, T, ...). Whole numbers get 64 bits, so that the user's own sums do not overflow."""
        return values.astype(np.int64) if np.issubdtype(values.dtype, np.integer) else values


@built_in
class Total(Measure):
    def amount(self, stretch: Stretch) -> Array:
        raise NotImplementedError


@built_in
class Reading(Measure):
    def read(self, moment: Moment) -> Array:
        """(..., runs)."""
        raise NotImplementedError


@built_in
class Return(Total):
    """The sum of the rewards received."""

    def amount(self, stretch: Stretch) -> Array:
        return stretch.earned


@built_in
class Switches(Total):
    """The number of episodes whose policy differs anywhere from the one before."""

    why_no_leaps = "switches cannot be counted when leaping, which holds each policy for many episodes"

    def amount(self, stretch: Stretch) -> Array:
        assert stretch.switched is not None
        return stretch.switched


@built_in
class Mistakes(Total):
    """The number of episodes whose policy loses more than `epsilon`, in the user's units."""

    epsilon: float | None = None
    why_no_leaps = "mistakes cannot be counted when leaping, which keeps the total regret but moves it between episodes"

    def __post_init__(self) -> None:
        if self.epsilon is None:
            raise ValueError('mistakes needs a threshold, as in "mistakes:epsilon=0.1"')
        checks.number("epsilon", self.epsilon)

    def amount(self, stretch: Stretch) -> Array:
        assert self.epsilon is not None and stretch.loss is not None
        return stretch.loss > self.epsilon * (1 + ROUNDING)


@built_in
class SimpleRegret(Reading):
    """The regret of one episode of the policy that the agent would recommend."""

    def read(self, moment: Moment) -> Array:
        return moment.regret_of(moment.agent.recommend(moment.memory, moment.task).policy)

    def in_user_units(self, values: np.ndarray, mdp: MDP) -> np.ndarray:
        return _values(values, mdp, steps=0)


@built_in
class OptimisticValue(Reading):
    """The agent's own value of the start."""

    reads_values = True

    def read(self, moment: Moment) -> Array:
        q, values = _q(moment, "optimistic_value"), moment.plan.values
        first = best_value(list(q[0])) if values is None else values[0]
        return sum_rows(jnp.where(moment.start > 0, moment.start * first, 0))

    def in_user_units(self, values: np.ndarray, mdp: MDP) -> np.ndarray:
        return _values(values, mdp, steps=mdp.horizon)


@built_in
class Visits(Reading):
    """(H, S, A): how often each pair was played, the recorded episode included."""

    def read(self, moment: Moment) -> Array:
        return in_lecture_order(moment.visits, moment.task)


@built_in
class Q(Reading):
    """(H, S, A): the values that the agent acted on, with -inf for unavailable actions."""

    reads_values = True

    def read(self, moment: Moment) -> Array:
        return in_lecture_order(_q(moment, "q"), moment.task)

    def in_user_units(self, values: np.ndarray, mdp: MDP) -> np.ndarray:
        return _values(values, mdp, steps=np.arange(mdp.horizon, 0, -1)[:, None, None])


@built_in
class PolicyTable(Reading):
    """(H, S, A): the probability of each action."""

    why_no_leaps = (
        "the policy of one episode cannot be measured when leaping, which changes the order in which nearly equal "
        'actions take their turns ("q" and "visits" can)'
    )

    def read(self, moment: Moment) -> Array:
        return policy_table(moment.plan, moment.task)


@built_in
class FromFunction(Reading):
    """A user's function from one run's `Snapshot` to an array."""

    function: Callable[[Snapshot], Any] = lambda snapshot: 0

    def read(self, moment: Moment) -> Array:
        def one_run(snapshot: Snapshot) -> Array:
            try:
                return jnp.asarray(self.function(snapshot))
            except (TypeError, AttributeError, ValueError) as error:
                absent = [name for name, value in snapshot._asdict().items() if value is None]
                why = f" Here the snapshot has no {', '.join(absent)}." if absent else ""
                raise ValueError(f"a measure must make one array of a snapshot, and failed: {error}.{why}") from error

        return on_each_snapshot(one_run, moment.memory, moment.task, moment.plan, moment.episode)


MEASURES: dict[str, type[Measure]] = {
    "return": Return,
    "switches": Switches,
    "mistakes": Mistakes,
    "simple_regret": SimpleRegret,
    "optimistic_value": OptimisticValue,
    "visits": Visits,
    "q": Q,
    "policy": PolicyTable,
}


Measures = Sequence[Any] | Mapping[str, Any]  # as users give them: see `by_name`


def described(measures: Mapping[str, Measure]) -> dict[str, Any]:
    """As plain JSON values."""
    return {name: measure.describe() for name, measure in measures.items()}


def by_name(measures: Any) -> dict[str, Measure]:
    """From a list of names and functions, or a dictionary that gives them names of the user's own."""
    if isinstance(measures, Mapping):
        pairs = list(measures.items())
    else:
        listed = measures if isinstance(measures, Iterable) and not isinstance(measures, str) else [measures]
        pairs = [(_name(measure), measure) for measure in listed if measure is not None]
    names = [name for name, _ in pairs]
    for name in names:
        if not (isinstance(name, str) and name.isprintable()) or name in TAKEN_NAMES or names.count(name) > 1:
            raise ValueError(f"a measure cannot be called {name!r}: give each a name of its own, in a dictionary")
    return {name: _measure(measure) for name, measure in pairs}


def _name(measure: Any) -> str:
    return measure.strip() if isinstance(measure, str) else getattr(measure, "__name__", type(measure).__name__)


def _measure(given: Any) -> Measure:
    if isinstance(given, str):
        name, options = specs.parse(given)
        if "." not in name:
            checks.one_of("measure", name.lower(), MEASURES)
            return specs.call(name, MEASURES[name.lower()], options)
        given = specs.imported(name)
    if not (isinstance(given, Measure) or callable(given)):
        raise ValueError(f"a measure must be a name such as 'visits', or a function of a snapshot, not {given!r}")
    return given if isinstance(given, Measure) else FromFunction(given)


def _q(moment: Moment, measure: str) -> Array:
    if moment.plan.q is None:
        raise ValueError(f"{type(moment.agent).__name__} does not act on values, so it has no {measure} to measure")
    return moment.plan.q


def _values(values: np.ndarray, mdp: MDP, steps: Any) -> np.ndarray:
    """Sums of so many `steps` of the agent's rewards, as sums of the user's."""
    converted = values.astype(float)
    if mdp.reward_range != (0, 1):  # tables can be large
        converted = converted * mdp.reward_span + mdp.reward_range[0] * steps
    return converted
