"""Measures in a study: tables are read only on request, and their order decides nothing."""

import dataclasses
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from sweeps import STUDY, sweep

import ucbvi_jax as uj
from ucbvi_jax.cli import studies as commands
from ucbvi_jax.engine.runtime.advancing import BlockRun
from ucbvi_jax.studies.dispatch import Runner
from ucbvi_jax.studies.store import Store

NAMES = ["visits", "switches", "q", "return"]
MEASURED = dataclasses.replace(STUDY, agents=["ucbvi:scale=0.1"], measures=NAMES)
READERS = {
    "ucbvi report": lambda folder: commands.report(folder, figures=0),
    "report": lambda folder: uj.studies.report(folder, most_figures=0),
    "table": uj.studies.table,
    "slopes": uj.studies.slopes,
    "status": uj.studies.status,
    "a finished sweep": lambda folder: sweep(MEASURED, folder),
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("measured")
    assert sweep(MEASURED, folder).complete
    return folder


@pytest.mark.parametrize("reader", READERS)
def test_tables_are_not_loaded_where_none_is_shown(finished, monkeypatch, reader):
    loaded, read = set(), pq.ParquetFile.read

    def watched(*arguments, **options):
        table = read(*arguments, **options)
        loaded.update(table.column_names)
        return table

    monkeypatch.setattr(pq.ParquetFile, "read", watched)
    READERS[reader](finished)
    assert loaded & set(NAMES) == {"switches", "return"}


def test_load_gives_tables_unless_it_is_told_not_to(finished):
    whole, light = (uj.studies.load(finished, **options).outcomes[0].result for options in ({}, {"tables": False}))
    assert list(whole.measures) == NAMES and list(light.measures) == ["switches", "return"]
    assert (whole.measures["return"] == light.measures["return"]).all()


def test_damage_to_a_table_is_seen_without_loading_it(finished, tmp_path):
    folder = shutil.copytree(finished, tmp_path / "out")
    (path,) = Store(folder).result_paths()
    group, content = pq.read_metadata(path).row_group(0), bytearray(path.read_bytes())
    (q,) = [column for column in map(group.column, range(group.num_columns)) if column.path_in_schema.startswith("q.")]
    content[q.data_page_offset - 1] ^= 1  # the end of the dictionary page that holds its values
    path.write_bytes(content)
    assert uj.studies.table(folder).state.tolist() == ["damaged"]


def assert_as_simulated(folder, study):
    mdp, agent = uj.envs.garnet(3, 2, 3), uj.UCBVI(scale=0.1)
    direct = uj.simulate(mdp, agent, study.episodes, study.runs, study.seed, measures=sorted(NAMES), device="cpu")
    stored = uj.studies.load(folder).outcomes[0].result.measures
    assert list(stored) == study.measures and all(np.array_equal(stored[name], direct.measures[name]) for name in NAMES)


def test_another_order_keeps_the_cells_and_runs_can_be_added(finished, tmp_path, jobs):
    folder, study = shutil.copytree(finished, tmp_path / "out"), dataclasses.replace(MEASURED, measures=NAMES[::-1])
    assert sweep(study, folder).complete and not jobs
    more = dataclasses.replace(study, runs=12)
    assert sweep(more, folder).complete and jobs == [(1, range(10, 12))]
    assert_as_simulated(folder, more)


def test_another_order_goes_on_from_the_checkpoints_without_swapping_measures(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Runner, "_save", lambda *given: None)
        sweep(MEASURED, tmp_path, checkpoint_seconds=0)
    study = dataclasses.replace(MEASURED, measures=reversed(NAMES))
    with monkeypatch.context() as patch:
        patch.delattr(BlockRun, "_play")
        assert sweep(study, tmp_path).complete
    assert_as_simulated(tmp_path, study)
