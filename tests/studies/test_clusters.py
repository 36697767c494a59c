"""Slurm, GPUs and containers, as mocks. scripts/check_slurm.py runs a real Slurm."""

import dataclasses
import os
import pickle
import subprocess
import sys
import types
from pathlib import Path

import jax
import pytest
from sweeps import STUDY

import ucbvi_jax as uj
from ucbvi_jax.engine import Cell, Job
from ucbvi_jax.engine.runtime import hardware

REASON = "Backend 'cuda' failed to initialize: the driver is too old"


@pytest.fixture
def submit(tmp_path, monkeypatch):
    """Submits to an sbatch that accepts everything, and returns the batch script."""
    for name in ("sbatch", "srun"):
        (tmp_path / name).write_text("#!/bin/sh\necho Submitted batch job 7\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    def submit(folder="out", **options):
        uj.studies.submit(dataclasses.replace(STUDY, slurm=options), tmp_path / folder)
        return (tmp_path / folder / "slurm" / "7_submission.sh").read_text()

    return submit


@pytest.fixture
def broken_gpu(monkeypatch):
    devices = jax.local_devices

    def local_devices(backend):
        if backend != "cpu":
            raise RuntimeError(REASON if backend == "cuda" else "Unknown backend")
        return devices(backend=backend)

    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    monkeypatch.setattr(jax, "local_devices", local_devices)


def test_a_shard_is_one_task_with_all_its_cores_that_may_be_requeued(submit):
    script = submit(cpus_per_task=2, setup="module load cuda", srun_args="--cpu-bind=cores --comment 'a b'")
    lines = script.splitlines()
    assert {"#SBATCH --ntasks-per-node=1", "#SBATCH --requeue", "module load cuda"} <= set(lines)
    assert "--cpus-per-task=2 --cpu-bind=cores --comment 'a b' " in next(x for x in lines if x.startswith("srun"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"partiton": "gpu"}, "Did you mean 'partition'"),
        ({"partition": ["a", "b"]}, "partition.*one line of text"),
        ({"job_name": "a\nrm x"}, "job_name.*one line of text"),
        ({"mem": 1.5}, "mem.*whole number"),
        ({"gres": True}, "gres"),
        ({"time": "01:00:00"}, "minutes"),
        ({"cpus_per_task": 0}, "cpus_per_task"),
        ({"array_parallelism": "4"}, "array_parallelism"),
        ({"setup": [1]}, "setup.*list of texts"),
        ({"srun_args": "'open"}, "srun_args"),
        ({"additional_parameters": "--exclusive"}, "must be a table"),
        ({"additional_parameters": {"ntasks": 4}}, "each shard is one task"),
        ({"folder": "run%j"}, "misread the '%'"),
    ],
    ids=str,
)
def test_bad_options_are_refused_before_anything_is_written(submit, tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        submit(**options)
    assert {path.name for path in tmp_path.iterdir()} == {"sbatch", "srun"}


@pytest.mark.parametrize(
    "options", [{"gres": "gpu:a100:1"}, {"gpus_per_node": 1}, {"additional_parameters": {"gpus-per-task": 1}}], ids=str
)
def test_a_task_that_asked_for_a_gpu_and_got_none_fails_with_the_reason(
    submit, tmp_path, monkeypatch, broken_gpu, options
):
    submit(shards=1, **options)
    monkeypatch.setattr("logging.Logger.addHandler", lambda *arguments: None)
    task = pickle.loads((tmp_path / "out/slurm/7_submitted.pkl").read_bytes())
    with pytest.raises(ValueError, match=REASON):
        task.result()
    assert all(REASON in outcome.detail for outcome in uj.studies.status(tmp_path / "out").outcomes)


def test_a_task_imports_the_code_beside_its_study(submit, tmp_path, monkeypatch):
    source = tmp_path / "ideas.py"
    source.write_text("def earned(snapshot):\n    return snapshot.rewards.sum()")
    study = dataclasses.replace(STUDY, agents=["uniform"], measures=["ideas.earned"], home=tmp_path)
    uj.studies.submit(study, tmp_path / "out")
    monkeypatch.setattr("logging.Logger.addHandler", lambda *arguments: None)
    task = pickle.loads((tmp_path / "out/slurm/7_submitted.pkl").read_bytes())
    source.write_text(source.read_text().replace("sum", "max"))
    with pytest.raises(ValueError, match="not what it was when the study was submitted"):
        task.result()


def test_a_handwritten_job_with_a_gpu_does_not_fall_back_either(monkeypatch, broken_gpu):
    monkeypatch.setenv("SLURM_GPUS_ON_NODE", "0")
    assert hardware.find_devices("auto")[0].platform == "cpu"
    monkeypatch.setenv("SLURM_JOB_GPUS", "0")
    with pytest.raises(ValueError, match=REASON):
        hardware.find_devices("auto")
    assert hardware.find_devices("cpu")[0].platform == "cpu"


@pytest.mark.parametrize("stats", [None, {"bytes_in_use": 0}])
def test_an_allocator_without_statistics(monkeypatch, stats):
    gpu = types.SimpleNamespace(platform="gpu", memory_stats=lambda: stats)
    monkeypatch.setattr(hardware, "find_devices", lambda choice: [gpu])
    job = Job([Cell(uj.envs.garnet(64, 4, 16), uj.UCBVI())], 10, 100_000)
    assert len(job.blocks) > 1 and job.blocks[0].bytes < hardware.UNREPORTED_BYTES


CONTAINERS = {
    "version 2": {
        "membership": "0::/pod/own\n",
        "pod/own/memory.max": "max",
        "pod/own/cpu.max": "max 100000",
        "pod/memory.max": "9000",
        "pod/memory.current": "8000",
        "pod/memory.stat": "anon 5000\nactive_file 1000\ninactive_file 2000\n",
        "pod/cpu.max": "250000 100000",
    },
    "version 1": {
        "membership": "4:memory:/docker/own\n3:cpu,cpuacct:/docker/own\n",
        "memory/memory.limit_in_bytes": "9000",
        "memory/memory.usage_in_bytes": "8000",
        "memory/memory.stat": "inactive_file 1\ntotal_active_file 1000\ntotal_inactive_file 2000\n",
        "cpu,cpuacct/docker/cpu.cfs_quota_us": "-1",
        "cpu,cpuacct/docker/cpu.cfs_period_us": "100000",
        "cpu,cpuacct/cpu.cfs_quota_us": "250000",
        "cpu,cpuacct/cpu.cfs_period_us": "100000",
    },
}


@pytest.mark.parametrize("version", CONTAINERS)
def test_a_containers_other_processes_and_cpu_quota_count(tmp_path, monkeypatch, version):
    for name, text in CONTAINERS[version].items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(hardware, "OWN_GROUPS", tmp_path / "membership")
    monkeypatch.setattr(hardware, "GROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64), raising=False)
    assert (hardware.free_host_bytes(), hardware.cores()) == (4000, 3)


@pytest.mark.skipif(not os.environ.get("UCBVI_TEST_SLURM"), reason="starts Slurm as root; set UCBVI_TEST_SLURM=1")
def test_a_real_slurm():
    subprocess.run([sys.executable, Path(__file__).parents[2] / "scripts" / "check_slurm.py"], check=True)
