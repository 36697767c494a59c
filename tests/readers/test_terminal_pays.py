"""A terminal state's own reward is paid once or not at all, and never twice unasked."""

import numpy as np
import pytest

import ucbvi_jax as uj
from ucbvi_jax import MDP
from ucbvi_jax.envs import make_env
from ucbvi_jax.studies.problems import Problem

# A corridor in which action 0 stays and action 1 moves on. The goal loops.
GOAL, H = 3, 8
SURE = np.eye(4)[[[0, 1], [1, 2], [2, 3], [3, 3]]]
SLIPPERY = 0.7 * SURE + 0.3 * np.eye(4)[:, None]
AT_GOAL = np.arange(4) == GOAL
ON_ENTRY = np.broadcast_to(10.0 * AT_GOAL, SURE.shape)
ASKS = "terminal state 3 .* paid twice. Pass terminal_pays=False"


def value(mdp):
    return uj.solve(mdp).value


def value_by_definition(P, R, terminal, pays):
    R, values = (P * R).sum(-1) if R.ndim == 3 else R, np.zeros(4)
    for _ in range(H):
        values = (R + P @ values).max(-1)
        values[terminal] = R[terminal].max(-1) * pays
    return values[0]


@pytest.mark.parametrize(
    ("R", "unpaid", "paid"), [(ON_ENTRY, 10, 20), (np.full((4, 2), -1), -3, -4), (SURE @ (10 * AT_GOAL), 10, 20)]
)
def test_the_option_says_whether_the_goal_pays_again(R, unpaid, paid):
    read = [MDP.from_arrays(SURE, R, H, terminal=[GOAL], terminal_pays=pays) for pays in (False, True)]
    assert [(value(mdp), mdp.states) for mdp in read] == [(unpaid, 4), (paid, 5)]


EVEN_TABLES = {
    "by transition": (SLIPPERY, ON_ENTRY),
    "by transition, from a goal that can be left": (0.5 * SURE + 0.5 * np.eye(4)[0], ON_ENTRY),
    "a cost for every pair": (SLIPPERY, np.full((4, 2), -1.0)),
    "a cost for each action": (SLIPPERY, np.tile([-2.0, -1.0], (4, 1))),
    "a cost beside a goal without rows": (SLIPPERY * ~AT_GOAL[:, None, None], np.full((4, 2), -1.0)),
    "one prize": (SLIPPERY, SLIPPERY @ (10 * AT_GOAL)),
    "one prize, and a bonus elsewhere": (SLIPPERY, SLIPPERY @ (10 * AT_GOAL) + np.outer([1, 0, 0, 0], [0.1, 0.7])),
    "a prize and step costs": (SLIPPERY, SLIPPERY @ [-0.04, -0.04, -0.04, 1]),
    "a prize for each state, in float32": (SLIPPERY, (SLIPPERY @ [0.3, -0.2, 0.1, 7]).astype(np.float32)),
}


@pytest.mark.parametrize("table", EVEN_TABLES)
def test_a_table_that_is_filled_in_evenly_needs_the_option(table):
    P, R = EVEN_TABLES[table]
    with pytest.raises(ValueError, match=ASKS):
        MDP.from_arrays(P, R, H, terminal=[GOAL])
    for pays in (False, True):
        mdp = MDP.from_arrays(P, R, H, terminal=[GOAL], terminal_pays=pays)
        assert value(mdp) == pytest.approx(value_by_definition(P, R, [GOAL], pays))


def test_a_goal_and_a_pit_that_one_move_can_reach_need_the_option():
    P = np.eye(4)[:, None].repeat(2, 1)
    P[0] = [[0.2, 0, 0.3, 0.5], [0.5, 0, 0.4, 0.1]]
    with pytest.raises(ValueError, match="paid twice"):
        MDP.from_arrays(P, P @ [0, 0, -1, 1], H, terminal=[2, 3])


@pytest.mark.parametrize(
    "R",
    [np.outer([0, 0, 0, 10], [1, 1]), np.outer([-1, -1, -1, 10], [1, 1]), np.array([[0, 0]] * 2 + [[0, 3], [10] * 2])],
)
@pytest.mark.parametrize("P", [SURE, SLIPPERY])
def test_other_tables_pay_once_and_say_so(P, R):
    mdp = MDP.from_arrays(P, R, H, terminal=[GOAL])
    assert value(mdp) == pytest.approx(value_by_definition(P, R, [GOAL], True))
    assert "pay their own rewards once, a step after they are entered: 10 in state 3." in mdp.notes[1]
    assert mdp.fingerprint == MDP.from_arrays(P, R, H, terminal=[GOAL], terminal_pays=True).fingerprint


def test_a_chain_that_any_prizes_would_fit_needs_no_option():
    P, R = SLIPPERY[:, 1:], np.array([[0.0], [0], [0], [10]])
    assert value(MDP.from_arrays(P, R, H, terminal=[GOAL])) == pytest.approx(value_by_definition(P, R, [GOAL], True))


def gym_table(ends):
    """`ends(s, n)` flags a move as terminated."""
    return [[[(1, n, 10 * (n == GOAL), ends(s, n))] for n in SURE[s].argmax(-1)] for s in range(4)]


def test_every_reader_takes_the_option(tmp_path):
    plain = MDP.from_arrays(SURE, ON_ENTRY, H)
    np.savez(tmp_path / "tables.npz", P=SURE, R=ON_ENTRY, done=AT_GOAL)
    specs = [f"{tmp_path / 'tables.npz'}:horizon={H}"]
    for name in ("export.csv", "export.npz"):
        plain.to_file(tmp_path / name)
        specs.append(f"{tmp_path / name}:horizon={H},terminal=[3]")
    for spec in specs:
        with pytest.raises(ValueError, match=ASKS):
            make_env(spec)
        assert [value(make_env(f"{spec},terminal_pays={pays}")) for pays in ("false", "true")] == [10, 20]
    np.savez(tmp_path / "tables.npz", P=SURE, R=ON_ENTRY, terminal=[GOAL], terminal_pays=False)
    assert [value(make_env(specs[0])), value(make_env(specs[0], terminal_pays=True))] == [10, 20]
    assert value(MDP.from_gymnasium(gym_table(lambda s, n: False), H, terminal=[GOAL], terminal_pays=False)) == 10


def test_a_study_can_sweep_over_the_option(tmp_path):
    env = {"name": "maze", "layout": "S.G", "success": 1, "terminal": [[2]], "terminal_pays": [False, True]}
    (entry,) = uj.studies.Study([env], ["uniform"], 10, 1).entries("envs")
    assert [value(*Problem(entry, point, tmp_path, 1).first_build()) for point in entry.points()] == [0, 1]


def test_a_state_marked_in_its_own_rows_is_terminal_too():
    marked = gym_table(lambda s, n: s == GOAL)
    with pytest.raises(ValueError, match=ASKS):
        MDP.from_gymnasium(marked, H)
    assert [value(MDP.from_gymnasium(marked, H, terminal_pays=pays)) for pays in (False, True)] == [10, 20]


def test_an_episode_that_ends_on_entering_needs_no_option():
    assert value(MDP.from_gymnasium(gym_table(lambda s, n: n == GOAL), H, terminal=[GOAL])) == 10


def test_an_option_that_is_unused_is_noted_and_one_that_is_no_flag_is_refused():
    assert "terminal_pays has no effect" in uj.envs.river_swim(terminal_pays=False).notes[0]
    with pytest.raises(ValueError, match="terminal_pays must be true or false, not 'no'"):
        make_env("river_swim:terminal=5,terminal_pays=no")
