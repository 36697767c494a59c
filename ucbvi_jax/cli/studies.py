"""Commands for studies: sweep, status and report."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from ucbvi_jax import checks
from ucbvi_jax.cli.common import Device, Json, print_json, say

if TYPE_CHECKING:
    from ucbvi_jax.studies.cells import Status

Folder = Annotated[Path, Argument(help="The folder that a sweep wrote.")]
MOST_LINES = 20  # of each state


def sweep(
    study: Annotated[Path, Argument(help="A TOML study file.")],
    out: Annotated[Path | None, Option(help="The study's folder.  [default: out/ and the file's name]")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="List the cells and their memory, and run nothing.")] = False,
    shard: Annotated[str, Option(help="i/n runs part i of n, counted from 1.")] = "1/1",
    executor: Annotated[str, Option(help="local, or slurm to submit a job array.")] = "local",
    device: Device = "auto",
    checkpoint_seconds: Annotated[float, Option(help="Time between checkpoints inside a long cell.")] = 30,
    as_json: Json = False,
) -> None:
    """Run the cells of a study that its folder lacks. Exits with 1 if a cell fails."""
    checks.one_of("executor", executor, ("local", "slurm"))
    from ucbvi_jax import studies

    out = out or Path("out") / study.stem
    logging.basicConfig(format="%(message)s", handlers=[_Say()])
    logging.getLogger("ucbvi_jax").setLevel(logging.INFO)
    if dry_run:
        _print_preview(study, out, shard, device, as_json)
    elif executor == "slurm":
        if shard != "1/1":
            raise ValueError("Slurm chooses the shards itself: set shards under [slurm] in the study file")
        jobs = studies.submit(study, out, device=device, checkpoint_seconds=checkpoint_seconds)
        say(f"submitted; logs go to {out / 'slurm'}" if jobs else "every cell is done: nothing was submitted")
        if as_json:
            print_json({"jobs": jobs})
        else:
            print(*jobs, sep="\n")
    else:
        found = studies.sweep(study, out, shard=shard, device=device, checkpoint_seconds=checkpoint_seconds)
        say(f"results are in {out}")
        _print_status(found, as_json, notes=[])  # the sweep has logged them
        raise Exit(0 if found.complete else 1)


def status(folder: Folder, as_json: Json = False) -> None:
    """Show which cells of a study are done, failed, damaged and missing."""
    from ucbvi_jax import studies

    found = studies.status(folder)
    _print_status(found, as_json, found.notes)


def report(
    folder: Folder,
    figures: Annotated[int, Option(help="The most figures of each kind.")] = 6,
    as_json: Json = False,
) -> None:
    """Write a study's HTML page, PDF figures, and tables in LaTeX and CSV."""
    from ucbvi_jax import studies
    from ucbvi_jax.studies.reporting import findings
    from ucbvi_jax.studies.reporting.page import write
    from ucbvi_jax.studies.reporting.tables import unmatched_agents

    found = studies.load(folder, tables=False)
    page, fits = write(found, folder, figures), findings.fits(findings.finished(found.outcomes))
    say(f"wrote {page}, with the figures and tables beside it")
    notes = [*found.notes, *unmatched_agents(found)]
    if as_json:
        slopes = [
            {"name": fit.name, "slopes": [slope._asdict() for slope in fit.slopes], "notes": fit.notes} for fit in fits
        ]
        print_json({"page": str(page), **_summary(found), "notes": notes, "fits": slopes})
    else:
        print(found if found.complete else f"partial: {found}", *notes, *fits, sep="\n")


def _print_preview(study: Path, out: Path, shard: str, device: str, as_json: bool) -> None:
    from ucbvi_jax import studies

    cells = studies.preview(study, shard, device, out)
    if as_json:
        rows = [vars(cell) | {"error" if isinstance(need, str) else "bytes": need} for cell, need in cells]
        print_json({"cells": rows})
    else:
        for cell, need in cells:
            memory = f"cannot run: {need}" if isinstance(need, str) else checks.readable_bytes(need)
            print(f"{cell}, {cell.mdps:,} x {cell.runs:,} runs: {memory}")
        episodes = sum(cell.mdps * cell.runs * cell.episodes for cell, _ in cells)
        most = checks.readable_bytes(max((need for _, need in cells if not isinstance(need, str)), default=0))
        tuning = ", besides tuning" if any(cell.tuned for cell, _ in cells) else ""
        print(f"{len(cells):,} cells, {episodes:,} episodes in all{tuning}; the largest job needs {most} of memory")
    raise Exit(int(any(isinstance(need, str) for _, need in cells)))


def _print_status(found: Status, as_json: bool, notes: list[str]) -> None:
    if as_json:
        cells = [
            {"key": cell.key, "name": str(cell), "state": state, "detail": detail}
            | {"origin": found.origins.get(cell.key), "unchecked": bool(cell.unchecked)}
            for cell, state, detail, _ in found.outcomes
        ]
        print_json({**_summary(found), "cells": cells})
        return
    print(found, *notes, sep="\n")
    for state in ("failed", "damaged", "missing"):
        outcomes = [outcome for outcome in found.outcomes if outcome.state == state]
        for cell, _, detail, _ in outcomes[:MOST_LINES]:
            print(f"{state}: {cell}" + (f": {detail}" if detail else ""))
        if len(outcomes) > MOST_LINES:
            print(f"{state}: {len(outcomes) - MOST_LINES:,} more, which --json lists")
    if found.earlier:
        print(f"{found.earlier:,} results of earlier settings are kept, and not used")


def _summary(found: Status) -> dict[str, Any]:
    return {"complete": found.complete, **found.counts, "earlier": found.earlier, "notes": found.notes}


class _Say(logging.Handler):
    """Looks up standard error for each line, because the progress bar replaces it to keep lines above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        say(self.format(record))
