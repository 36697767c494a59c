"""Sweeps against plain `simulate`, and what they do about crashes, damage and failures."""

import dataclasses
import errno
import json
import os
import shutil
import subprocess
import sys

import jax.numpy as jnp
import pandas as pd
import pyarrow.parquet as pq
import pytest
from sweeps import GARNET, SCALES, STUDY, curves, cut_short, expected, flip_a_bit, sweep

import ucbvi_jax as uj
from ucbvi_jax.engine.runtime import programs
from ucbvi_jax.engine.sizing.tuned import FEW_RUNS
from ucbvi_jax.studies import status, store
from ucbvi_jax.studies.store import Store


def paths(folder):
    return [Store(folder).result_path(outcome.cell) for outcome in status(folder).outcomes]


def test_cells_share_a_job_and_equal_simulate(tmp_path, jobs):
    before = programs.compiled.programs
    assert sweep(STUDY, tmp_path).complete
    assert jobs == [(3, range(10))] and programs.compiled.programs <= before + 1
    assert curves(tmp_path) == expected(STUDY)


@pytest.mark.parametrize("runs", [2, FEW_RUNS, FEW_RUNS + 1])
def test_random_mdps_equal_simulate_whatever_else_is_in_the_study(tmp_path, runs):
    study = dataclasses.replace(STUDY, envs=[GARNET | {"mdps": 3, "seed": 4}], runs=runs)
    sweep(study, tmp_path)
    assert curves(tmp_path) == expected(study, seeds=[400_000, 400_001, 400_002])


def test_shards_add_up_to_the_study(tmp_path):
    for done, shard in enumerate(["3/3", "1/3", "2/3"], 1):
        assert sweep(STUDY, tmp_path, shard=shard).complete
        assert status(tmp_path).counts == {"done": done, "failed": 0, "damaged": 0, "missing": 3 - done}
    assert curves(tmp_path) == expected(STUDY)


def test_more_runs_and_cells_reuse_finished_work(tmp_path, jobs):
    sweep(STUDY, tmp_path)
    sweep(STUDY, tmp_path)
    larger = dataclasses.replace(STUDY, runs=25, agents=[{"name": "ucbvi", "scale": [*SCALES, 1]}])
    sweep(larger, tmp_path)
    found = curves(tmp_path)
    sweep(STUDY, tmp_path)
    assert sorted(jobs, key=repr) == [(1, range(25)), (3, range(10)), (3, range(10, 25))]
    assert found == expected(larger, scales=[*SCALES, 1])
    assert curves(tmp_path) == expected(STUDY)
    assert uj.load(paths(tmp_path)[0]).regret.shape[0] == 25


def test_changed_settings_leave_old_results_alone(tmp_path):
    sweep(STUDY, tmp_path)
    old = {path: path.read_bytes() for path in paths(tmp_path)}
    other = dataclasses.replace(STUDY, seed=6)
    assert sweep(other, tmp_path).earlier == 3
    assert curves(tmp_path) == expected(other)
    assert all(path.read_bytes() == content for path, content in old.items())
    assert len(list(tmp_path.glob("history/*.json"))) == 2


def test_pandas_reads_the_folder(tmp_path):
    sweep(STUDY, tmp_path)
    cells = pd.DataFrame(json.loads((tmp_path / "study.json").read_text())["cells"])
    frame = pd.read_parquet(tmp_path / "results").merge(cells, on="key")
    finals = frame[(frame.episode == 300) & (frame.agent == "ucbvi scale=0.1")].regret
    assert finals.tolist() == [run[-1] for run in expected(STUDY)[1]]


@pytest.mark.parametrize("damage", [flip_a_bit, cut_short, "copy"])
def test_a_damaged_result_is_named_kept_and_redone_alone(tmp_path, jobs, caplog, damage):
    sweep(STUDY, tmp_path)
    other, path, _ = paths(tmp_path)
    shutil.copy(other, path) if damage == "copy" else damage(path)
    content, outcome = path.read_bytes(), status(tmp_path).outcomes[1]
    assert outcome.state == "damaged" and str(path) in outcome.detail
    assert sweep(STUDY, tmp_path).complete and str(path) in caplog.text
    assert jobs[1:] == [(1, range(10))]
    assert [kept.read_bytes() for kept in tmp_path.glob("damaged/*")] == [content]
    assert curves(tmp_path) == expected(STUDY)


@pytest.mark.parametrize("where", [(pq.ParquetFile, "read"), (store.results, "load")], ids=["reading", "opening"])
def test_a_read_error_is_not_taken_for_damage(tmp_path, monkeypatch, jobs, where):
    sweep(STUDY, tmp_path)
    read, failures = getattr(*where), 2

    def stale(*arguments, **options):
        nonlocal failures
        failures -= 1
        if failures >= 0:
            raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))
        return read(*arguments, **options)

    monkeypatch.setattr(*where, stale)
    monkeypatch.setattr(store, "RETRY_SECONDS", (0, 0, 0))
    assert sweep(STUDY, tmp_path).complete and failures < 0
    failures = 100
    with pytest.raises(OSError, match="Stale"):
        sweep(STUDY, tmp_path)
    assert len(jobs) == 1 and len(Store(tmp_path).result_paths()) == 3 and not (tmp_path / "damaged").exists()


def test_a_damaged_index_is_named_and_rewritten(tmp_path, jobs):
    sweep(STUDY, tmp_path)
    cut_short(tmp_path / "study.json")
    with pytest.raises(ValueError, match=r"study\.json is damaged"):
        status(tmp_path)
    sweep(STUDY, tmp_path)
    assert status(tmp_path).complete and len(jobs) == 1 and any(tmp_path.glob("damaged/*study.json"))


def test_a_folder_of_a_newer_format_is_left_alone(tmp_path):
    (tmp_path / "study.json").write_text('{"format": 99}')
    with pytest.raises(ValueError, match="needs a newer"):
        sweep(STUDY, tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"format": 99}']


def test_a_full_disk_names_the_file_and_keeps_finished_runs(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    sweep(STUDY, tmp_path)
    larger = dataclasses.replace(STUDY, runs=25)
    sweep(larger, tmp_path, shard="1/3")
    before = {path: path.read_bytes() for path in paths(tmp_path)}
    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space.*regret\.parquet"):
        patch.setattr(os, "fsync", full)
        sweep(larger, tmp_path, checkpoint_seconds=0)
    assert {path: path.read_bytes() for path in paths(tmp_path)} == before
    sweep(larger, tmp_path)
    assert curves(tmp_path) == expected(larger)


class Root(uj.bonuses.Bonus):
    offset: float = 0.0

    def __call__(self, stats):
        return jnp.sqrt(self.offset + 1 / stats.visits)


def test_a_failed_cell_does_not_take_its_batch_with_it(tmp_path):
    study = dataclasses.replace(STUDY, agents=[{"name": "ucbvi", "bonus": Root, "offset": [0, -2, 1]}])
    first, bad, last = sweep(study, tmp_path).outcomes
    assert (first.state, bad.state, last.state) == ("done", "failed", "done")
    assert "NaN" in bad.detail and "Traceback" in Store(tmp_path).failure_path(bad.cell).read_text()


def test_the_command_line_with_a_users_module(tmp_path, ucbvi):
    home = tmp_path / "elsewhere"
    home.mkdir()
    (home / "ideas.py").write_text("def broken(stats):\n    return stats.no_such_field\n")
    (home / "s.toml").write_text(
        'episodes = 50\nruns = 2\nenvs = ["chain:horizon=2"]\nagents = ["ucbvi:bonus=ideas.broken", "uniform"]'
    )
    dry = ucbvi("sweep", home / "s.toml", "--dry-run")
    assert "cannot run: AttributeError" in dry.stdout and "no_such_field" in dry.stdout
    assert dry.returncode == 1 and dry.stdout.count("MB") == 2 and not (tmp_path / "out").exists()
    assert ucbvi("sweep", home / "s.toml", "--dry-run", "--shard", "2/2").returncode == 0  # the sound agent alone
    done = ucbvi("sweep", home / "s.toml")
    assert done.returncode == 1 and "1 of 2 cells done, 1 failed" in done.stdout and "no_such_field" in done.stdout
    found = json.loads(ucbvi("status", "out/s", "--json").stdout)
    assert [cell["state"] for cell in found["cells"]] == ["failed", "done"]
    absent = ucbvi("status", "out")
    assert absent.returncode == 2 and "holds no study" in absent.stderr


def test_every_command_says_how_an_mdp_was_read_and_prints_no_control_character(tmp_path, ucbvi):
    table = "state,action,next_state,probability,reward,colour\n0,0,0,1,0,red\n0,1,1,1,1,red\n"
    (tmp_path / "m.csv").write_text(table)
    agents = r'[{name = "uniform", label = "red\u001b[31m\r\u0000\u009b\u202e"}]'
    (tmp_path / "s.toml").write_text(f'episodes = 5\nruns = 2\nenvs = ["m.csv:horizon=2"]\nagents = {agents}')
    commands = [("sweep", "s.toml", "--dry-run"), ("sweep", "s.toml"), ("status", "out/s"), ("report", "out/s")]
    printed = [done.stdout + done.stderr for done in (ucbvi(*command) for command in commands)]
    page, *tables = (
        (tmp_path / "out/s/report" / name).read_text() for name in ("report.html", "table.csv", "table.tex")
    )
    for text in [*printed, page]:
        assert "colour" in text and "taken as terminal: 1 (1)" in text
    for text in [*printed, page, *tables]:
        assert text.replace("\n", "").isprintable()
    assert r"red\x1b[31m\r\x00\x9b\u202e" in tables[0]


def test_four_devices_give_the_same_results(tmp_path, ucbvi):
    envs = "[{name = 'garnet', states = 3, actions = 2, horizon = 3}]"
    (tmp_path / "s.toml").write_text(
        f"episodes = 300\nruns = 20\nseed = 5\nenvs = {envs}\nagents = [{{name = 'ucbvi', scale = {SCALES}}}]"
    )
    done = ucbvi("sweep", "s.toml", "--device", "cpu", env=os.environ | {"JAX_NUM_CPU_DEVICES": "4"})
    assert done.returncode == 0, done.stderr
    assert curves(tmp_path / "out" / "s") == expected(dataclasses.replace(STUDY, runs=20))


def test_sigkill_and_two_processes_on_one_folder(tmp_path):
    envs, agents = "['garnet:states=3,actions=2,horizon=3']", "['ucbvi:scale=0.1']"
    (tmp_path / "s.toml").write_text(f"episodes = 100_000\nruns = 10\nseed = 5\nenvs = {envs}\nagents = {agents}")
    command = [sys.executable, "-m", "ucbvi_jax", "sweep", "s.toml", "--device", "cpu", "--checkpoint-seconds", "0"]
    with subprocess.Popen(command, cwd=tmp_path) as victim:
        while not any(tmp_path.glob("out/s/checkpoints/*/*.npz")):
            with pytest.raises(subprocess.TimeoutExpired):
                victim.wait(0.005)
        victim.kill()
    twins = [subprocess.Popen(command, cwd=tmp_path) for _ in range(2)]
    assert [twin.wait() for twin in twins] == [0, 0]
    assert curves(tmp_path / "out" / "s") == expected(dataclasses.replace(STUDY, episodes=100_000), scales=[0.1])
