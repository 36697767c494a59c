"""Checkpoints inside long cells. Each cell has its own NumPy archives, with one row for each run in them."""

import collections
import contextlib
import dataclasses
import logging
import shutil
import threading
import time
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ucbvi_jax.engine.runtime.blocks import Block
from ucbvi_jax.engine.runtime.saving import Saved
from ucbvi_jax.files import atomic_write
from ucbvi_jax.studies.cells import StudyCell
from ucbvi_jax.studies.hashing import digest
from ucbvi_jax.studies.provenance import Origin
from ucbvi_jax.studies.store import is_read_error, patiently

FORMAT_VERSION = 2
SECONDS = 30.0  # between checkpoints, by default
LABELS = ("kind", "places", "numbers")  # the arrays of a file that say whose rows it holds
TRIAL = "trying-"  # begins the name of each folder that holds runs made to tune a cell

log = logging.getLogger(__name__)


class _Run(NamedTuple):
    folder: Path  # its cell's
    kind: str  # a hash of what its state is good for: a file format, an origin and a way of rounding
    place: int  # of its MDP in the cell
    number: int


class _Latest(NamedTuple):
    path: Path
    done: int


class CheckpointFolder:
    """The engine's `Checkpoints` for a job of these cells.

    A file that is damaged or cannot be written does not stop the job. A read error does, since the job would
    otherwise start those runs again and overwrite a sound file.
    """

    def __init__(
        self, study_folder: Path, cells: Sequence[StudyCell], origin: Origin, seconds: float, began: float | None = None
    ) -> None:
        """`began` is the `time.monotonic()` at which the work began, if this job is not its first."""
        self.origin, self.seconds = origin, seconds
        # The engine has a cell of its own for each MDP.
        self._owners = [(_folder(study_folder, cell), place) for cell in cells for place in range(cell.mdps)]
        self._latest: dict[_Run, _Latest] = {}  # where the furthest state of each run is
        self._lock = threading.Lock()
        for cell in cells:
            for path in sorted(_folder(study_folder, cell).glob("*.npz")):
                if header := _read(path, (*LABELS, "done")):
                    self._note(path, _runs_in(path, header), header["done"])
        self._began = time.monotonic() if began is None else began

    def progress(self, block: Block) -> np.ndarray:
        with self._lock:
            return np.array([self._done(run) for run in self._saved_runs(block)])

    def load(self, block: Block) -> Saved | None:
        rows_by_path = collections.defaultdict(list)
        with self._lock:
            runs = self._saved_runs(block)
            if not all(run in self._latest for run in runs):
                return None
            for row, run in enumerate(runs):
                rows_by_path[self._latest[run].path].append(row)
        pieces = []
        for path, own in rows_by_path.items():
            if not (arrays := _read(path)):
                return None
            rows = {run: row for row, run in enumerate(_runs_in(path, arrays))}
            wanted = [rows[runs[row]] for row in own]
            pieces.append({name: array[wanted] for name, array in arrays.items() if name not in LABELS})
        if any(piece.keys() != pieces[0].keys() for piece in pieces):
            return None  # another process has finished some of these runs meanwhile
        order = np.argsort(np.concatenate(list(rows_by_path.values())))
        return {name: np.concatenate([piece.pop(name) for piece in pieces])[order] for name in list(pieces[0])}

    def save(self, block: Block, saved: Saved) -> None:
        if time.monotonic() - self._began < self.seconds:
            return  # a finished block of a job this young is quicker to redo than to write
        runs, rows_by_folder = self._runs(block), collections.defaultdict(list)
        for row, run in enumerate(runs):
            rows_by_folder[run.folder].append(row)
        for own in rows_by_folder.values():
            try:
                self._write([runs[row] for row in own], {name: array[own] for name, array in saved.items()})
            except FileNotFoundError:
                pass  # another process has finished this cell and removed its folder
            except OSError as error:
                log.warning("no checkpoint was written: %s", error)

    def _write(self, runs: list[_Run], saved: Saved) -> None:
        """A file is named after its runs, so it replaces their last one. Files that it makes useless are deleted."""
        labels = {"kind": runs[0].kind, "places": [run.place for run in runs], "numbers": [run.number for run in runs]}
        path = runs[0].folder / f"{digest(labels)}.npz"
        with atomic_write(path) as file:
            np.savez(file, **labels, **saved)  # type: ignore[arg-type]
        with self._lock:
            earlier = {self._latest[run].path for run in runs if run in self._latest} - {path}
            self._note(path, runs, saved["done"])
            unused = earlier - {latest.path for latest in self._latest.values()} if earlier else earlier
        for old in unused:
            old.unlink(missing_ok=True)

    def _note(self, path: Path, runs: list[_Run], progress: np.ndarray) -> None:
        for run, done in zip(runs, progress.tolist(), strict=True):
            if run not in self._latest or self._latest[run].done <= done:
                self._latest[run] = _Latest(path, done)

    def _done(self, run: _Run) -> int:
        return self._latest[run].done if run in self._latest else 0

    def _saved_runs(self, block: Block) -> list[_Run]:
        """The block's runs, each under the kind in which it has got furthest.

        MDPs share blocks only if they have few runs, so a change in the number of runs can change the kind. The state
        is laid out alike in both, and they differ only in rounding.
        """
        other = block._replace(config=dataclasses.replace(block.config, mixed=not block.config.mixed))
        return [max(pair, key=self._done) for pair in zip(self._runs(block), self._runs(other), strict=True)]

    def _runs(self, block: Block) -> list[_Run]:
        kind = digest([FORMAT_VERSION, self.origin, block.config.arithmetic])
        owners = [self._owners[cell] for cell in block.cells[: block.used]]
        numbers = block.numbers[: block.used].tolist()
        return [_Run(folder, kind, place, number) for (folder, place), number in zip(owners, numbers, strict=True)]


def remove_if_stored(study_folder: Path, cell: StudyCell) -> None:
    """Delete the checkpoints of a finished cell, unless they hold runs beyond those that it asks for.

    The runs that tuned it do not count, since its result holds the scale that they chose.
    """
    folder = _folder(study_folder, cell)
    paths = [path for path in folder.rglob("*.npz") if not path.parent.name.startswith(TRIAL)]
    with contextlib.suppress(OSError):  # a file that cannot be read now may hold such runs
        headers = [_read(path, ["numbers"]) for path in paths]
        if all(header["numbers"].max() < cell.runs for header in headers if header):
            shutil.rmtree(folder)


def remove_if_empty(study_folder: Path) -> None:
    with contextlib.suppress(OSError):
        (study_folder / "checkpoints").rmdir()


def _folder(study_folder: Path, cell: StudyCell) -> Path:
    return study_folder / "checkpoints" / cell.identity


def _runs_in(path: Path, arrays: Saved) -> list[_Run]:
    pairs = zip(arrays["places"].tolist(), arrays["numbers"].tolist(), strict=True)
    return [_Run(path.parent, str(arrays["kind"]), place, number) for place, number in pairs]


def _read(path: Path, names: Sequence[str] | None = None) -> Saved | None:
    """The named arrays of a file, or all of them. None if it is gone or damaged."""

    def arrays() -> Saved:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():
                raise ValueError("its checksum is wrong")
        with np.load(path, allow_pickle=False) as archive:
            return {name: archive[name] for name in names or archive}

    try:
        return patiently(arrays)
    except FileNotFoundError:
        return None
    except Exception as error:  # zipfile has no single error for damaged input
        if is_read_error(error):
            raise
        log.warning("%s is damaged (%s); its runs start again", path, error)
        return None
