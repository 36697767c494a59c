"""Blocks follow the runs and the cores, and a run keeps its bits. scripts/check_widths.py tries every agent."""

import jax.numpy as jnp
import numpy as np
import pytest

import ucbvi_jax as uj
from ucbvi_jax.engine import Cell, Job
from ucbvi_jax.engine.runtime import hardware

AGENT, DENSE = uj.UCBVI(scale=0.01), uj.envs.garnet(14, 3, 4, start=np.full(14, 1 / 14))


def widths(job):
    return [block.config.block_size for block in job.blocks]


@pytest.mark.parametrize(
    ("cores", "runs", "expected", "workers"),
    [(64, 256, [4] * 64, 64), (2, 1, [1], 1), (2, 8, [4, 4], 2), (2, 20, [8] * 3, 3), (2, 100, [32] * 4, 2)],
)
def test_every_core_has_work(monkeypatch, cores, runs, expected, workers):
    monkeypatch.setattr(hardware, "cores", lambda: cores)
    job = Job([Cell(DENSE, AGENT)], 10**5, runs, device="cpu")
    assert widths(job) == expected and job.workers == workers


@pytest.mark.parametrize("options", [{"measures": ["return", "simple_regret"]}, {"leap": 0.1}], ids=["exact", "leapt"])
def test_run_7_has_the_same_bits_among_any_number(monkeypatch, options):
    monkeypatch.setattr(hardware, "cores", lambda: 8)
    seen, lanes = [], []
    for runs in (8, 20, 300):
        job = Job([Cell(DENSE, AGENT)], 3000, runs, device="cpu", **options)
        played = job.run()
        seen.append([played.regret[0, 7], *(values[7] for values in played.measures[0].values())])
        lanes.append(widths(job)[0])
    assert lanes == [1, 2, 8 if "leap" in options else 32]
    np.testing.assert_array_equal(seen, [seen[0]] * 3)


@pytest.mark.parametrize(("states", "runs", "shared"), [(8, 2, True), (8, 4, False), (40, 2, False)])
def test_only_small_mdps_with_few_runs_share_blocks_on_any_machine(monkeypatch, states, runs, shared):
    cells = [Cell(uj.envs.garnet(states, 3, 4, 3, seed), AGENT, seed) for seed in range(8)]
    arithmetic = set()
    for cores in (1, 3, 64):
        monkeypatch.setattr(hardware, "cores", lambda cores=cores: cores)
        config = Job(cells, 10**5, runs, device="cpu").blocks[0].config
        arithmetic.add(config.arithmetic)
    assert config.mixed == shared and len(arithmetic) == 1


def test_runs_of_shared_blocks_keep_their_bits_on_any_machine():
    cells = [Cell(uj.envs.garnet(8, 3, 4, 3, seed), AGENT, seed) for seed in range(4)]
    wide, narrow = (Job(cells, 5000, 2, device="cpu", cores=cores) for cores in (1, 8))
    assert (widths(wide), widths(narrow)) == ([8], [1] * 8)
    regret = wide.run()[0]
    np.testing.assert_array_equal(regret, narrow.run()[0])
    # Among more runs each MDP has blocks of its own. The episodes are the same, and only their evaluation rounds apart.
    np.testing.assert_allclose(regret, Job(cells, 5000, 16, device="cpu").run()[0][:, :2], rtol=1e-5)


def test_code_whose_rounding_could_follow_the_width_is_not_narrowed():
    def lanes(agent, **options):
        return widths(Job([Cell(DENSE, agent)], 10**5, 1, device="cpu", **options))

    assert lanes(AGENT) == [1]
    assert (
        lanes(uj.UCBVI(lambda stats: jnp.sum(stats.next_values) / stats.visits)) == lanes(uj.PolicyGradient()) == [32]
    )
    assert lanes(AGENT, measures=[lambda snapshot: snapshot.rewards.sum()]) == [32]
