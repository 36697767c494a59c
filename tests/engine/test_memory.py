"""What the engine sets aside for a block, against what the block takes."""

import gc
import os
import subprocess
import sys
import types
import weakref
from unittest import mock

import jax
import pytest
from test_engine import LastState
from test_gpu import needs_gpu

import ucbvi_jax as uj
from ucbvi_jax.agents import make_agent
from ucbvi_jax.engine import Cell, Job
from ucbvi_jax.engine.kernel import mdp_tables
from ucbvi_jax.engine.runtime import hardware, programs
from ucbvi_jax.studies.dispatch import Runner


def held_bytes():
    return sum(array.nbytes for array in jax.live_arrays())


def assert_fits(name, runs, device):
    job = Job([Cell(uj.envs.garnet(40, 6, 13), make_agent(name))], 10_000, runs, device=device)
    block = job.blocks[0]
    program = programs.program_for(
        block.config, None, jax.device_put(job.inputs(block, mdp_tables.on_host), job.devices[0]), job
    )
    assert block.bytes / 4 < programs.peak_bytes(program.advance) <= block.bytes


@pytest.mark.parametrize("name", ["ucbvi", "policy_gradient"])
def test_a_program_fits_in_what_was_set_aside(name):
    assert_fits(name, 32, "cpu")


@needs_gpu
@pytest.mark.parametrize("name", ["ucbvi", "policy_gradient", "psrl", "ucbmq"])
def test_a_gpu_program_fits_in_what_was_set_aside(name):
    assert_fits(name, 4096, "gpu")


def test_one_mdps_tables_are_freed_before_the_next_are_made(monkeypatch):
    monkeypatch.setattr(hardware, "cores", lambda: 1)
    held, make = [], mdp_tables.on_host
    monkeypatch.setattr(mdp_tables, "on_host", lambda *arguments: held.append(held_bytes()) or make(*arguments))
    mdps = [uj.envs.garnet(200, 4, 2, seed=seed) for seed in range(2)]
    uj.simulate(mdps, uj.Uniform(), 2, 16, device="cpu")
    assert held[1] - held[0] < 4 * len(mdps[0].probabilities)


def test_a_resumed_block_holds_one_copy_of_its_state(monkeypatch):
    job, kept = Job([Cell(uj.envs.garnet(64, 4, 16), uj.UCBVI())], 300, 8, device="cpu", cores=1), LastState()
    whole = job.run(checkpoints=kept)[0]
    counts = kept.arrays["state0"][0].nbytes * job.blocks[0].config.block_size
    held, before = [], held_bytes()
    for module, name in ((jax, "device_put"), (jax.numpy, "array")):
        original = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, put=original, **k: (put(*a, **k), held.append(held_bytes()))[0])
    kept.load = lambda block: dict(kept.arrays)
    assert (job.run(checkpoints=kept)[0] == whole).all()
    assert counts < max(held) - before < 1.5 * counts


def test_old_programs_and_traces_are_let_go(monkeypatch):
    cleared, clear = [], jax.clear_caches
    monkeypatch.setattr(jax, "clear_caches", lambda: cleared.append(clear()))
    monkeypatch.setattr(programs, "TRACES_PER_CLEARING", 1)
    lowered, source = [], programs._Compilation
    monkeypatch.setattr(programs, "_Compilation", lambda *a: lowered.extend(map(weakref.ref, a[-1])) or source(*a))
    uj.simulate(uj.envs.garnet(2, 7, 19), uj.Uniform(), 2, device="cpu")
    gc.collect()
    assert len(cleared) == 1 and [reference() for reference in lowered] == [None, None]


def test_a_block_does_not_pass_through_another_device():
    script = (
        "import jax, ucbvi_jax as uj\n"
        "jax.config.update('jax_transfer_guard_device_to_device', 'disallow_explicit')\n"
        "job = uj.engine.Job([uj.engine.Cell(uj.envs.river_swim(), uj.UCBVI())], 2, 1, device='cpu')\n"
        "job.devices = job.devices[1:]\n"
        "job.run()"
    )
    environment = {**os.environ, "JAX_NUM_CPU_DEVICES": "2"}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_large_blocks_are_saved_less_often():
    job, kept = Job([Cell(uj.envs.garnet(64, 4, 16), uj.UCBVI())], 300, 8, device="cpu", cores=1), LastState()
    kept.seconds = 1e-6
    job.run(checkpoints=kept)
    assert kept.arrays
    job.blocks, kept.arrays = [job.blocks[0]._replace(bytes=10**20)], None
    job.run(checkpoints=kept)
    assert kept.arrays is None


def test_a_gpu_blocks_mdps_also_fit_on_the_host(monkeypatch):
    monkeypatch.setattr(hardware, "find_devices", lambda choice: [types.SimpleNamespace(platform="gpu")])
    monkeypatch.setattr(hardware, "free_bytes", lambda device: 10**11)
    monkeypatch.setattr(hardware, "free_host_bytes", lambda: 10**8)
    mdps = [uj.envs.garnet(64, 4, 4, seed=seed) for seed in range(4)]
    block = Job([Cell(mdp, uj.UCBVI(), place) for place, mdp in enumerate(mdps)], 10, 256).blocks[0]
    world = mdp_tables.on_host([mdps[index] for index in block.cells], block.config)
    assert block.config.mixed and sum(table.nbytes for table in jax.tree.leaves(world)) < 10**8 / 2


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/slurm/job_7/step_0\n", {"slurm/job_7/memory.max": "{}", "slurm/job_7/step_0/memory.max": "max"}),
        ("5:cpu,cpuacct:/other\n4:memory:/slurm/job_7\n", {"memory/slurm/job_7/memory.limit_in_bytes": "{}"}),
        ("4:memory:/docker/not-mounted-inside\n0::/\n", {"memory/memory.limit_in_bytes": "{}"}),
    ],
    ids=["version 2", "version 1", "container"],
)
def test_a_schedulers_memory_limit_is_kept(membership, limits, tmp_path, monkeypatch):
    cells = [Cell(uj.envs.garnet(300, 8, 100), uj.UCBVI())]
    needed = Job(cells, 10, 1, device="cpu").bytes
    limit = hardware.psutil.Process().memory_info().rss + needed // 2
    for name, text in {"membership": membership, **limits}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text.format(f"{limit}\n"))
    monkeypatch.setattr(hardware, "OWN_GROUPS", tmp_path / "membership")
    monkeypatch.setattr(hardware, "GROUPS", tmp_path)
    with pytest.raises(ValueError, match="free"):
        Job(cells, 10, 1, device="cpu")


LARGE = ["run", "garnet:states=300,actions=20", "--horizon", "1000", "--episodes", "10", "--runs", "64"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these limits")
@pytest.mark.parametrize(
    ("limit", "cause"),
    [("-v 1000000", "`ulimit -v` allows 1.0 GB, and JAX"), ("-d 300000", "`ulimit -d`"), ("-v 3000000", "are free")],
)
def test_a_job_past_a_ulimit_ends_in_one_line(limit, cause):
    on_one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0))), sys.executable, "-m", "ucbvi_jax", *LARGE]
    command = ["sh", "-c", f'ulimit {limit}; exec "$@"', "sh", *on_one_core]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 2 and len(done.stderr.splitlines()) == 1, done.stderr
    assert cause in done.stderr and f"ulimit {limit[:2]}" in done.stderr


@pytest.mark.parametrize("error", [MemoryError(), jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: 7 bytes")])
def test_memory_that_runs_out_midway_is_named(error, monkeypatch):
    monkeypatch.setattr(mdp_tables, "on_host", mock.Mock(side_effect=error))
    with pytest.raises(ValueError, match="ran out of memory"):
        uj.simulate(uj.envs.chain(2), uj.Uniform(), 2)


def test_auto_leaps_on_the_cpu_though_there_is_a_gpu(monkeypatch):
    asked, cpus = [], jax.local_devices(backend="cpu")
    monkeypatch.setenv("SLURM_JOB_GPUS", "0")
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(jax, "local_devices", lambda backend: asked.append(backend) or cpus)
    for options in {"leap": 0.01}, {}, {"leap": 0.01, "device": "gpu"}:
        Job([Cell(uj.envs.chain(2), uj.UCBVI())], 10, 1, **options)
    assert asked == ["cpu", "gpu", "gpu"]
    asked.clear()
    study = uj.studies.Study(envs=["chain"], agents=["uniform"], episodes=10, runs=1, leap=0.01)
    uj.studies.preview(study)
    assert Runner(study, None, "auto", 1).platform == "cpu" and set(asked) == {"cpu"}
