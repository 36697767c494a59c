"""Time studies: `overhead` for a 27-cell sweep, `large` for a resumed sweep, status and report on 1,000 cells."""

import argparse
import dataclasses
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from ucbvi_jax import studies
from ucbvi_jax.engine import Job
from ucbvi_jax.engine.runtime import programs
from ucbvi_jax.studies.planning import plan
from ucbvi_jax.studies.store import Store

EXAMPLE = Path(__file__).parents[1] / "examples" / "sah.toml"


def overhead(folder: Path, episodes: int | None) -> None:
    """The share of this process's life, start-up included, in which the engine was neither compiling nor simulating."""
    spans, run = [], Job.run

    def timed(job, *arguments):
        began = time.time()
        outcome = run(job, *arguments)
        spans.append((began, time.time()))
        return outcome

    Job.run = timed
    study = studies.Study.from_file(EXAMPLE)
    print(studies.sweep(dataclasses.replace(study, episodes=episodes or study.episodes), folder, device="cpu"))
    total, busy, reached = time.time() - psutil.Process().create_time(), 0.0, 0.0
    for began, ended in sorted(spans):  # jobs overlap
        busy, reached = busy + max(0, ended - max(began, reached)), max(reached, ended)
    print(
        f"{total:.1f} s in all, {programs.compiled.seconds:.1f} s compiling, {1 - busy / total:.1%} outside the engine"
    )
    print(f"the shortest job took {min(ended - began for began, ended in spans):.1f} s")
    print(*studies.slopes(folder), sep="\n")


def large(folder: Path) -> None:
    """Simulates ten agents at one size, and fills 100 sizes with copies: only reading the files is timed."""
    agents = [{"name": "ucbvi", "scale": [0.002 * step for step in range(1, 11)]}]
    small = studies.Study([{"name": "garnet", "states": 4, "actions": 2, "horizon": 4}], agents, 2000, 32)
    studies.sweep(small, folder / "small")
    samples = {outcome.cell.agent: outcome.result for outcome in studies.load(folder / "small").outcomes}
    sizes = {"states": [4, 6, 8, 12, 16], "actions": [2, 3, 4, 6, 8], "horizon": [2, 4, 8, 16]}
    study = dataclasses.replace(small, envs=[{"name": "garnet", **sizes}])
    cells = [work.cell for work in plan(study)]
    store = Store(folder / "large")
    store.write_index("Timing only: the curves are copies", cells)
    for cell in cells:
        sample = samples[cell.agent]
        copy = dataclasses.replace(
            sample, regret=sample.regret * sum(cell.sizes), settings=sample.settings | {"key": cell.key}
        )
        copy.save(store.result_path(cell))
    began = time.perf_counter()
    status = studies.sweep(study, store.folder)
    print(f"a sweep with nothing left to do, without start-up: {time.perf_counter() - began:.1f} s ({status})")
    for command in ("status", "report"):
        began = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", "ucbvi_jax", command, store.folder], capture_output=True, check=True
        )
        print(f"{command}: {time.perf_counter() - began:.1f} s ({done.stdout.decode().splitlines()[0]})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["overhead", "large"])
    parser.add_argument("--episodes", type=int, help="for overhead, in place of the example's")
    parser.add_argument("--out", type=Path, help="a new folder to keep the results in")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = options.out or Path(name)
        overhead(folder, options.episodes) if options.what == "overhead" else large(folder)


if __name__ == "__main__":
    main()
