"""The engine on a GPU. Lowering for CUDA is checked everywhere; the rest skips without a GPU."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from problems import awkward, standard_errors_apart
from replaying import AGENTS as REPLAYED
from replaying import replay

import ucbvi_jax as uj
from ucbvi_jax.agents import AGENTS, make_agent, model
from ucbvi_jax.batched import tables
from ucbvi_jax.engine import Cell, Job, watch
from ucbvi_jax.engine.kernel import mdp_tables
from ucbvi_jax.engine.kernel.jax_settings import engine_settings
from ucbvi_jax.engine.runtime import blocks, hardware, programs
from ucbvi_jax.engine.sizing import tuned

DENSE = uj.envs.garnet(12, 3, 3)
MEASURES = ["return", "simple_regret", "optimistic_value", "visits", "q"]
OPTIONS = {
    "float64": {"precision": "float64"},
    "measures": {"measures": [*MEASURES, "switches", "mistakes:epsilon=0.1", "policy"], "record": 3},
    "leaping": {"leap": 0.01},
    "leaping with measures": {"leap": 0.01, "measures": MEASURES, "record": 3},
}
JOBS = {name: (name, {}) for name in AGENTS} | {title: ("ucbvi_bf", options) for title, options in OPTIONS.items()}
JOBS |= {f"{name} in float64": (name, OPTIONS["float64"]) for name in ("psrl", "q_learning")}
JOBS |= {f"{name} leaping": (name, OPTIONS["leaping"]) for name in ("epsilon_greedy", "mvp")}


def needs_gpu(test):
    return pytest.mark.gpu(pytest.mark.skipif(jax.default_backend() != "gpu", reason="no GPU")(test))


def learning(name):
    """The agent at a scale where it leaves the cap early."""
    return make_agent(name) if name in ("uniform", "psrl", "opsrl", "randql") else make_agent(name).with_scale(0.003)


@pytest.mark.parametrize(("name", "options"), JOBS.values(), ids=JOBS)
def test_the_cuda_program_has_full_precision_and_no_callback(name, options, gpu_choices):
    job = Job([Cell(DENSE, make_agent(name))], 100, 32, device="cpu", **options)
    config, inputs = job.blocks[0].config, job.inputs(job.blocks[0], mdp_tables.on_host)
    loop = programs.loop_for(config)
    with engine_settings(config.precision):
        state = jax.eval_shape(functools.partial(loop.start, config), inputs)
        advance = jax.jit(functools.partial(loop.advance, config, None))
        text = advance.trace(state, inputs, np.int32(0), np.int32(1)).lower(lowering_platforms=("cuda",)).as_text()
    products = re.findall(r".*stablehlo\.(?:dot|convolution).*", text)
    assert config.platform == "gpu" and (products or job.leap)
    assert all("precision = [HIGHEST, HIGHEST]" in product for product in products)
    assert not re.search("callback|infeed|outfeed|stablehlo.send|bf16|xf16", text)


@pytest.fixture
def gpu_choices(monkeypatch):
    """The CPU runs the program that a GPU would get."""
    choose = blocks.choose_storage
    monkeypatch.setattr(
        blocks, "choose_storage", lambda shape, agent, n, _, *rest: choose(shape, agent, n, "gpu", *rest)
    )


@pytest.mark.parametrize("name", ["bf", "ucbmq"])
def test_the_gpu_layout_matches_the_reference(name, gpu_choices):
    assert len(replay(awkward(states=9, horizon=3), *REPLAYED[name], layout="dense", device="cpu").states) == 2


def test_the_gpu_layout_samples_and_evaluates_like_the_cpu_layout(request):
    mdps = [uj.envs.garnet(9, 2, 3, seed=seed) for seed in range(2)]
    expected = uj.simulate(mdps, uj.PSRL(), 5, 2, device="cpu").regret
    request.getfixturevalue("gpu_choices")
    np.testing.assert_allclose(uj.simulate(mdps, uj.PSRL(), 5, 2, device="cpu").regret, expected, rtol=1e-5)


class LastReward(uj.Agent):
    """Greedy on the latest reward of each pair, at whichever stage it came."""

    def init(self, task):
        return task.pair_table(1.0, pooled=True)

    def plan(self, memory, task):
        return task.greedy(jnp.broadcast_to(memory, (task.horizon, *memory.shape[1:])))

    def learn(self, memory, task, plan, episode):
        return episode.write(memory, episode.rewards)


@pytest.mark.parametrize("agent", [uj.UCBVI(rewards="learned", counts="pooled").with_scale(0.01), LastReward()])
def test_the_order_within_a_scatter_changes_no_bit(agent, gpu_choices, monkeypatch):
    """A GPU applies one scatter's updates in any order. Here the CPU applies them backwards."""

    def backwards(scatter):
        def reversed_scatter(table, index, values):
            *index, values = (
                column[::-1] if column.ndim > 1 else column for column in jnp.broadcast_arrays(*index, values)
            )
            return scatter(table, index, values)

        return reversed_scatter

    def values():
        return watch(awkward(noise="gaussian", states=3, horizon=12), agent, 20, 8, device="cpu")[1].q

    forwards = values()
    monkeypatch.setattr(tables, "add", backwards(tables.add))
    monkeypatch.setattr(tables, "write", backwards(tables.write))
    monkeypatch.setattr(model, "write", tables.write)
    np.testing.assert_array_equal(values(), forwards)


def assert_agree(ours, theirs):
    """Two results from different seeds, in their final regret and in every measure that is one number."""
    for measure in ("regret", *ours.scalar_measures):
        a, b = ours.curves(measure)[:, -1], theirs.curves(measure)[:, -1]
        assert np.allclose(a, b, rtol=1e-5) or standard_errors_apart(a, b) < 4, measure


def test_the_gpu_layout_leaps_and_measures_like_the_cpu_layout(request):
    job = awkward(noise="gaussian"), learning("ucbvi"), 300, 64
    expected = uj.simulate(*job, seed=1, device="cpu", **OPTIONS["leaping with measures"])
    request.getfixturevalue("gpu_choices")
    assert_agree(uj.simulate(*job, device="cpu", **OPTIONS["leaping with measures"]), expected)


@needs_gpu
@pytest.mark.parametrize(("name", "options"), JOBS.values(), ids=JOBS)
def test_the_gpu_agrees_with_the_cpu_and_with_itself(name, options):
    job = awkward(noise="gaussian"), learning(name), 10**5 if "leap" in options else 300, 512
    first = uj.simulate(*job, device="gpu", **options)
    programs._trace.cache_clear()
    programs._shared.cache_clear()
    again, cpu = uj.simulate(*job, device="gpu", **options), uj.simulate(*job, seed=1, device="cpu", **options)
    np.testing.assert_equal((again.regret, again.measures), (first.regret, first.measures))
    assert first.settings["device"] != cpu.settings["device"]
    assert_agree(first, cpu)


@needs_gpu
@pytest.mark.parametrize("name", ["lecture", "bf", "ucbmq"])
@pytest.mark.parametrize("mdp", [awkward(), uj.envs.garnet(40, 3, 12)], ids=["packed", "dense"])
def test_gpu_episodes_replay_through_the_reference(mdp, name):
    assert len(replay(mdp, *REPLAYED[name], device="gpu").states) == 2


@needs_gpu
def test_scales_and_mdps_share_one_block():
    mdps = [uj.envs.garnet(9, 2, 3, branching=3, seed=seed) for seed in range(6)]
    cells = [Cell(mdp, uj.UCBVI().with_scale(scale), place) for scale in (0.01, 0.1) for place, mdp in enumerate(mdps)]
    job = Job(cells, 200, 128, device="gpu")
    assert len(job.blocks) == len(job.devices)
    ours, theirs = job.run()[0][..., -1], Job(cells, 200, 128, seed=1, device="cpu").run()[0][..., -1]
    assert standard_errors_apart(ours.T, theirs.T).max() < 4.5


@needs_gpu
def test_a_job_too_large_for_the_card_runs_in_chunks(monkeypatch):
    whole = Job([Cell(DENSE, learning("ucbvi"))], 100, 1000, device="gpu")
    free = (whole.blocks[0].bytes - tuned.GPU_WORKSPACE) // 3 + int(tuned.GPU_WORKSPACE / tuned.GPU_SHARE)
    monkeypatch.setattr(hardware, "free_bytes", lambda device: free)
    chunks = Job(whole.cells, 100, 1000, seed=1, device="gpu")
    assert len(chunks.blocks) > 3
    assert standard_errors_apart(chunks.run()[0][0, :, -1], whole.run()[0][0, :, -1]) < 4
