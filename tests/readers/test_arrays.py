import re
import tracemalloc

import numpy as np
import pytest
from mdp_oracles import optimal_values, random_tables
from scipy import sparse

import ucbvi_jax as uj
from ucbvi_jax import MDP

S, A, H = 4, 3, 5
CUBE, CUBE_REWARDS = [[[0.5, 0.5], [0.8, 0.2]], [[0, 1], [0.1, 0.9]]], [[5, 10], [-1, 2]]
ORDERS = {"sas": "...san", "ass": "...asn", "ssa": "...sna"}
SMALL, SMALL_REWARDS = np.eye(2)[[[1, 0], [1, 1]]], np.array([[1, 0.5], [2, 2]])  # V* = 5 at H = 3


def values(mdp):
    return uj.solve(mdp).values[0]


@pytest.mark.parametrize("layout", ORDERS)
@pytest.mark.parametrize("p_stages", [(), (H,)])
@pytest.mark.parametrize("r_stages", [(), (H,)])
@pytest.mark.parametrize("by_transition", [False, True])
def test_shapes_alone_give_the_layout(layout, p_stages, r_stages, by_transition):
    P, R = random_tables(S, A, p_stages)[0], random_tables(S, A, r_stages, seed=1)[1]
    reorder = f"...san->{ORDERS[layout]}"
    given, means = (np.einsum(reorder, R), (P * R).sum(-1)) if by_transition else (R[..., 0], R[..., 0])
    mdp = MDP.from_arrays(np.einsum(reorder, P), given, horizon=H)
    np.testing.assert_allclose(values(mdp), optimal_values(P, means, H), atol=1e-12)
    assert mdp.stationary == (not p_stages and not r_stages)


def test_rewards_by_state_and_in_a_stated_order():
    P, R = random_tables(S, A)
    R = R[..., 0]
    np.testing.assert_allclose(values(MDP.from_arrays(P, R[:, 0], H)), optimal_values(P, R[:, :1], H))
    np.testing.assert_allclose(values(MDP.from_arrays(P, R.T, H, reward_layout="as")), optimal_values(P, R, H))


def test_any_stage_axis_implies_the_horizon():
    (P, R), (staged_p, staged_r) = random_tables(S, A), random_tables(S, A, (H,))
    assert MDP.from_arrays(staged_p, R).horizon == MDP.from_arrays(P, staged_r).horizon == H
    with pytest.raises(ValueError, match="5 stages, so the horizon cannot be 4"):
        MDP.from_arrays(staged_p, R, 4)
    with pytest.raises(ValueError, match="give a horizon"):
        MDP.from_arrays(P, R)


@pytest.mark.parametrize(("layout", "value"), [("ass", 12), ("sas", 18.4)])
def test_a_cube_is_read_in_the_stated_order(layout, value):
    assert uj.solve(MDP.from_arrays(CUBE, CUBE_REWARDS, 2, layout=layout)).value == pytest.approx(value, abs=1e-12)


@pytest.mark.parametrize("P", [CUBE, [CUBE, CUBE]])
def test_a_cube_is_never_guessed(P):
    with pytest.raises(ValueError, match=r'layout="h?sas".*layout="h?ass"'):
        MDP.from_arrays(P, CUBE_REWARDS, 2)


def test_rewards_by_stage_or_by_transition_are_never_guessed():
    P, R = random_tables(3, 3)
    with pytest.raises(ValueError, match=r'reward_layout="sas".*reward_layout="hsa"'):
        MDP.from_arrays(P, R, 3, layout="sas")
    for reward_layout, means in {"sas": (P * R).sum(-1), "hsa": R}.items():
        mdp = MDP.from_arrays(P, R, 3, layout="sas", reward_layout=reward_layout)
        np.testing.assert_allclose(values(mdp), optimal_values(P, means, 3))


def test_one_state_and_one_action_need_no_layout():
    assert uj.solve(MDP.from_arrays([[[1]]], [[0.5]], 4)).value == 2


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.coo_array, sparse.lil_matrix])
@pytest.mark.parametrize("actions", [A, S])
def test_sparse_matrices_equal_the_dense_arrays(kind, actions):
    P, R = random_tables(S, actions)
    matrices, rewards = ([kind(table[:, a]) for a in range(actions)] for table in (P, R))
    for given, dense in ((rewards, R), (R[..., 0], R[..., 0]), (kind(R[..., 0]), R[..., 0])):
        expected = MDP.from_arrays(P, dense, H, layout="sas")
        assert MDP.from_arrays(matrices, given, H).fingerprint == expected.fingerprint


def test_a_large_sparse_problem_stays_sparse():
    n = 20_000  # one dense (S,S) matrix would take 3.2 GB
    stay, step = sparse.eye_array(n), sparse.eye_array(n, k=1) + sparse.eye_array(n, k=1 - n)
    tracemalloc.start()
    value = uj.solve(MDP.from_arrays([stay, step], np.arange(n) == 3, 10)).value
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert value == 7
    assert peak < 50e6


def test_float32_thirds_are_accepted_and_normalised():
    mdp = MDP.from_arrays(np.full((3, 2, 3), 1 / 3, np.float32), np.ones((3, 2), np.float32), 1000)
    assert uj.solve(mdp).value == pytest.approx(1000, abs=1e-9)


@pytest.mark.parametrize(
    ("row", "total"),
    [
        ([0.45, 0.9, 0.45], "1.8"),
        ([1.1, -0.1, 0], "1"),
        ([np.nan, 0.5, 0.5], "nan"),
        ([np.nan, 0, 0], "nan"),
        ([0.33] * 3, "0.99"),
    ],
)
def test_a_bad_row_is_refused_by_stage_state_action_and_sum(row, total):
    P = np.full((4, 3, 2, 3), 1 / 3)
    P[3, 2, 1] = row
    with pytest.raises(ValueError, match=rf"stage 3, state 2, action 1: .*the sum is {total}\)"):
        MDP.from_arrays(P, np.zeros((3, 2)))


@pytest.mark.parametrize("stages", [(), (H,)])
def test_zero_rows_and_the_mask_both_make_actions_unavailable(stages):
    P, R = random_tables(S, A)
    available = np.random.default_rng(0).random((*stages, S, A)) < 0.5
    available[..., 0] = True
    tempting = np.where(available, R[..., 0], 100)
    masked = MDP.from_arrays(P, tempting, H, available=available)
    zeroed = MDP.from_arrays(P * available[..., None], tempting * available, H)
    assert masked.fingerprint == zeroed.fingerprint
    np.testing.assert_allclose(values(masked), optimal_values(P, tempting, H, available))


def test_a_zero_row_is_refused_if_it_pays_or_is_declared_available():
    P, R = random_tables(S, A)[0], np.ones((S, A))
    P[2, 1] = 0
    with pytest.raises(ValueError, match=r"state 2, action 1: the sum of the probabilities is 0 but the reward is 1"):
        MDP.from_arrays(P, R, H)
    with pytest.raises(ValueError, match=r"state 2, action 1: .*the sum is 0\)"):
        MDP.from_arrays(P, R, H, available=np.ones((S, A), bool))


def staged_corridor():
    """Action 0 stays and action 1 moves on, so state s cannot be reached before stage s. Those rows are left out."""
    P = np.stack([np.eye(4)[[[0, 1], [1, 2], [2, 3], [3, 3]]]] * 5)
    return P * (np.arange(4) <= np.arange(5)[:, None])[..., None, None]


@pytest.mark.parametrize("available", [None, np.ones((4, 2), bool)])
@pytest.mark.parametrize("shape", [(4,), (4, 2), (5, 4, 2)])
def test_rows_that_play_cannot_reach_may_be_left_out_whatever_their_rewards(shape, available):
    P, prizes = staged_corridor(), np.arange(1, 5)
    R = prizes if shape == (4,) else np.broadcast_to(prizes[:, None], shape).copy()
    assert uj.solve(MDP.from_arrays(P, R, available=available)).value == 1 + 2 + 3 + 4 + 4
    P[2, 1, 0] = 0
    with pytest.raises(ValueError, match=r"stage 2, state 1, action 0: .*sum"):
        MDP.from_arrays(P, np.ones((4, 2)), available=available)


def test_what_can_be_reached_follows_the_start_and_the_terminal_states():
    P, R = staged_corridor(), np.ones((4, 2))
    P[0, 1, 0, 1] = 1
    with pytest.raises(ValueError, match="stage 0, state 1, action 1: the sum of the probabilities is 0"):
        MDP.from_arrays(P, R, start=1)
    P[:, 3], R[2] = 0, 0
    assert uj.solve(MDP.from_arrays(P, R, terminal=[2])).value == 5


def test_a_wall_that_keeps_its_step_cost_needs_no_probabilities():
    P = np.eye(3)[[[0, 2], [1, 1], [2, 0]]] * np.array([1, 0, 1])[:, None, None]
    assert uj.solve(MDP.from_arrays(P, np.full((3, 2), -1), 4)).value == -4


@pytest.mark.parametrize(
    ("row", "reward"),
    [([1, 0], -np.inf), ([1, 0], np.nan), ([0, 0], -np.inf), ([0, 0], np.nan), ([np.nan] * 2, 9), ([7, 7], -np.inf)],
)
def test_infinity_and_nan_mark_an_unavailable_action(row, reward):
    P, R = np.concatenate([SMALL, [[row]] * 2], 1), np.column_stack([SMALL_REWARDS, [reward] * 2])
    by_action = [sparse.csr_array(P[:, a]) for a in range(3)]
    for tables in ((P, R), (P, np.repeat(R[..., None], 2, -1)), (by_action, R), (P, np.stack([R] * 3))):
        mdp = MDP.from_arrays(*tables, 3)
        assert (uj.solve(mdp).value, mdp.reward_range) == (5, (0.5, 2))
        assert mdp.available.tolist() == [[[True, True, False]] * 2]


def test_a_reward_is_nan_for_a_whole_action_or_refused():
    with pytest.raises(ValueError, match="a reward is not a finite number"):
        MDP.from_arrays(np.full((2, 1, 2), 0.5), [[[1, np.nan]]] * 2, 3)


def test_masked_rewards_are_refused_with_the_calls_that_work():
    R = np.ma.masked_equal(SMALL_REWARDS, 1)
    with pytest.raises(ValueError, match=r"R\.filled\(-np\.inf\).*R\.data"):
        MDP.from_arrays(SMALL, R, 3, layout="sas")
    read = [MDP.from_arrays(SMALL, rewards, 3, layout="sas") for rewards in (R.filled(-np.inf), R.data)]
    assert [uj.solve(mdp).value for mdp in read] == [1.5, 5]


def test_a_next_state_table_ends_the_episode_at_minus_one():
    table, R = np.array([[1, -1], [2, 0], [-1, 0]]), np.array([[0, 0.5], [0, 0], [1, 0]])
    mdp = MDP.from_arrays(table, R, 9)
    assert (uj.solve(mdp).value, mdp.states, mdp.terminal) == (1, 4, (3,))
    same = [
        MDP.from_arrays(table.astype(float), R, 9),
        MDP.from_arrays(table.T, R.T, 9, layout="as"),
        MDP.from_arrays(np.stack([table] * 9), R, layout="hsa"),
    ]
    assert {other.fingerprint for other in same} == {mdp.fingerprint}


@pytest.mark.parametrize("seed", range(5))
def test_a_next_state_table_equals_its_probabilities(seed):
    rng = np.random.default_rng(seed)
    table, R = rng.integers(S, size=(S, A)), rng.normal(size=(S, A))
    assert MDP.from_arrays(table, R, H).fingerprint == MDP.from_arrays(np.eye(S)[table], R, H).fingerprint


def test_zeros_and_ones_are_next_states_only_if_they_cannot_be_probabilities():
    assert uj.solve(MDP.from_arrays([[1, 0], [1, 1]], SMALL_REWARDS, 3)).value == 5
    with pytest.raises(ValueError, match='If it holds next states, pass layout="sa"'):
        MDP.from_arrays([[1, 0], [1, 0]], SMALL_REWARDS, 3)
    assert uj.solve(MDP.from_arrays([[1, 0], [1, 0]], SMALL_REWARDS, 3, layout="sa")).value == 5


@pytest.mark.parametrize("layout", ["nas", "ans", "nsa"])
def test_a_table_with_the_next_state_first_is_refused_with_its_layout(layout):
    P, R = random_tables(S, A)
    given = np.einsum(f"san->{layout}", P)
    with pytest.raises(ValueError, match=f'layout="{layout}"'):
        MDP.from_arrays(given, R[..., 0], H)
    assert MDP.from_arrays(given, np.einsum(f"san->{layout}", R), H, layout=layout).fingerprint == (
        MDP.from_arrays(P, R, H).fingerprint
    )


@pytest.mark.parametrize("stated", [None, "sas"])
def test_a_cube_with_the_next_state_first_is_refused_with_its_layout(stated):
    with pytest.raises(ValueError, match=r'layout="nas" for P\[next state, action, state\]'):
        MDP.from_arrays(SMALL.T, SMALL_REWARDS, 3, layout=stated)
    assert uj.solve(MDP.from_arrays(SMALL.T, SMALL_REWARDS, 3, layout="nas")).value == 5


@pytest.mark.parametrize("kind", [np.float64, np.int64, sparse.csr_array])
@pytest.mark.parametrize("layout", ["sas", "ass"])
def test_one_row_per_pair_is_refused_with_a_call_that_works(kind, layout):
    order = (0, 1) if layout == "sas" else (1, 0)
    P, R = kind(SMALL.transpose(*order, 2).reshape(4, 2)), SMALL_REWARDS.transpose(order).ravel()
    with pytest.raises(ValueError, match="one row for each state and action") as refusal:
        MDP.from_arrays(P, R, 3)
    call = re.search(rf'(P\S* 2, 2\)) and (R\S* 2\)(?:.T)?) with layout="{layout}"', str(refusal.value))
    assert uj.solve(MDP.from_arrays(*eval(", ".join(call.groups())), 3, layout=layout)).value == 5


@pytest.mark.parametrize("row", [[0.8, 0.2, 1 - 0.8 - 0.2], [0.333333] * 3, [0.166667] * 6, [0.142857] * 7])
def test_probabilities_as_they_are_computed_and_printed_are_accepted(row):
    mdp = MDP.from_arrays([[row]] * len(row), np.ones(len(row)), 1000, start=row)
    assert uj.solve(mdp).value == pytest.approx(1000, abs=1e-9)
    assert (mdp.probabilities > 0).all()


def test_to_arrays_reads_back_without_repeating_a_stationary_table():
    mdp = uj.envs.river_swim(50, 10**5)  # 500 million entries, if the stages were written out
    assert MDP.from_arrays(*mdp.to_arrays()).stationary
    small = uj.envs.deep_sea(4)
    assert MDP.from_arrays(*small.to_arrays()).fingerprint == small.fingerprint


@pytest.mark.parametrize(
    ("P", "R", "cause"),
    [
        ([[[1, 0]], [[1]]], [0, 0], "rows of equal length"),
        ([[["1"]]], [0], "not text"),
        (np.ones((1, 1, 1), complex), [0], "not complex"),
        (np.eye(3), np.zeros(3), r"shape \(3, 3\), which is not \(S,A,S\)"),
        ([[1, 2], [0, -1]], np.zeros(2), "next state 2 is not"),
        ([[1, -2], [0, 0]], np.zeros(2), "next state -2 is not"),
        (np.full((2, 3, 4), 2), np.zeros(3), 'pass layout="hsa"'),
        ([[[0.7, 0.3, 1 - 0.7 - 0.3]]] * 3, [[[0, 0, -np.inf]]] * 3, "reward is not a finite number"),
        (np.ones((2, 3, 4)), np.zeros((2, 3)), r"shape \(2, 3, 4\)"),
        (np.full((2, 3, 2), 0.5), np.zeros((3, 2)), r"R has shape \(3, 2\).*S = 2, A = 3"),
        (np.full((2, 3, 2), 0.5), np.full((2, 3), np.inf), "reward is not a finite number"),
        (np.zeros((2, 0, 2)), np.zeros((2, 0)), "actions must be a whole number of at least 1"),
        (np.zeros((2, 3, 2)), np.zeros((2, 3)), "no transitions"),
        ([sparse.csr_array((2, 2))], np.zeros(2), "no transitions"),
        ([sparse.eye_array(2), sparse.eye_array(3)], np.zeros(2), "must all have the shape"),
        ([sparse.coo_array((10**12, 10**12))], np.zeros(2), "past the limit"),
        (sparse.eye_array(2), np.zeros(2), "must be a list"),
    ],
)
def test_malformed_tables_are_refused(P, R, cause):
    with pytest.raises(ValueError, match=cause):
        MDP.from_arrays(P, R, 2)
