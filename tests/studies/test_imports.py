"""A study runs the code beside it, as its files are now, whatever the process has imported before."""

import dataclasses
import importlib
import os
import py_compile
import sys

import psutil
import pytest
from sweeps import STUDY, curves, expected, sweep

import ucbvi_jax as uj

BONUS = "def bonus(stats):\n    return {} / stats.visits\n"
# Each holds the same bonus. Its weight is in the last file, in the place of WEIGHT.
LAYOUTS = {
    "one file": {"ideas.py": "weight = WEIGHT\n" + BONUS.format("weight")},
    "a helper": {"ideas.py": "from helper import weight\n" + BONUS.format("weight"), "helper.py": "weight = WEIGHT"},
    "a helper imported while tracing": {
        "ideas.py": BONUS.format("__import__('helper').weight"),
        "helper.py": "weight = WEIGHT",
    },
    "a package": {
        "ideas/__init__.py": "from . import inner\n" + BONUS.format("inner.weight"),
        "ideas/inner.py": "weight = WEIGHT",
    },
    "a folder without __init__.py": {
        "ideas.py": "from lab import inner\n" + BONUS.format("inner.weight"),
        "lab/inner.py": "weight = WEIGHT",
    },
}


def write(home, weight, layout="one file"):
    """Writes only the files that differ, and returns the study that is beside them."""
    for name, text in LAYOUTS[layout].items():
        path, text = home / name, text.replace("WEIGHT", str(weight))
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists() or path.read_text() != text:
            path.write_text(text)
    return dataclasses.replace(STUDY, agents=["ucbvi:bonus=ideas.bonus"], home=home)


def key(study):
    ((cell, need),) = uj.studies.preview(study, device="cpu")
    assert isinstance(need, int), need
    return cell.key


def agent(weight):
    return uj.UCBVI(bonus=lambda stats: weight / stats.visits)


@pytest.fixture(scope="module")
def keys():
    """The key of the cell with each weight. It is a hash of what the agent computes."""
    return {weight: key(dataclasses.replace(STUDY, agents=[agent(weight)])) for weight in (0.1, 0.9)}


@pytest.fixture
def in_notebook(monkeypatch):
    """Imports ideas from a folder, as a notebook that was started there would."""

    def imported(home):
        monkeypatch.syspath_prepend(home)
        return importlib.import_module("ideas")

    yield imported
    for name in [name for name in sys.modules if name.partition(".")[0] in ("ideas", "helper", "lab")]:
        del sys.modules[name]


@pytest.fixture
def files_are_older_than_the_process(monkeypatch):
    monkeypatch.setattr(psutil.Process, "create_time", lambda process: float("inf"))


def test_each_folder_and_each_edit_gets_its_own_regret(tmp_path):
    low, high = expected(STUDY, agents=[agent(0.1), agent(0.9)])
    a, b = write(tmp_path / "a", 0.1), write(tmp_path / "b", 0.9)
    assert sweep(a, a.home / "out").complete and sweep(b, b.home / "out").complete
    assert curves(a.home / "out") == [low] != [high] == curves(b.home / "out")
    write(a.home, 0.9)
    assert sweep(a, a.home / "out").earlier == 1 and curves(a.home / "out") == [high]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_edit_is_seen_and_nothing_stays_imported(tmp_path, keys, layout):
    path, finders = [*sys.path], [*sys.meta_path]
    assert [key(write(tmp_path, weight, layout)) for weight in keys] == list(keys.values())
    assert not {"ideas", "helper", "lab"} & sys.modules.keys() and (sys.path, sys.meta_path) == (path, finders)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_current_folders_code_does_not_run(tmp_path, keys, in_notebook, files_are_older_than_the_process, layout):
    own = in_notebook(write(tmp_path / "a", 0.1, layout).home)
    assert key(write(tmp_path / "b", 0.9, layout)) == keys[0.9] and sys.modules["ideas"] is own


def test_an_edit_is_seen_though_the_user_has_imported_the_module(tmp_path, keys, in_notebook, caplog):
    own = in_notebook(write(tmp_path, 0.1, "a helper").home)
    assert key(write(tmp_path, 0.9, "a helper")) == keys[0.9] and sys.modules["ideas"] is own
    assert f"{tmp_path / 'helper.py'} is loaded afresh" in caplog.text


def test_a_value_set_on_an_unedited_module_counts(tmp_path, keys, in_notebook, files_are_older_than_the_process):
    study = write(tmp_path, 0.1)
    in_notebook(tmp_path).weight = 0.9
    assert key(study) == keys[0.9]


def test_bytecode_does_not_hide_an_edit_within_the_same_second(tmp_path, keys):
    source = write(tmp_path, 0.1).home / "ideas.py"
    py_compile.compile(source, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    before, study = source.stat(), write(tmp_path, 0.9)
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert key(study) == keys[0.9]


def test_a_folder_without_the_file_does_not_get_an_earlier_studys(tmp_path):
    study = write(tmp_path / "a", 0.1)
    key(study)
    with pytest.raises(ValueError, match=r"cannot import ideas\.bonus"):
        key(dataclasses.replace(study, home=tmp_path))


def test_a_helper_from_another_folder_is_named_and_its_edits_are_seen(tmp_path, keys, monkeypatch, caplog):
    study = write(tmp_path / "a", 0.1, "a helper")
    helper = (study.home / "helper.py").rename(tmp_path / "helper.py")
    monkeypatch.syspath_prepend(tmp_path)
    assert key(study) == keys[0.1] and f"not beside the study, so it comes from {helper}" in caplog.text
    helper.write_text("weight = 0.9")
    assert key(study) == keys[0.9]


@pytest.mark.parametrize("name", ["code", "pytest"])
def test_a_file_with_the_name_of_an_installed_module_is_refused(tmp_path, name):
    (tmp_path / f"{name}.py").write_text(BONUS.format(1))
    with pytest.raises(ValueError, match=rf"{name}\.py has the name of the installed module"):
        key(dataclasses.replace(STUDY, agents=[f"ucbvi:bonus={name}.bonus"], home=tmp_path))


AGENT = "import ucbvi_jax as uj\nagent = uj.UCBVI(scale=WEIGHT)"
MEASURE = "def measure(snapshot):\n    return WEIGHT * snapshot.rewards.sum()"
LAKE = """import gymnasium
from gymnasium.envs.toy_text import FrozenLakeEnv
gymnasium.register("Lake-v0", lambda: FrozenLakeEnv(desc=["SG" if WEIGHT < 0.5 else "GS"]))
"""


@pytest.mark.parametrize(
    ("source", "change"),
    [
        (AGENT, {"agents": ["ideas.agent"]}),
        (MEASURE, {"measures": ["ideas.measure"]}),
        (MEASURE, {"measures": {"mine": "ideas.measure"}}),
        (LAKE, {"envs": ["gym:ideas:Lake-v0:horizon=2"]}),
    ],
    ids=["an agent", "a measure", "a renamed measure", "an environment"],
)
def test_one_study_object_sees_an_edit_to_any_code_that_it_names(tmp_path, source, change):
    study, found = dataclasses.replace(STUDY, **{"agents": ["uniform"], "home": tmp_path} | change), set()
    for weight in ("0.1", "0.9"):
        (tmp_path / "ideas.py").write_text(source.replace("WEIGHT", weight))
        found.add(key(study))
    assert len(found) == 2
