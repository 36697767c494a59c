"""From a study to its cells. Every MDP and agent is built once here, so that bad input is refused before any work."""

import collections
import contextlib
import dataclasses
import difflib
import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ucbvi_jax import checks
from ucbvi_jax.agents import Agent, make_agent
from ucbvi_jax.analysis.comparing.search import Effort
from ucbvi_jax.engine.runtime.options import recorded_episodes, require_leaps
from ucbvi_jax.engine.sizing import precision
from ucbvi_jax.mdp import MDP
from ucbvi_jax.measures import Measure, described
from ucbvi_jax.studies import identity
from ucbvi_jax.studies.cells import StudyCell, printable
from ucbvi_jax.studies.hashing import array_digest, digest
from ucbvi_jax.studies.problems import Problem
from ucbvi_jax.studies.study import MAX_MDPS, OWN_KEYS, Entry, Study

SIZES = ("states", "actions", "horizon")
TUNE = "tune"
CALLS_HOST = "calls back into Python, where an edit can go unseen"


class Work(NamedTuple):
    """A cell, and what it takes to run it."""

    cell: StudyCell
    problem: Problem
    agent: Agent
    measures: dict[str, Measure]  # in the order in which they are traced and saved in checkpoints
    conditions: str
    programs: frozenset[identity.Computation]  # what the agent computes on the cell's MDPs
    error: Exception | None  # why that could not be found out; the cell then fails in its turn
    built_in: bool  # whether all its code is this package's
    effort: Effort | None  # with which the agent is to be tuned first
    stored: int = 0  # runs that the folder already has


class _Entrant(NamedTuple):
    """One of a study's agents."""

    label: str
    agent: Agent
    effort: Effort | None
    forms: list[Agent]  # by which it is known: itself, or if it is to be tuned, itself at each of the first scales


def conditions(
    mdp_hashes: Sequence[str],
    points_hash: str,
    seed: int,
    precisions: str,
    leap: float | None,
    measures: dict[str, Any],
    effort: dict[str, Any] | None,
) -> str:
    """A hash of everything but the agent that decides a run's result. `effort` describes any tuning."""
    return digest([mdp_hashes, points_hash, seed, precisions, leap, measures, effort])


def plan(study: Study, seed_stride: int = MAX_MDPS) -> list[Work]:
    """The study's cells, each with its identity as its key. For `seed_stride`, see `store.Index`."""
    agents = [one for entry in study.entries("agents") for one in _agents(entry, Effort.of(study.tuning_runs))]
    measures = dict(sorted(study.measured.items()))  # since a trace, and so a key, depends on their order
    if study.leap:
        require_leaps([one.agent for one in agents], measures.values())
    if not all(identity.is_built_in(one.agent, measures) for one in agents):
        identity.forget_old_traces()
    planner = _Planner(study, agents, measures)
    planned: dict[str, Work] = {}
    for entry in study.entries("envs"):
        problems = [Problem(entry, options, Path(study.home), seed_stride) for options in entry.points()]
        for work in planner.works(entry, problems):
            # Grids may overlap, but a reader must be able to tell different cells apart.
            if planned.setdefault(str(work.cell), work).cell.key != work.cell.key:
                raise ValueError(f"two different cells are called {work.cell}: give their entries different labels")
    return list(planned.values())


@dataclasses.dataclass
class _Traced:
    """What was found out about one agent on one problem, for one number of episodes."""

    programs: set[identity.Computation] = dataclasses.field(default_factory=set)
    numbers: list[str] = dataclasses.field(default_factory=list)
    error: Exception | None = None


class _Planner:
    def __init__(self, study: Study, agents: list[_Entrant], measures: dict[str, Measure]) -> None:
        self.study, self.agents, self.measures = study, agents, measures
        self.tracer = identity.Tracer(bool(study.leap), measures)
        self.points = {n: array_digest(recorded_episodes(study.record, n)) for n in study.lengths}
        self.pairs = list(itertools.product(self.points, range(len(agents))))  # (episodes, the agent's place)

    def works(self, entry: Entry, problems: list[Problem]) -> Iterator[Work]:
        with _blaming("envs", entry):
            traced = [self._trace(problem) for problem in problems]
        for problem, names, found in zip(problems, _env_labels(entry, problems), traced, strict=True):
            for episodes, place in self.pairs:
                yield self._work(problem, names, episodes, self.agents[place], found[episodes, place])

    def _trace(self, problem: Problem) -> dict[tuple[int, int], _Traced]:
        found: dict[tuple[int, int], _Traced] = collections.defaultdict(_Traced)
        for mdp in problem.first_build():
            for episodes, place in self.pairs:
                traced, (_, agent, _, forms) = found[episodes, place], self.agents[place]
                if traced.error:
                    continue
                try:
                    chosen = precision.choose(mdp, agent, episodes, self.study.precision, bool(self.study.leap))
                    traced.programs.update(one for form in forms for one in self.tracer.programs(mdp, form, chosen))
                    traced.numbers = traced.numbers or [one for form in forms for one in identity.numbers(form)]
                except Exception as error:  # a user's agent can raise anything
                    traced.error = error
        return found

    def _work(
        self, problem: Problem, names: tuple[str, str], episodes: int, entrant: _Entrant, traced: _Traced
    ) -> Work:
        label, agent, effort, _ = entrant
        precisions = precision.label(program.precision for program in traced.programs)
        study, search = self.study, effort.describe(agent) if effort else None
        met = conditions(
            problem.hashes, self.points[episodes], study.seed, precisions, study.leap, described(self.measures), search
        )
        key = digest([met, label] if traced.error else [met, sorted(traced.programs), traced.numbers])
        cell = StudyCell(
            key,
            *names,
            *problem.sizes,
            mdps=len(problem.hashes),
            agent=label,
            episodes=episodes,
            runs=self.study.runs,
            env_options=json.loads(json.dumps(problem.options, default=_text)),
            agent_settings=agent.describe(),
            identity=key,
            notes=problem.notes,
            unchecked=CALLS_HOST if any(program.calls_host for program in traced.programs) else "",
            tuned=effort is not None,
        )
        programs, built_in = frozenset(traced.programs), identity.is_built_in(agent, self.measures)
        return Work(cell, problem, agent, self.measures, met, programs, traced.error, built_in, effort)


def _env_labels(entry: Entry, problems: list[Problem]) -> Iterator[tuple[str, str]]:
    """(label, variant) for each point. Points that differ only in size share a label, and so a heat map."""

    def sets_size(key: str) -> bool:
        others = [repr(problem.options | {key: None}) for problem in problems]
        return len(set(zip(others, [problem.sizes for problem in problems], strict=True))) > len(set(others))

    resizing = [key for key in entry.grid if key not in SIZES and sets_size(key)]
    for problem in problems:
        rest = {key: value for key, value in problem.options.items() if key not in (*SIZES, *resizing)}
        yield _label(entry, rest), _listed({key: problem.options[key] for key in resizing})


def _agents(entry: Entry, effort: Effort) -> Iterator[_Entrant]:
    bonuses: dict[int, Any] = {}
    for options in entry.points():
        label = _label(entry, options)
        with _blaming("agents", entry):
            tuned = isinstance(options.get("scale"), str)
            if tuned and (asked := options.pop("scale")) != TUNE:
                raise ValueError(f'scale must be a finite number or "{TUNE}", not {asked!r}')
            if "bonus" in options:
                # A function is wrapped anew for each agent, and only agents with one wrapper share a compilation.
                made: Any = _agent(entry.name, {"bonus": options["bonus"]})
                options["bonus"] = bonuses.setdefault(id(options["bonus"]), made.bonus)
            agent = _agent(entry.name, options)
            forms = [agent.with_scale(scale) for scale in effort.grid(agent)] if tuned else [agent]
        yield _Entrant(label, agent, effort if tuned else None, forms)


def _agent(name: Any, options: dict[str, Any]) -> Agent:
    if isinstance(name, str):
        return make_agent(name, **options)
    if not isinstance(name, Agent) or options.keys() - {"scale"}:
        raise ValueError(f"an agent must be a name, or an instance with no option but scale, not {name!r}")
    return name.with_scale(**options) if options else name


@contextlib.contextmanager
def _blaming(section: str, entry: Entry) -> Iterator[None]:
    """Say which entry is at fault. A misspelt `label` reaches the builder as an option, so look for that too."""
    try:
        yield
    except (ValueError, TypeError) as error:
        for key in entry.grid:
            if repr(key) in str(error) and difflib.get_close_matches(key, OWN_KEYS[section], cutoff=0.75):
                checks.one_of(f"key in [[{section}]]", key, OWN_KEYS[section])
        seedless = ". With mdps, the environment must take a seed" if entry.mdps and "'seed'" in str(error) else ""
        raise ValueError(f"[[{section}]] {printable(_text(entry.name))}: {error}{seedless}") from error


def _label(entry: Entry, options: dict[str, Any]) -> str:
    """The user's label with the options that vary, or else the name with all of them."""
    shown = {key: value for key, value in options.items() if not entry.label or len(entry.grid[key]) > 1}
    return f"{entry.label or _text(entry.name)} {_listed(shown)}".strip()


def _listed(options: dict[str, Any]) -> str:
    return " ".join(f"{key}={_text(value)}" for key, value in options.items())


def _text(value: Any) -> str:
    if isinstance(value, MDP):
        return value.name
    if isinstance(value, Agent) or callable(value):
        return getattr(value, "__name__", type(value).__name__)
    return f"{value:.10g}" if isinstance(value, float) else str(value)
