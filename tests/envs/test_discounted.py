"""A discount makes late gaps tiny, which is no reason to refuse a job as if it had a huge penalty."""

import numpy as np
import pytest

import ucbvi_jax as uj
from ucbvi_jax.engine import Cell, Job
from ucbvi_jax.envs import make_env


def test_discounted_four_rooms_runs():
    mdp = make_env("four_rooms:discount=0.5")
    regret = uj.simulate(mdp, uj.UCBVI(), 2, 1, progress=False).regret[0, -1]
    assert regret == pytest.approx(2 * uj.solve(mdp).value, rel=1e-3)  # two episodes do not find the goal


def test_other_discounted_problems_are_accepted():
    P, R = (table[0] for table in uj.envs.four_rooms().to_arrays())
    discounted_by_hand = uj.MDP.from_arrays(P, R * 0.5 ** np.arange(40)[:, None, None])
    distant_cost = uj.MDP.from_arrays(P, -R, 40, discount=0.2, start=90)
    for mdp in (make_env("grid:discount=0.1,horizon=30"), discounted_by_hand, distant_cost):
        assert Job([Cell(mdp, uj.UCBVI())], 10, 1).precisions[0] in ("float32", "float64")


def test_a_huge_penalty_is_refused_under_a_discount_too():
    mdp = uj.MDP.from_arrays([[0, 0, 0]], [[1, 0.5, -1e30]], 20, discount=0.5)
    with pytest.raises(ValueError, match="not even float64"):
        uj.simulate(mdp, uj.UCBVI(), 10)
