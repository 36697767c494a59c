"""Cells with scale = "tune", against `tune` and `simulate` as their oracles."""

import dataclasses
from pathlib import Path

import pytest
from sweeps import GARNET, curves, sweep

import ucbvi_jax as uj
from ucbvi_jax.analysis.comparing.search import Effort
from ucbvi_jax.engine import Job
from ucbvi_jax.engine.runtime.advancing import BlockRun
from ucbvi_jax.studies import planning
from ucbvi_jax.studies.bundles import shard_of

TUNED = {"name": "ucbvi", "scale": "tune"}
STUDY = uj.studies.Study([GARNET | {"mdps": 2}], [TUNED], episodes=100, runs=16, seed=5, tuning_runs=16)
MDPS = [uj.envs.garnet(3, 2, 3, seed=seed) for seed in range(2)]


@pytest.fixture
def seeds(monkeypatch):
    """The seed of each block of runs, whenever it plays episodes."""
    played, seed_of, absorb, inputs = [], {}, BlockRun._absorb, Job.inputs

    def prepared(job, block, world):
        seed_of[id(block)] = job.seed
        return inputs(job, block, world)

    def watched(run, *rest):
        played.append(seed_of[id(run.block)])
        return absorb(run, *rest)

    monkeypatch.setattr(Job, "inputs", prepared)
    monkeypatch.setattr(BlockRun, "_absorb", watched)
    return played


def test_a_tuned_cell_is_tune_and_then_simulate(tmp_path):
    study = dataclasses.replace(STUDY, envs=[GARNET], runs=32, tuning_runs=None)
    assert sweep(study, tmp_path).complete and not (tmp_path / "checkpoints").exists()
    tuning, row = uj.tune(MDPS[0], uj.UCBVI(), 100, seed=5, device="cpu"), uj.studies.table(tmp_path).iloc[0]
    assert row.tuned and row.scale == tuning.scale
    assert curves(tmp_path) == [uj.simulate(MDPS[0], tuning.agent, 100, 32, 5, device="cpu").regret.tolist()]
    assert f"tuned to {tuning.scale:g}" in uj.studies.report(tmp_path, most_figures=0).read_text(encoding="utf-8")


def test_more_runs_and_other_versions_keep_the_scale(tmp_path, seeds, monkeypatch):
    sweep(STUDY, tmp_path)
    seeds.clear()
    more = dataclasses.replace(STUDY, runs=32)
    assert sweep(more, tmp_path).complete and set(seeds) == {STUDY.seed}
    agent = uj.tune(MDPS, uj.UCBVI(), 100, 16, seed=5, device="cpu").agent
    assert curves(tmp_path) == [uj.simulate(MDPS, agent, 100, 32, 5, device="cpu").regret.tolist()]

    seeds.clear()
    monkeypatch.setattr(uj, "__version__", "99")
    monkeypatch.setattr(planning.identity, "numbers", lambda agent: ["as another version hashes them"])
    assert sweep(more, tmp_path).complete and not seeds
    assert sweep(dataclasses.replace(more, tuning_runs=32), tmp_path).earlier == 1 and seeds


def test_an_interrupted_search_goes_on_from_its_checkpoints(tmp_path, seeds, monkeypatch):
    run = Job.run

    def fails_after_tuning(job, *rest):
        if job.seed == STUDY.seed:
            raise RuntimeError("killed")
        return run(job, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(Job, "run", fails_after_tuning)
        assert not sweep(STUDY, tmp_path / "cut", checkpoint_seconds=0).complete
    seeds.clear()
    assert sweep(STUDY, tmp_path / "cut").complete and set(seeds) == {STUDY.seed}
    assert sweep(STUDY, tmp_path / "whole").complete and curves(tmp_path / "cut") == curves(tmp_path / "whole")


def test_the_key_follows_the_tuning_and_nothing_else(monkeypatch):
    def keys(**changes):
        study = dataclasses.replace(STUDY, **{"agents": [TUNED, "ucbvi"], **changes})
        return [work.cell.key for work in planning.plan(study)]

    tuned, plain = keys()
    assert tuned != plain and keys(runs=99, agents=[TUNED | {"label": "mine"}]) == [tuned]
    assert keys(agents=[{"name": uj.UCBVI(scale=0.5), "scale": "tune"}]) == [tuned]
    changed = [keys(tuning_runs=8)]
    monkeypatch.setattr(Effort, "of", lambda runs: Effort(runs=runs, tie=0.1))
    changed.append(keys())
    assert all(one[0] != tuned and one[1] == plain for one in changed)


def test_shards_share_the_tuned_cells():
    study = dataclasses.replace(STUDY, agents=[TUNED | {"scale": ["tune", 1], "ties": ["first", "uniform"]}])
    works = planning.plan(study)
    assert [sum(work.cell.tuned for work in shard_of(works, shard)) for shard in ("1/2", "2/2")] == [1, 1]


def test_the_benchmarks_agents_are_tuned_and_matched():
    tables = uj.studies.Study.from_file(Path(__file__).parents[2] / "examples" / "benchmark.toml").agents
    options = [{key: one[key] for key in one.keys() - {"name", "label", "scale"}} for one in tables]
    agents = [uj.agents.make_agent(one["name"], **own) for one, own in zip(tables, options, strict=True)]
    assert len(agents) >= 10 and {one["scale"] for one in tables} == {"tune"}
    assert not any(agent.pools_stages or agent.knows_rewards for agent in agents)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"agents": [TUNED | {"name": "uniform"}]}, "no scale"),
        ({"agents": [TUNED | {"scale": "tuned"}]}, 'a finite number or "tune"'),
        ({"tuning_runs": 0}, "tuning_runs"),
    ],
)
def test_mistakes_are_refused_before_anything_runs(changes, cause):
    with pytest.raises(ValueError, match=cause):
        planning.plan(dataclasses.replace(STUDY, **changes))
