"""The building blocks refuse an argument of the wrong shape, and name it."""

import jax
import numpy as np
import pytest

from ucbvi_jax import core

H, S, A = 5, 4, 2
KEY = jax.random.key(0)
P, R, POLICY = np.full((H, S, A, S), 1 / S), np.zeros((H, S, A)), np.full((H, S, A), 1 / A)
COUNTS, START = np.zeros(P.shape, int), np.eye(S)[3]
CALLS = {
    core.rollout: {"key": KEY, "transitions": P, "policy": POLICY, "start": START},
    core.occupancy: {"transitions": P, "policy": POLICY, "start": START},
    core.evaluate_policy: {"transitions": P, "rewards": R, "policy": POLICY},
    core.backward_induction: {"transitions": P, "rewards": R, "bonus": R, "cap": R[0], "available": R == 0},
    core.update_counts: {"counts": COUNTS, "states": np.zeros(H + 1, int), "actions": np.zeros(H, int)},
    core.empirical_transitions: {"counts": COUNTS},
    core.hoeffding_bonus: {"visits": R, "horizon": R, "log_term": R, "scale": R},
    core.backup: {"reward": R, "expected_next_value": R},
    core.optimistic_backup: {"reward": R, "bonus": R, "expected_next_value": R, "visits": R, "cap": R},
    core.log_term: {"states": S, "actions": A, "horizon": H, "episodes": R + 1, "delta": R + 0.1},
}


@pytest.mark.parametrize("function", CALLS, ids=lambda function: function.__name__)
def test_every_argument_is_checked(function):
    arguments = CALLS[function]
    for name in arguments.keys() - {"key"}:
        wrong = np.ones((*np.shape(arguments[name])[:-1], 7), int)
        with pytest.raises(ValueError, match=r"shape|not arrays") as refusal:
            function(**{**arguments, name: wrong})
        assert name in str(refusal.value)


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit])
def test_a_state_is_not_taken_for_a_start_distribution(transform):
    with pytest.raises(ValueError, match=r"start has shape \(\), which is not \(S\), S = 4.*one_hot"):
        transform(core.rollout)(KEY, P, POLICY, 3)
    assert transform(core.rollout)(KEY, P, POLICY, jax.nn.one_hot(3, S))[0][0] == 3


def test_under_vmap_the_shapes_are_those_of_one_run():
    from_each = jax.vmap(core.rollout, (None, None, None, 0))
    assert from_each(KEY, P, POLICY, np.eye(S))[0][:, 0].tolist() == list(range(S))
    with pytest.raises(ValueError, match=r"start has shape \(\)"):
        from_each(KEY, P, POLICY, np.arange(S))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: core.rollout(KEY, P, POLICY.argmax(-1), START), r"policy has shape \(5, 4\), which is not \(H,S,A\)"),
        (lambda: core.rollout(KEY, P[0], POLICY, START), "transitions has shape"),
        (lambda: core.rollout(jax.random.split(KEY), P, POLICY, START), "single key"),
        (lambda: core.occupancy(P, POLICY, [1.0]), "start has shape"),
        (lambda: core.evaluate_policy(P, P, POLICY), "rewards has shape"),
        (lambda: core.backward_induction(P[:A], R[:A], np.ones(A)), "bonus .* fits several axes"),
        (lambda: core.backward_induction(P, R, R[None]), "bonus has shape"),
        (lambda: core.empirical_transitions(COUNTS.sum(-1)), "counts has shape"),
        (lambda: core.greedy_policy(1.0), "q has shape"),
    ],
)
def test_usual_slips_are_refused(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_what_works_entry_by_entry_takes_further_axes():
    assert core.empirical_transitions(np.stack([COUNTS] * 3)).shape == (3, H, S, A, S)
    assert core.greedy_policy(R[0]).shape == (S, A)
    assert core.hoeffding_bonus(R, H, 1.0, np.ones((3, 1, 1, 1))).shape == (3, H, S, A)
    assert core.backward_induction(P, R, np.ones((H, 1, 1)), available=np.array([True, False]))[1].shape == (H, S)
