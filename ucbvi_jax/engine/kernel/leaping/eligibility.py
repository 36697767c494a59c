"""Whether an agent's plan may be held for many episodes. It is found by tracing the agent, before anything runs."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ucbvi_jax.agents import Agent, Model
from ucbvi_jax.batched.leap import Leap
from ucbvi_jax.batched.task import Task
from ucbvi_jax.engine.kernel.leaping.dependence import COUNTS, EPISODE, Abrupt, Dependence, follow

DECLARE = "If one episode more or less hardly changes its plan, declare changes_slowly=True"


class Growing(NamedTuple):
    """What a plan is computed from, and so may grow by only the tolerance in a leap."""

    models: list[Model]  # those that record every episode
    episode: bool  # whether the episode number is among them


def growing_inputs(agent: Agent, memory: Any, task: Task) -> Growing:
    """Raises if the agent uses them in a way that a leap could step over, or keeps anything else that changes."""
    parts = _parts(memory)
    recorded: list[bool] = []
    changed: list[bool] = []

    def plan_and_learn(agent: Agent, memory: Any, episode: jax.Array) -> Any:
        now, copies = dataclasses.replace(task, episode=episode), []

        def fold(take: Any, start: Any) -> Any:
            """Stands in for recording: a model comes back as new arrays, by which it is recognised below."""
            copies.append((start, jax.tree.map(jnp.copy, start)))
            return copies[-1][1]

        plan = agent.plan(memory, now)
        after = _parts(agent.learn(memory, now, plan, Leap(fold)))  # type: ignore[arg-type]
        for old, new in zip(_parts(memory), after, strict=True):
            recorded.append(any(_same(start, old) and _same(copy, new) for start, copy in copies))
            is_held_q = getattr(agent, "monotone", False) and new is plan.q
            changed.append(not (recorded[-1] or is_held_q or _same(old, new)))
        return [jax.tree.leaves(part)[0] for part in after], plan.policy

    sources = [Dependence()] * len(jax.tree.leaves(agent))
    sources += [COUNTS if isinstance(part, Model) else Dependence() for part in parts for _ in jax.tree.leaves(part)]
    abrupt: list[Abrupt] = []
    outputs = follow(jax.make_jaxpr(plan_and_learn)(agent, memory, task.episode), [*sources, EPISODE], abrupt)

    for is_changed, dependence in zip(changed, outputs[: len(parts)], strict=True):
        if is_changed and not dependence.counts:
            _refuse(agent, "its memory changes with each call to `learn`, which a leap calls once for many episodes")
        if is_changed and not _has_thresholds(agent):
            _refuse(
                agent,
                "its memory holds more than models that record every episode, as a frozen copy does. "
                "Define next_change(self, visits, memory) to say at which count of a pair that is refreshed",
            )
    if not agent.changes_slowly:
        _refuse_abrupt(agent, abrupt)
    models = [part for part, is_recorded in zip(parts, recorded, strict=True) if is_recorded]
    return Growing(models, any(output.episode for output in outputs))


def _refuse_abrupt(agent: Agent, uses: list[Abrupt]) -> None:
    for source, operation in uses:
        if source == "episode":
            how = f"it puts the episode number, `stats.episode`, through {operation}, not a logarithm or a power"
            _refuse(agent, f"{how}, so a leap could step over the episodes that matter. {DECLARE}")
        if not _has_thresholds(agent):
            how = f"it puts counts through {operation}, so a leap could step over the counts that matter"
            _refuse(agent, f"{how}. {DECLARE}. If not, define next_change(self, visits, memory) to name them")


def _refuse(agent: Agent, reason: str) -> None:
    raise ValueError(f"{type(agent).__name__} cannot leap: {reason}")


def _has_thresholds(agent: Agent) -> bool:
    return type(agent).next_change is not Agent.next_change


def _parts(memory: Any) -> list[Any]:
    """A memory's models, and its arrays outside them."""
    return jax.tree.leaves(memory, is_leaf=lambda part: isinstance(part, Model))


def _same(one: Any, other: Any) -> bool:
    """Whether these are the very same arrays, with no operation between them."""
    return list(map(id, jax.tree.leaves(one))) == list(map(id, jax.tree.leaves(other)))
