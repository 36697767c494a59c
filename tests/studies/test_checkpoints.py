"""Interrupted sweeps go on where they stopped, however their runs are cut into blocks the second time."""

import dataclasses
import errno
import os
import shutil

import jax.numpy as jnp
import numpy as np
import pytest
from sweeps import GARNET, SCALES, STUDY, curves, cut_short, expected, flip_a_bit, sweep

import ucbvi_jax as uj
from ucbvi_jax.engine.kernel import tracing
from ucbvi_jax.engine.kernel.config import Shape
from ucbvi_jax.engine.runtime import blocks, hardware
from ucbvi_jax.engine.runtime.advancing import BlockRun, _added_in_order
from ucbvi_jax.engine.runtime.leaping import LeapRun
from ucbvi_jax.engine.sizing import block_size
from ucbvi_jax.engine.sizing.storage import choose_storage
from ucbvi_jax.studies import checkpoints, store
from ucbvi_jax.studies.checkpoints import CheckpointFolder
from ucbvi_jax.studies.dispatch import Runner

LONG = dataclasses.replace(STUDY, episodes=10_000)  # three calls to the device
ONE = dataclasses.replace(LONG, agents=["ucbvi:scale=0.1"])


@pytest.fixture
def interrupt(monkeypatch):
    """Leaves what a crash just after the first checkpoint would, and returns the episodes saved, summed over runs."""
    save = CheckpointFolder.save

    def crash(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    def interrupt(study, folder):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(CheckpointFolder, "save", crash)
            patch.setattr(hardware, "cores", lambda: 1)
            sweep(study, folder, checkpoint_seconds=0)
        saved = sum(np.load(path)["done"].sum() for path in folder.glob("checkpoints/*/*.npz"))
        assert saved > 0
        return saved

    return interrupt


@pytest.fixture
def resume(monkeypatch):
    """Finishes a sweep, and returns the episodes that it played, summed over runs."""
    absorb = BlockRun._absorb

    def resume(study, folder, dropped=0):
        """`dropped` counts the unfinished cells that the study no longer has. Only they keep checkpoints."""
        played = []

        def counted(run, record, count, listener):
            played.append(count * run.block.used)
            return absorb(run, record, count, listener)

        with monkeypatch.context() as patch:
            patch.setattr(BlockRun, "_absorb", counted)
            assert sweep(study, folder, checkpoint_seconds=0).complete
        assert (folder / "checkpoints").exists() == bool(dropped) and len(list(folder.glob("checkpoints/*"))) == dropped
        return sum(played)

    return resume


@pytest.mark.parametrize("scales", [SCALES, [1, *SCALES], [0.1, 2], SCALES[::-1]], ids=str)
def test_other_neighbours_keep_a_cells_progress(tmp_path, interrupt, resume, scales):
    saved_per_cell = interrupt(LONG, tmp_path) // len(SCALES)
    study = dataclasses.replace(LONG, agents=[{"name": "ucbvi", "scale": scales}])
    kept = len(set(scales) & set(SCALES))
    played = resume(study, tmp_path, dropped=len(SCALES) - kept)
    assert played == len(scales) * LONG.runs * LONG.episodes - kept * saved_per_cell
    assert curves(tmp_path) == expected(LONG, scales=scales)


def test_a_leaping_sweep_goes_on_with_other_neighbours(tmp_path, interrupt, monkeypatch):
    study = dataclasses.replace(STUDY, episodes=1e12, leap=0.005, runs=5)
    interrupt(study, tmp_path)
    study, firsts, interpolate = (
        dataclasses.replace(study, agents=[{"name": "ucbvi", "scale": [0.1, 2]}]),
        [],
        LeapRun._interpolate,
    )
    monkeypatch.setattr(
        LeapRun,
        "_interpolate",
        lambda run, trail: firsts.append((run, np.asarray(trail.episodes)[0, 0])) or interpolate(run, trail),
    )
    assert sweep(study, tmp_path).complete
    assert {episode > 0 for episode in dict(firsts[::-1]).values()} == {False, True}
    assert curves(tmp_path) == expected(study, scales=[0.1, 2])
    assert "leapt at a tolerance of 0.005" in uj.studies.report(tmp_path, 0).read_text()
    assert (
        uj.studies.table(tmp_path).key[0] != sweep(dataclasses.replace(study, leap=0.1), tmp_path).outcomes[0].cell.key
    )


def test_cells_of_several_mdps_go_on_with_more_runs(tmp_path, interrupt, resume):
    study = dataclasses.replace(LONG, envs=[GARNET | {"mdps": 3}], agents=["ucbvi:scale=0.1"], runs=2)
    saved, study = interrupt(study, tmp_path), dataclasses.replace(study, runs=3)
    assert resume(study, tmp_path) == 9 * LONG.episodes - saved
    assert curves(tmp_path) == expected(study, seeds=[0, 1, 2], scales=[0.1])


@pytest.mark.parametrize(("before", "after"), [(2, 10), (10, 2)])
def test_runs_go_on_when_their_mdps_begin_or_cease_to_share_blocks(tmp_path, interrupt, resume, before, after):
    study = dataclasses.replace(ONE, envs=[GARNET | {"mdps": 3}], runs=before)
    saved, study = interrupt(study, tmp_path), dataclasses.replace(study, runs=after)
    if after < before:
        assert sweep(study, tmp_path).complete
        study = dataclasses.replace(study, runs=before)
        assert resume(study, tmp_path) == (before - after) * (3 * LONG.episodes - saved // before)
    else:
        assert resume(study, tmp_path) == 3 * after * LONG.episodes - saved
    np.testing.assert_allclose(curves(tmp_path), expected(study, seeds=[0, 1, 2], scales=[0.1]), rtol=1e-5)


@pytest.mark.parametrize("change", [{"episodes": 100}, {"seed": 6}, {"agents": ["ucbvi:scale=0.3"]}], ids=str)
def test_a_cell_keeps_its_checkpoints_while_the_study_leaves_it_out(tmp_path, interrupt, resume, change):
    saved = interrupt(ONE, tmp_path)
    for _ in range(2):  # the second sweep has nothing to run
        assert sweep(dataclasses.replace(ONE, **change), tmp_path).complete
    assert resume(ONE, tmp_path) == ONE.runs * ONE.episodes - saved


@pytest.mark.parametrize("scale", [0.1, "tune"])
@pytest.mark.parametrize("fewer", [32, 63])
def test_asking_for_fewer_runs_keeps_the_others(tmp_path, monkeypatch, resume, scale, fewer):
    study = dataclasses.replace(STUDY, agents=[{"name": "ucbvi", "scale": scale}], runs=64, tuning_runs=16)
    with monkeypatch.context() as patch:
        patch.setattr(Runner, "_save", lambda *given: None)
        assert not sweep(study, tmp_path, checkpoint_seconds=0).complete
    assert sweep(dataclasses.replace(study, runs=fewer), tmp_path).complete
    assert resume(study, tmp_path) == 0
    assert curves(tmp_path) == expected(study, scales=uj.studies.table(tmp_path).scale)


def test_runs_that_could_not_be_stored_keep_their_checkpoints(tmp_path, monkeypatch, resume):
    study, run = dataclasses.replace(ONE, episodes=300, runs=25), Runner.run
    sweep(dataclasses.replace(study, runs=10), tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(Runner, "run", lambda *given: shutil.rmtree(tmp_path / "results") or run(*given))
        assert "earlier runs were lost" in sweep(study, tmp_path, checkpoint_seconds=0).outcomes[0].detail
    assert resume(study, tmp_path) == 10 * study.episodes


def test_a_read_error_fails_the_cell_and_spares_its_checkpoint(tmp_path, monkeypatch, interrupt, resume):
    def stale(*arguments, **options):
        raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))

    saved = interrupt(ONE, tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(np, "load", stale)
        patch.setattr(store, "RETRY_SECONDS", ())
        assert "Stale" in sweep(ONE, tmp_path).outcomes[0].detail
    assert resume(ONE, tmp_path) == ONE.runs * ONE.episodes - saved


def test_checkpoints_that_outlived_their_cell_are_removed(tmp_path, monkeypatch, resume):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "remove_if_stored", lambda *given: None)
        sweep(STUDY, tmp_path, checkpoint_seconds=0)
    assert any(tmp_path.glob("checkpoints/*/*.npz")) and resume(STUDY, tmp_path) == 0


class Counting(uj.QLearning):
    """Its memory has a number that all runs share."""

    def init(self, task):
        return super().init(task), jnp.int32(0)

    def plan(self, memory, task):
        return task.greedy(super().plan(memory[0], task).q * (memory[1] % 3))

    def learn(self, memory, task, plan, episode):
        return super().learn(memory[0], task, super().plan(memory[0], task), episode), memory[1] + 1


@pytest.mark.parametrize("agent", [uj.UCBMQ(), uj.PolicyGradient(), Counting()], ids=lambda agent: type(agent).__name__)
def test_another_width_gives_the_same_bits(tmp_path, monkeypatch, interrupt, resume, agent):
    study = dataclasses.replace(LONG, agents=[agent], runs=20)
    whole, saved = expected(study, agents=[agent]), interrupt(study, tmp_path)
    choose = blocks.choose_blocks
    monkeypatch.setattr(block_size, "fastest", lambda *given, **named: 16)
    monkeypatch.setattr(blocks, "choose_blocks", lambda *given: dataclasses.replace(choose(*given), batches=77))
    assert resume(study, tmp_path) == 20 * LONG.episodes - saved
    assert curves(tmp_path) == whole


def test_a_sweep_goes_on_with_more_cores(tmp_path, monkeypatch, interrupt, resume):
    """Rows of 13 successors are summed in groups, and evaluated by matrix products."""
    envs = [GARNET | {"states": 13, "branching": 13, "horizon": 2}]
    study = dataclasses.replace(LONG, envs=envs, agents=["ucbvi:scale=0.1"])
    saved = interrupt(study, tmp_path / "cut")
    whole = resume(study, tmp_path / "whole")
    monkeypatch.setattr(hardware, "cores", lambda: 64)
    assert resume(study, tmp_path / "cut") == whole - saved
    assert curves(tmp_path / "cut") == curves(tmp_path / "whole")


def test_another_origins_checkpoints_are_not_used(tmp_path, monkeypatch, interrupt, resume):
    interrupt(LONG, tmp_path)
    monkeypatch.setattr(uj, "__version__", "9")
    assert resume(LONG, tmp_path) == 3 * LONG.runs * LONG.episodes


@pytest.mark.parametrize("damage", [flip_a_bit, cut_short])
def test_a_damaged_checkpoint_is_named_and_costs_only_its_own_runs(tmp_path, interrupt, resume, caplog, damage):
    saved = interrupt(LONG, tmp_path)
    damage(path := min(tmp_path.glob("checkpoints/*/*.npz")))
    assert resume(LONG, tmp_path) == 3 * LONG.runs * LONG.episodes - saved * 2 // 3
    assert str(path) in caplog.text and curves(tmp_path) == expected(LONG)


def test_run_axes_are_found_wherever_they_are():
    class Flat(uj.Uniform):
        def init(self, task):
            return jnp.zeros(2 * task.runs)

    def axes(agent, platform):
        return tracing.run_axes(choose_storage(Shape.of(mdp), agent, 10, platform, "dense"), agent)

    mdp = uj.envs.garnet(9, 2, 3)
    assert axes(uj.UCBVI(), "cpu") == [4, 3, 0] and axes(uj.UCBVI(), "gpu") == [3, 3, 0]
    assert axes(Counting(), "cpu")[-2] is None and axes(Flat(), "cpu") is None


@pytest.mark.parametrize("lanes", [1, 2, 32])
def test_sums_do_not_depend_on_where_they_were_cut(lanes):
    terms = np.exp(np.random.default_rng(0).normal(0, 20, (1000, lanes))).astype(np.float32)
    plain = np.zeros(lanes)
    for row in terms:
        plain = plain + row
    assert (_added_in_order(_added_in_order(np.zeros(lanes), terms[:333]), terms[333:]) == plain).all()
