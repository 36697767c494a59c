"""Reading studies, expanding them into cells, and what goes into a cell's key."""

from pathlib import Path

import jax
import numpy as np
import pytest

import ucbvi_jax as uj
from ucbvi_jax.studies import Study
from ucbvi_jax.studies.bundles import bundles, shard_of
from ucbvi_jax.studies.planning import plan

EXAMPLES = Path(__file__).parents[2] / "examples"
FILE = """episodes = 100
runs = 4
[[envs]]
name = "garnet"
states = [3, 4]
[[agents]]
name = "ucbvi"
scale = [0.1, 1]
"""


def cells(**changes):
    settings = {"envs": ["river_swim"], "agents": ["ucbvi"], "episodes": 100, "runs": 4} | changes
    return [work.cell for work in plan(Study(**settings))]


def keys(study):
    return [work.cell.key for work in plan(study)]


def test_lists_multiply():
    envs = [{"name": "garnet", "states": [3, 4], "horizon": range(2, 5), "mdps": 2}, "chain:horizon=3"]
    found = cells(envs=envs, agents=[{"name": "ucbvi", "scale": np.array([0.1, 1])}, "uniform"], episodes=[10, 1e2])
    assert len({cell.key for cell in found}) == len(found) == 7 * 3 * 2
    assert {cell.sizes for cell in found} == {(S, 4, H) for S in (3, 4) for H in (2, 3, 4)} | {(3, 3, 3)}
    assert {cell.agent for cell in found} == {"ucbvi scale=0.1", "ucbvi scale=1", "uniform"}


@pytest.mark.parametrize("encode", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_file_and_python_give_the_same_cells(tmp_path, encode):
    (tmp_path / "study.toml").write_bytes(encode(FILE))
    agents = [uj.UCBVI().with_scale(0.1), {"name": uj.UCBVI(), "label": "lecture"}]
    in_python = Study([uj.envs.garnet(3), uj.envs.garnet(4)], agents, episodes=100, runs=4)
    assert keys(Study.from_file(tmp_path / "study.toml")) == keys(in_python)


@pytest.mark.parametrize(("name", "count"), [("quick.toml", 12), ("sah.toml", 27)])
def test_examples_expand(name, count):
    assert len(plan(Study.from_file(EXAMPLES / name))) == count


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("episodes", "episods", "Did you mean 'episodes'"),
        ("[[envs]]", "[[env]]", "Did you mean 'envs'"),
        ("states", "sates", "Did you mean 'states'"),
        ("scale", "scael", "Did you mean 'scale'"),
        ("scale = [0.1, 1]", 'lable = "x"', "Did you mean 'label'"),
        ("states = [3, 4]", "mdp = 3", "Did you mean 'mdps'"),
        ('"garnet"', '"garnett"', "Did you mean 'garnet'"),
        ('"garnet"', '"river_swim"\nmdps = 3', "must take a seed"),
        ('name = "ucbvi"', 'nmae = "ucbvi"', "needs a key 'name'.*nmae"),
        ("runs = 4", "", "lacks runs"),
        ("runs = 4", 'runs = 4\nprecision = "float46"', "Did you mean 'float64'"),
        ("runs = 4", "runs = 0", "runs must be a whole number"),
        ("runs = 4", "runs = ", "study.toml: .*line 2"),
        ("[[agents]]", "[agents]", r"write \[\[agents\]\]"),
        ("[3, 4]", "[]", "states is an empty list"),
        ("[0.1, 1]", '"big"', "scale must be a finite number"),
        ("scale = [0.1, 1]", 'bonus = "nowhere.bonus"', "cannot import nowhere.bonus"),
        ("[3, 4]", f"{list(range(300))}\nactions = {list(range(300))}", "180,000 cells"),
    ],
    ids=lambda text: text[:20],
)
def test_mistakes_are_refused_before_anything_is_written(tmp_path, old, new, message):
    (tmp_path / "study.toml").write_text(FILE.replace(old, new))
    with pytest.raises(ValueError, match=message):
        uj.studies.sweep(tmp_path / "study.toml", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_different_cells_cannot_share_a_name_but_grids_may_overlap():
    with pytest.raises(ValueError, match="different labels"):
        cells(agents=[{"name": "ucbvi", "label": "mine"}, {"name": "uniform", "label": "mine"}])
    cross = [{"name": "garnet", "states": [3, 4], "horizon": 2}, {"name": "garnet", "states": 3, "horizon": [2, 5]}]
    assert [cell.sizes for cell in cells(envs=cross)] == [(3, 4, 2), (4, 4, 2), (3, 4, 5)]


def test_options_that_set_the_size_do_not_split_a_series():
    found = cells(envs=[{"name": "deep_sea", "size": [3, 4], "stochastic": [False, True]}])
    assert {cell.env for cell in found} == {"deep_sea stochastic=False", "deep_sea stochastic=True"}
    assert {cell.variant for cell in found} == {"size=3", "size=4"}


def test_the_key_follows_what_decides_results_and_nothing_else():
    changes = [{}, {"seed": 1}, {"episodes": 101}, {"record": 20}, {"agents": ["ucbvi:ties=first"]}]
    changes += [{"envs": ["river_swim:horizon=19"]}, {"agents": ["ucbvi:delta=0.1"]}, {"precision": "float64"}]
    assert len({cells(**change)[0].key for change in changes}) == len(changes)
    assert cells(precision="float32")[0].key == cells()[0].key
    assert cells(runs=9, title="new", agents=[{"name": "ucbvi", "label": "new"}])[0].key == cells()[0].key


def test_mdp_files_are_found_beside_the_study_and_known_by_content(tmp_path):
    study = Study([{"name": "model.csv", "horizon": 3}], ["uniform"], 10, 1, home=tmp_path)
    table = "state,action,next_state,probability,reward\n0,0,0,1,0\n0,1,0,1,{}\n"
    (tmp_path / "model.csv").write_text(table.format(0.5))
    (before,) = plan(study)
    (tmp_path / "model.csv").write_text(table.format(0.6))
    assert keys(study) != [before.cell.key]
    with pytest.raises(ValueError, match="has changed"):
        before.problem.mdps()


def test_different_seeds_give_different_mdps():
    def hashes(seed, count):
        (work,) = plan(Study([{"name": "garnet", "mdps": count, "seed": seed}], ["uniform"], 10, 1))
        return work.problem.hashes

    assert hashes(0, 16) == [uj.envs.garnet(seed=seed).fingerprint for seed in range(16)]
    assert len({*hashes(0, 32), *hashes(1, 16), *hashes(2, 4)}) == 52


def test_scales_of_a_users_function_share_a_program():
    agents = [{"name": "ucbvi", "bonus": lambda stats: 1 / stats.visits, "scale": [1, 2]}]
    first, second = (jax.tree.structure(work.agent) for work in plan(Study(["river_swim"], agents, 10, 1)))
    assert first == second


@pytest.mark.parametrize("count", [1, 2, 3, 20])
def test_shards_divide_the_cells_evenly(count):
    works = plan(Study([{"name": "river_swim", "states": [3, 4, 5, 6]}], ["ucbvi", "uniform"], 10, 1))
    shards = [[work.cell.key for work in shard_of(works, f"{i + 1}/{count}")] for i in range(count)]
    assert sorted(key for shard in shards for key in shard) == sorted(work.cell.key for work in works)
    assert max(map(len, shards)) - min(map(len, shards)) <= 1


@pytest.mark.parametrize("shard", ["0/3", "4/3", "1", "a/b", "1/0"])
def test_bad_shards_are_refused(shard):
    with pytest.raises(ValueError, match="i from 1 to n"):
        shard_of([], shard)


def test_a_gpu_gets_all_cells_of_a_shape_at_once():
    works = plan(Study([{"name": "garnet", "mdps": 4}], [{"name": "ucbvi", "scale": [1, 2, 3]}], 10, 2))
    assert [len(bundle.works) for bundle in bundles(works, "gpu")] == [3]
    assert [len(bundle.works) for bundle in bundles(works, "cpu")] == [1, 1, 1]
