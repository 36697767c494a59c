"""Files written by released versions, which every later version must open. Add new folders; never rewrite old ones."""

import dataclasses
import shutil
from pathlib import Path

import pytest

import ucbvi_jax as uj
from ucbvi_jax.engine import Job

STORED = Path(__file__).parent / "stored" / "format-1"
RELEASE = Path(__file__).parent / "stored" / "release-0.1.0"
MEANS = [5.445331063213719, 24.970422685146332, 8.829267732343093]


def test_the_stored_result_opens():
    result = uj.load(STORED / "result.parquet")
    assert result.episodes.tolist() == [1, 10, 60]
    assert result.regret[:, -1].tolist() == [19.304973393678665, 14.11646031937562, 21.518676981329918]
    assert (result.settings["seed"], result.settings["agent"]["bonus"]["scale"]) == (7, 0.05)
    assert "3 runs of 60 episodes" in repr(result) and len(result.to_frame()) == 9


def test_the_stored_mdp_opens():
    mdp = uj.MDP.from_file(STORED / "mdp.npz")
    assert mdp.fingerprint == "46c4cd360d2567aba41c5a95ea54a4f9c57301b7d960ddc04174f320b4611cf9"
    assert (mdp.name, mdp.state_names, mdp.action_names, mdp.terminal) == (
        "stored",
        ("b", "a", "end"),
        ("x", "y"),
        (2,),
    )
    assert uj.solve(mdp).value == 0.25 * 2 + 0.75 * 3


@pytest.mark.parametrize(
    ("spec", "fingerprint"),
    [
        ("river_swim", "a89a68812baeedcb"),
        ("gym:Taxi-v4", "88a2f7dc40e15dfa"),
        ("gym:CliffWalking-v1:horizon=9,start=47", "0e1e6e5831239098"),
    ],
)
def test_mdps_keep_the_fingerprints_that_studies_are_keyed_by(spec, fingerprint):
    assert uj.envs.make_env(spec).fingerprint.startswith(fingerprint)


def test_the_stored_study_opens_and_gives_a_report(tmp_path):
    folder = shutil.copytree(STORED / "study", tmp_path / "study")
    found = uj.studies.load(folder)
    assert [outcome.state for outcome in found.outcomes] == ["done", "done", "done", "missing"]
    assert found.outcomes[0].result.regret.shape == (2, 3, 14)
    assert uj.studies.table(folder).regret[:3].tolist() == pytest.approx(MEANS, rel=1e-12)
    assert "A stored study (partial)" in uj.studies.report(folder, most_figures=0).read_text(encoding="utf-8")


def test_the_stored_study_file_still_means_the_same_cells():
    cells = [str(cell) for cell, _ in uj.studies.preview(STORED / "study.toml")]
    assert cells == [str(outcome.cell) for outcome in uj.studies.status(STORED / "study").outcomes]


@pytest.fixture
def release(tmp_path, monkeypatch):
    """A copy of the release's study, its folder, and (S, the bonus or agent) of each cell that is then simulated."""
    home, ran, run = shutil.copytree(RELEASE, tmp_path / "home"), set(), Job.run

    def watched(job, *rest):
        ran.update((cell.mdp.states, type(getattr(cell.agent, "bonus", cell.agent)).__name__) for cell in job.cells)
        return run(job, *rest)

    monkeypatch.setattr(Job, "run", watched)
    return uj.studies.Study.from_file(home / "study.toml"), home / "study", ran


def test_the_releases_folder_reports_whole(release):
    _, folder, _ = release
    assert uj.studies.table(folder).state.tolist() == ["done"] * 8
    assert "8 of 8 cells done" in uj.studies.report(folder, most_figures=1).read_text(encoding="utf-8")


def test_the_releases_cells_are_kept_unless_they_need_float64(release):
    study, folder, ran = release
    before, files = uj.studies.status(folder), {path: path.read_bytes() for path in folder.glob("results/*/*")}
    after = uj.studies.sweep(study, folder, device="cpu")
    # The first four cells are on Garnets with three states. The rest have one state, and a penalty of -1e6.
    assert {states for states, _ in ran} == {1} and after.complete and after.earlier == 4
    assert [one.cell.key for one in after.outcomes[:4]] == [one.cell.key for one in before.outcomes[:4]]
    assert {one.result.settings["precision"] for one in uj.studies.load(folder).outcomes[4:]} == {"float64"}
    assert [one.cell.agent for one in after.outcomes if one.cell.unchecked] == ["mine"]
    assert all(path.read_bytes() == content for path, content in files.items())

    ran.clear()
    assert uj.studies.sweep(dataclasses.replace(study, agents=[*study.agents, "uniform"]), folder).complete
    assert ran == {(3, "Uniform"), (1, "Uniform")}
    added = [mdp["hash"] for mdp in uj.studies.load(folder).outcomes[4].result.settings["mdps"]]
    assert added == [uj.envs.garnet(3, 2, 3, seed=seed).fingerprint for seed in (1, 2)]


def test_an_edit_made_after_the_upgrade_runs_again(release):
    study, folder, ran = release
    study = dataclasses.replace(study, envs=study.envs[:1])
    assert uj.studies.sweep(study, folder).complete and not ran
    source = study.home / "stored_ideas.py"
    source.write_text(source.read_text().replace("0.5 *", "0.25 *"))
    status = uj.studies.sweep(study, folder)
    assert ran == {(3, "FromFunction")} and not any(one.cell.unchecked for one in status.outcomes)


def test_leapt_cells_of_0_2_0_run_again_only_if_they_may_be_wrong(tmp_path):
    home = shutil.copytree(RELEASE.with_name("release-0.2.0"), tmp_path / "home")
    study, folder = uj.studies.Study.from_file(home / "study.toml"), home / "study"
    before, files = uj.studies.load(folder), {path: path.read_bytes() for path in folder.glob("results/*/*")}
    assert before.complete and all(list(one.result.measures) == study.measures for one in before.outcomes)
    after = uj.studies.sweep(dataclasses.replace(study, measures=study.measures[::-1]), folder)
    pairs = zip(before.outcomes, after.outcomes, strict=True)
    redone = [(old.cell.states, old.cell.horizon, old.cell.agent) for old, new in pairs if old.cell.key != new.cell.key]
    # The chain has no noise, and on RiverSwim the lecture's bonus dwarfs it.
    assert redone == [(3, 20, "ucbvi scale=0.01"), (3, 20, "mvp"), (3, 3, "mvp")]
    assert after.complete and all(path.read_bytes() == content for path, content in files.items())
    assert uj.studies.sweep(study, folder).outcomes == after.outcomes
