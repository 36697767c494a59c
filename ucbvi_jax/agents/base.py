"""What the engine asks of an agent."""

import inspect
from collections.abc import Callable
from typing import Any

from jax import Array

from ucbvi_jax import checks
from ucbvi_jax.agents.model import Model
from ucbvi_jax.batched.episode import Episode
from ucbvi_jax.batched.parameters import Parameters, built_in, is_built_in
from ucbvi_jax.batched.task import Plan, Task
from ucbvi_jax.bonuses import Hoeffding, as_bonus
from ucbvi_jax.core.formulas import TIE_RULES, backup

COUNTED_VISITS = 2**24  # past this, float32 draws would miss or add whole events
DEPENDS_ON_ORDER = "what it learns depends on the order of its data"
DRAWS_AFRESH = "it draws fresh random numbers for each episode"


@built_in
class Agent(Parameters):
    """Three pure functions around a `memory`, which is any pytree of arrays with the runs on their last axis."""

    changes_slowly = False  # True vouches that a leap may hold the plan, however it uses the episode number or counts
    rounds_by_block_size = False  # XLA rounds running averages by the size of their arrays; see check_widths.py

    def __post_init__(self) -> None:
        """The place to check the fields."""

    def init(self, task: Task) -> Any:
        """The memory before the first episode."""
        return ()

    def plan(self, memory: Any, task: Task) -> Plan:
        """This episode's policy, from `task.greedy`, `task.stochastic` or `task.backward_induction`."""
        raise NotImplementedError

    def learn(self, memory: Any, task: Task, plan: Plan, episode: Episode) -> Any:
        """The memory after an episode."""
        return memory

    def recommend(self, memory: Any, task: Task) -> Plan:
        """The policy to use once exploring is over: the best one in the agent's `Model`, or else its usual plan."""
        model = Model.within(memory)
        if model is None and Model.all_within(memory):
            raise ValueError(
                f"{type(self).__name__} holds several Models, so the policy that it recommends is not clear: "
                "give it a method recommend(self, memory, task) that returns a plan"
            )
        if model is None:
            return self.plan(memory, task)
        return task.backward_induction(lambda h, values: backup(model.reward(task, h), model.expect(task, h, values)))

    @property
    def knows_rewards(self) -> bool:
        """Whether `task.rewards` is given."""
        return False

    @property
    def pools_stages(self) -> bool:
        """Whether all stages share their statistics, which is sound only on a stationary MDP."""
        return False

    @property
    def needs_all_successors(self) -> bool:
        """Whether transition tables must have a slot for every state, as a prior over all of them does."""
        return False

    @property
    def sampled_models(self) -> int:
        """How many transition tables are drawn in each episode. The engine sets time and memory aside for them."""
        return 1 if self.needs_all_successors else 0

    @property
    def sees_rewards(self) -> bool:
        """Whether rewards can affect what the agent does."""
        return self.knows_rewards or type(self).learn is not Agent.learn

    @property
    def why_no_leaps(self) -> str | None:
        """None if the plan is a function of a `Model`'s counts, so that it can be held for many episodes."""
        return "it is not known to plan from its counts alone, as a Planner does"

    @property
    def leaves_counting_to_the_library(self) -> bool:
        """Whether only built-in code touches its tables of counts, which may then be as narrow as 16 bits."""
        authors = (next(cls for cls in type(self).__mro__ if step in vars(cls)) for step in ("init", "plan", "learn"))
        return all(map(is_built_in, authors))

    def next_change(self, visits: Array, memory: Any) -> Array | None:
        """For a plan that jumps at certain counts: the next such count of each pair, from its `visits` so far.

        A leap ends there. Work entry by entry; a count that is not above `visits`, or infinity, means never.
        """
        return None

    def float32_visits(self, horizon: int) -> float:
        """How many visits to one pair float32 can follow. Longer jobs run in float64.

        A running average of values up to H can stall as far as 2^-24 H n from its target. The default keeps that
        below the sampling error, 1 / sqrt(n). Agents that keep whole counts return `COUNTED_VISITS`.
        """
        return (2**24 / horizon) ** (2 / 3)

    def first_cap(self, horizon: int) -> float | None:
        """The cap on Q at the first stage, if there is one. Results say which runs never left it."""
        return None

    @property
    def larger_scale_explores_more(self) -> bool:
        """Which way tuning leans between scales that tie."""
        return True

    def with_scale(self, scale: float) -> "Agent":
        """This agent with another exploration scale, for tuning."""
        if "scale" not in self.field_names:
            raise ValueError(f"{type(self).__name__} has no scale to tune: give it a field, as in `scale: float = 1.0`")
        return self.replace(scale=scale)


@built_in
class BonusAgent(Agent):
    """An agent that acts greedily on values raised by a bonus. It also takes the bonus's `scale` and `delta`."""

    bonus: Callable[..., Any] = Hoeffding()
    ties: str = "uniform"  # or "first"
    scale_comes_first = False  # whether `scale` and `delta` are the positional arguments, in place of the fields

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.__init__ = _with_bonus_options(cls.__init__, cls.scale_comes_first)  # type: ignore[method-assign]

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "bonus", as_bonus(self.bonus))
        checks.one_of("tie rule", self.ties, TIE_RULES)

    def with_scale(self, scale: float) -> Agent:
        return self.replace(bonus=as_bonus(self.bonus).replace(scale=scale))


def _with_bonus_options(init: Callable[..., None], come_first: bool) -> Any:
    """A dataclass's `__init__` that also takes `scale` and `delta`, unless it has fields of those names."""
    own, *fields = inspect.signature(init).parameters.values()
    names = [name for name in ("scale", "delta") if name not in [field.name for field in fields]]
    added = [inspect.Parameter(name, own.kind, default=None, annotation=float | None) for name in names]
    positional, by_name = (added, fields) if come_first else (fields, added)
    signature = inspect.Signature([own, *positional, *(one.replace(kind=one.KEYWORD_ONLY) for one in by_name)])

    def __init__(self: Any, *arguments: Any, **options: Any) -> None:
        for key in options:
            checks.one_of(f"option of {type(self).__name__}", key, list(signature.parameters)[1:])
        given = signature.bind(self, *arguments, **options).arguments
        for_bonus = {name: value for name in names if (value := given.pop(name, None)) is not None}
        init(**given)
        for name in for_bonus:
            checks.one_of(f"option of the bonus of {type(self).__name__}", name, self.bonus.field_names)
        if for_bonus:
            object.__setattr__(self, "bonus", self.bonus.replace(**for_bonus))

    __init__.__signature__ = signature  # type: ignore[attr-defined]
    return __init__
