"""A start under any name is applied or refused, never left out."""

import numpy as np
import pytest

import ucbvi_jax as uj
from ucbvi_jax import MDP

# Each state loops and pays its own number, so at H = 1 the value is the start's number.
P, R, LAST = np.eye(3)[:, None], np.arange(3), [0, 0, 1]


def value(path, **options):
    return uj.solve(MDP.from_file(path, 1, **options)).value


def npz(folder, **arrays):
    np.savez(folder / "model.npz", P=P, R=R, **arrays)
    return folder / "model.npz"


def csv(folder, name):
    rows = [f"{s},0,{s},1,{s},{LAST[s]}" for s in range(3)]
    (folder / "model.csv").write_text("\n".join([f"state,action,next_state,probability,reward,{name}", *rows]))
    return folder / "model.csv"


@pytest.mark.parametrize("name", ["initial_state_dist", "isd", "StartDistribution", "initial-probability"])
def test_a_start_distribution_is_applied_unless_overruled(name, tmp_path):
    for path in (npz(tmp_path, **{name: LAST}), csv(tmp_path, name)):
        assert (value(path), value(path, start=1), value(path, ignore=name)) == (2, 1, 0)


@pytest.mark.parametrize("name", ["start_state", "initState", "s_0"])
def test_a_start_state_is_applied_from_an_archive_and_refused_as_a_column(name, tmp_path):
    assert value(npz(tmp_path, **{name: 2})) == 2
    with pytest.raises(ValueError, match=f"'{name}' seems to give the start.*call it start_probability"):
        value(csv(tmp_path, name))


@pytest.mark.parametrize("name", ["is_start", "ISINITIAL", "start_states", "first_state", "x0", "p_init", "agentStart"])
def test_other_names_that_suggest_a_start_are_refused_with_ways_out(name, tmp_path):
    for path in (npz(tmp_path, **{name: LAST}), csv(tmp_path, name)):
        with pytest.raises(ValueError, match=f"'{name}' seems to give the start.* pass ignore='{name}'"):
            value(path)
        assert (value(path, start=1), value(path, ignore=name)) == (1, 0)
    assert value(tmp_path / "model.npz", start=name) == 2


@pytest.mark.parametrize("name", ["start_time", "Q_init", "initial_values", "restarts", "finite", "initials"])
def test_names_of_other_things_are_only_noted(name, tmp_path):
    assert MDP.from_file(npz(tmp_path, **{name: LAST}), 1).notes == (f"Arrays that were not read: {name}.",)


def test_two_starts_are_not_guessed_between(tmp_path):
    with pytest.raises(ValueError, match="start and isd could each be the start"):
        value(npz(tmp_path, start=0, isd=LAST))


def test_a_start_added_to_an_export_is_refused_until_it_is_chosen(tmp_path):
    MDP.from_arrays(P, R, 1, state_names=["a", "start", "c"]).to_file(path := tmp_path / "model.npz")
    with np.load(path) as stored:
        arrays = dict(stored)
    np.savez(path, **arrays, start_state=2)
    with pytest.raises(ValueError, match="pass start='start_state'"):
        value(path)
    assert (value(path, start="start_state"), value(path, start="start")) == (2, 1)
