"""Which edits to an agent make a sweep run its cells again."""

import dataclasses
import shutil
import subprocess
import sys
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sweeps import GARNET, STUDY, curves, expected, sweep

import ucbvi_jax as uj
from ucbvi_jax.engine.runtime import programs
from ucbvi_jax.studies import Study, identity
from ucbvi_jax.studies.dispatch import Runner
from ucbvi_jax.studies.planning import plan

FILES = ("ideas.py", "ideas_helper.py", "ideas_lazy.py", "ideas_weight.txt")
SOURCE = '''
import dataclasses, enum, functools, os, pathlib
from typing import NamedTuple
import jax, jax.numpy as jnp, numpy as np, pandas as pd
import ucbvi_jax as uj
import ideas_helper

POWER, UNUSED, JITTED = 0.5, 1, 1.1
TABLE, LONG_TABLE = jnp.ones(3), np.linspace(1, 2, 5000)
FRAME, OPTIONS = pd.DataFrame({"weight": [1.2]}), {"weight": 1.3}
KEY = jax.random.key(0)

class Shape(NamedTuple):
    width: float = 1.4
    def of(self, visits):
        return self.width / visits

@dataclasses.dataclass(slots=True)
class Settings:
    weight: float = 1.5

class Mode(enum.Enum):
    GENTLE = 1.6

class Base:
    SHARED = 1.7
    def __mul__(self, other):
        return self.SHARED * other

class Child(Base):
    pass

@jax.jit
def jitted(visits):
    return JITTED / visits

@jax.custom_jvp
def smooth(visits):
    return jnp.tanh(visits)
smooth.defjvp(lambda x, t: (smooth(*x), t[0]))

@functools.cache
def cached():
    return 1.8

def doubled(function):
    return functools.wraps(function)(lambda visits: 2 * function(visits))

@doubled
def shrink(visits, floor=1):
    """Less with every visit."""
    return jnp.maximum(visits, floor) ** -POWER  # a comment

def closure(weight):
    return lambda visits: weight / visits

def through(module, visits):
    return module.passed() / visits

def on_host(visits):
    return np.float32(2.6) / visits

def terms(stats):
    from ideas_lazy import LAZY
    n, ahead = stats.visits, stats.expect(stats.next_values)
    yield shrink(n) * TABLE[0] * LAZY * ideas_helper.weight()
    yield jnp.asarray(LONG_TABLE)[n.astype(int)] * FRAME.weight[0] * OPTIONS["weight"]
    yield Shape().of(n) * Settings().weight * Mode.GENTLE.value * (Child() * cached())
    yield jitted(n) + smooth(n) + closure(1.9)(n) + functools.partial(through, ideas_helper)(n)
    yield getattr(ideas_helper, "by" + "_name")()
    yield float((pathlib.Path(__file__).parent / "ideas_weight.txt").read_text())
    yield jnp.where(n > 1e6, 0.0, 1.0) + jax.random.uniform(KEY) + ahead
    yield jax.lax.cond(stats.episode > 1e7, lambda: 2.1 / n, lambda: 1 / n)
    yield jax.lax.fori_loop(0, 3, lambda i, x: x / 2.2, n)
    yield 2.3 / n if stats.horizon > 10 else 2.4 / n
    yield 2.5 / n if stats.states == 77 else 0
    yield jax.pure_callback(on_host, jax.ShapeDtypeStruct(n.shape, n.dtype), n, vmap_method="expand_dims")

class Everything(uj.bonuses.Bonus):
    offset: float = 2.7
    repeats: int = 2
    def __call__(self, stats):
        return self.scale * sum(terms(stats)) * self.repeats + self.offset

class Mine(uj.UCBVI):
    @property
    def knows_rewards(self):
        return True
    def first_cap(self, horizon):
        return horizon
    def init(self, task):
        return super().init(task), task.pair_table(2.8)
    def plan(self, memory, task):
        return task.greedy(super().plan(memory[0], task).q + memory[1])
    def learn(self, memory, task, plan, episode):
        return super().learn(memory[0], task, plan, episode), episode.add(memory[1], -0.01)

agent = Mine(bonus=Everything(scale=0.01), cap="horizon")
# ---
def weight():
    return 3.1
def passed():
    return 3.2
def by_name():
    return 3.3
# ---
LAZY = 3.4
# ---
3.5
'''
CHANGES = {
    "a global number": ("0.5, 1,", "0.6, 1,"),
    "a JAX array": ("jnp.ones(3)", "jnp.zeros(3)"),
    "one entry of a long array": ("FRAME, OPTIONS =", "LONG_TABLE[2500] = 7\nFRAME, OPTIONS ="),
    "a data frame": ("[1.2]", "[9.2]"),
    "a dictionary": ("1.3", "9.3"),
    "a random key": ("key(0)", "key(1)"),
    "a named tuple's default": ("1.4", "9.4"),
    "a named tuple's method": ("self.width / visits", "self.width * visits"),
    "a class with slots": ("1.5", "9.5"),
    "an enumeration": ("1.6", "9.6"),
    "an inherited attribute": ("1.7", "9.7"),
    "an operator's method": ("SHARED * other", "SHARED + other"),
    "a jitted helper's global": ("1.1", "9.1"),
    "a function with its own derivative": ("tanh", "cos"),
    "a cached function": ("1.8", "9.8"),
    "a decorator": ("2 * function", "3 * function"),
    "a default argument": ("floor=1", "floor=2"),
    "a library function": ("maximum", "minimum"),
    "a closure": ("1.9", "9.9"),
    "another module's function": ("3.1", "8.1"),
    "a module passed through partial": ("3.2", "8.2"),
    "a function looked up by name": ("3.3", "8.3"),
    "an import inside the function": ("3.4", "8.4"),
    "a file read while tracing": ("3.5", "8.5"),
    "a threshold that takes a million visits": ("n > 1e6", "n > 2e6"),
    "a comparison": ("n > 1e6", "n >= 1e6"),
    "a branch that takes ten million episodes": ("2.1", "7.1"),
    "a loop's body": ("2.2", "7.2"),
    "a loop's length": ("(0, 3,", "(0, 4,"),
    "a branch on the horizon": ("2.3", "7.3"),
    "what is averaged over next states": ("expect(stats.next_values)", "expect(stats.next_visits)"),
    "a callback to Python": ("2.6", "7.6"),
    "a field that is a leaf": ("2.7", "2.7000001"),
    "a static field": ("int = 2", "int = 3"),
    "the scale": ("scale=0.01", "scale=0.02"),
    "an option of the agent": ('cap="horizon"', 'cap="none"'),
    "a property": ("return True", "return False"),
    "the cap that results report on": ("return horizon", "return horizon / 2"),
    "init": ("2.8", "7.8"),
    "plan": (".q + memory", ".q - memory"),
    "learn": ("-0.01", "-0.02"),
}
NO_CHANGES = {
    "a comment": ("# a comment", "# another\n\n"),
    "a docstring": ("Less with every visit.", "Shrinks."),
    "line numbers": ("import dataclasses", "\n\n\nimport dataclasses"),
    "formatting": ("self.width / visits", "(self.width\n/visits)"),
    "a function's name": ("shrink", "decay"),
    "a jitted function's name": ("jitted", "compiled"),
    "a class's name": ("Everything", "Bonus"),
    "a variable's name": ("ahead", "later"),
    "a number's spelling": ("1e6", "1_000_000.0"),
    "an unused global": ("0.5, 1,", "0.5, 2,"),
    "an unused step": ("    from ideas_lazy", "    jnp.exp(stats.visits)\n    from ideas_lazy"),
    "a branch for other sizes": ("2.5", "7.5"),
    "jit taken off": ("@jax.jit", ""),
}


def sweep_source(source, home, folder):
    for name, text in zip(FILES, source.split("# ---"), strict=True):
        (home / name).write_text(text)
    return sweep(Study([GARNET | {"horizon": 11}], ["ideas.agent"], 3, 1, home=home), folder)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    home = tmp_path_factory.mktemp("ideas")
    assert sweep_source(SOURCE, home, home / "out").complete
    return home / "out"


@pytest.mark.parametrize("edit", CHANGES | NO_CHANGES)
def test_a_cell_runs_again_if_and_only_if_its_computation_changed(finished, tmp_path, monkeypatch, edit):
    (old, new), given = (CHANGES | NO_CHANGES)[edit], []
    assert old in SOURCE
    monkeypatch.setattr(Runner, "run", lambda runner, works, progress: given.extend(works))
    status = sweep_source(SOURCE.replace(old, new), tmp_path, shutil.copytree(finished, tmp_path / "out"))
    assert given[0].error is None
    assert (given[0].stored, status.complete) == ((0, False) if edit in CHANGES else (1, True))


def test_another_process_finds_the_same_identity(finished):
    script = "import ucbvi_jax as uj; from ucbvi_jax.studies.planning import plan\n"
    script += f"print(plan(uj.studies.Study([{GARNET | {'horizon': 11}}], ['ideas.agent'], 3, 1))[0].cell.key)"
    printed = subprocess.run([sys.executable, "-c", script], cwd=finished.parent, capture_output=True, text=True)
    (outcome,) = uj.studies.status(finished).outcomes
    assert printed.stdout.strip() == outcome.cell.key and "calls back into Python" in outcome.cell.unchecked


class Root(NamedTuple):
    weight: float

    def __call__(self, stats):
        return self.weight / jnp.sqrt(stats.visits)


class Inverse(NamedTuple):
    weight: float

    def __call__(self, stats):
        return self.weight / stats.visits


def test_equal_named_tuples_with_different_code_get_their_own_results(tmp_path):
    bonuses = [Root(0.5), Inverse(0.5)]
    sweep(dataclasses.replace(STUDY, agents=[{"name": "ucbvi", "bonus": bonuses}]), tmp_path)
    first, second = expected(STUDY, agents=[uj.UCBVI(bonus=bonus) for bonus in bonuses])
    assert curves(tmp_path) == [first, second] and first != second


def test_a_jitted_helper_does_not_store_an_old_result_under_a_new_key(tmp_path):
    """The helper sees the run axis, so JAX would keep a trace for each width."""
    weight = [0.0]

    class Noisy(uj.Uniform):
        def plan(self, memory, task):
            return task.greedy(tilted(task.pair_table()))

    tilted = jax.jit(lambda q: q.at[:, 0].add(weight[0]))
    (before,), study = expected(STUDY, agents=[Noisy()]), dataclasses.replace(STUDY, agents=[Noisy()])
    weight[0] = 1.0
    sweep(study, tmp_path)
    tilted = jax.jit(lambda q: q.at[:, 0].add(1.0))
    assert sweep(study, tmp_path).earlier == 0
    assert curves(tmp_path) == expected(STUDY, agents=[Noisy()]) != [before]


def test_a_value_that_changes_during_a_sweep_is_not_stored_under_the_old_key(tmp_path, monkeypatch):
    weight, run = [1.0], Runner.run
    monkeypatch.setattr(Runner, "run", lambda *given: weight.append(2.0) or run(*given))
    agent = uj.UCBVI(bonus=lambda stats: weight[-1] / stats.visits)
    (outcome,) = sweep(dataclasses.replace(STUDY, agents=[agent]), tmp_path).outcomes
    assert outcome.state == "failed" and "has changed since the sweep began" in outcome.detail


def test_an_edit_to_a_built_in_bonus_is_seen_and_is_what_runs(tmp_path, monkeypatch):
    def edited(bonus, stats):
        return bonus.scale / stats.visits

    sweep(STUDY, tmp_path)
    monkeypatch.setattr(uj.bonuses.Hoeffding, "__call__", edited)
    try:
        assert sweep(dataclasses.replace(STUDY, runs=12), tmp_path).earlier == 3
    finally:
        programs.forget_traces()
    agents = [uj.UCBVI(bonus=uj.bonuses.Inverse(scale)) for scale in (0.3, 0.1, 0.03)]
    assert curves(tmp_path) == expected(dataclasses.replace(STUDY, runs=12), agents=agents)


def test_built_in_agents_are_not_traced_for_each_size_or_scale(monkeypatch):
    traced, trace = [], identity.whole_program
    monkeypatch.setattr(identity, "whole_program", lambda *given: traced.append(given) or trace(*given))
    envs = [{"name": "garnet", "states": range(3, 13), "horizon": range(2, 12)}]
    works = plan(Study(envs, [{"name": "ucbvi", "scale": np.linspace(0.1, 1, 10)}], 100, 1, precision="float32"))
    assert len({work.cell.key for work in works}) == 1000 and len(traced) == 2
