"""A study's folder. Reading it needs neither the study file, nor the user's code, nor JAX."""

import contextlib
import errno
import hashlib
import json
import logging
import os
import time
import traceback
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeGuard, TypeVar

from ucbvi_jax import results
from ucbvi_jax.files import atomic_write
from ucbvi_jax.results import Result
from ucbvi_jax.studies.cells import CellStatus, Status, StudyCell, printable
from ucbvi_jax.studies.provenance import origin_of

FORMAT_VERSION = 2
RETRY_SECONDS = (0.1, 0.5, 2)  # before each new attempt at a read

log = logging.getLogger(__name__)
Content = TypeVar("Content")


class Index(NamedTuple):
    """What study.json holds. Format 1 lacks the last two fields, and the defaults say what it meant."""

    title: str
    cells: list[StudyCell]
    versions: str = ""  # those that worked out the cells' identities
    seed_stride: int = 1  # an environment's seed s gives the MDPs whose own seeds count from s times this


class DamagedFile(ValueError):
    pass


class Store:
    """Files are named by their cell's key and written whole, so processes can share a folder without locks."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        self.index = self.folder / "study.json"

    def result_path(self, cell: StudyCell) -> Path:
        # pandas turns a folder named column=value into a column.
        return self.folder / "results" / f"key={cell.key}" / "regret.parquet"

    def failure_path(self, cell: StudyCell) -> Path:
        return self.folder / "failures" / f"{cell.key}.txt"

    def result_paths(self) -> list[Path]:
        return sorted(self.folder.glob("results/key=*/regret.parquet"))

    def write_index(self, title: str, cells: Sequence[StudyCell], versions: str = "", seed_stride: int = 1) -> None:
        """Make these the folder's cells. Every list that it has ever had stays in history/."""
        index = Index(title, list(cells), versions, seed_stride)
        text = json.dumps({"format": FORMAT_VERSION, **index._asdict()}, indent=1, default=vars).encode()
        for path in (self.folder / "history" / f"{hashlib.sha256(text).hexdigest()[:20]}.json", self.index):
            if not path.exists() or patiently(path.read_bytes) != text:
                with atomic_write(path) as file:
                    file.write(text)

    def read_index(self) -> Index:
        if not self.index.exists():
            raise ValueError(f"{self.folder} holds no study: it lacks study.json")
        return _read_index(self.index)

    def current_index(self) -> Index | None:
        """None if there is none that can be used. A folder of a newer format is refused."""
        with contextlib.suppress(DamagedFile, FileNotFoundError):
            return _read_index(self.index)
        return None

    def history(self) -> list[Index]:
        indexes = []
        for path in sorted(self.folder.glob("history/*.json")):
            with contextlib.suppress(DamagedFile):  # the worst that can follow is that a cell runs again
                indexes.append(_read_index(path))
        return indexes

    def check_index(self) -> None:
        """Before writing: refuse a folder of a newer format, and move a damaged index out of harm's way."""
        try:
            if self.index.exists():
                self.read_index()
        except DamagedFile as error:
            self._set_aside(self.index, error)

    def read(self, cell: StudyCell, tables: bool = False) -> Result | None:
        """All the stored runs of a cell, which may be more or fewer than the study asks for.

        Measures that are tables can be thousands of times larger than the rest, so they come only with `tables`.
        """
        path = self.result_path(cell)
        try:
            result = patiently(lambda: _load(path, tables))
        except FileNotFoundError:
            return None
        if result.settings.get("key") != cell.key:
            raise DamagedFile(f"{path} holds the results of another cell")
        return result

    def read_sound(self, cell: StudyCell, tables: bool = False) -> Result | None:
        """`read`, for a sweep. A damaged file is set aside, not deleted."""
        try:
            return self.read(cell, tables)
        except DamagedFile as error:
            self._set_aside(self.result_path(cell), error)
            return None

    def record_failure(self, cell: StudyCell, error: Exception) -> None:
        text = "\n\n".join([cause(error), str(cell), "".join(traceback.format_exception(error))])
        with atomic_write(self.failure_path(cell)) as file:
            file.write(text.encode(errors="replace"))
        log.warning("failed: %s (see %s)", cell, self.failure_path(cell))

    def survey(self, title: str, cells: Sequence[StudyCell], keep: bool = False, tables: bool = False) -> Status:
        """`keep` puts the results in the outcomes, and `tables` includes the measures that are tables."""
        outcomes, origins = [], {}
        for cell in cells:
            outcome = self._outcome(cell, tables)
            if outcome.result:
                origins[cell.key] = str(origin_of(outcome.result))
            outcomes.append(outcome if keep else outcome._replace(result=None))
        earlier = set(self.result_paths()) - {self.result_path(cell) for cell in cells}
        return Status(printable(title), outcomes, len(earlier), origins)

    def _outcome(self, cell: StudyCell, tables: bool) -> CellStatus:
        try:
            result = self.read(cell, tables)
        except DamagedFile as error:
            return CellStatus(cell, "damaged", printable(str(error)))
        if result and stored_runs(result) >= cell.runs:
            return CellStatus(cell, "done", "", results.with_runs([(result, slice(cell.runs))]))
        try:
            failure = self.failure_path(cell).read_text("utf-8", "replace")
            return CellStatus(cell, "failed", printable(failure.partition("\n")[0]))
        except FileNotFoundError:
            return CellStatus(cell, "missing", f"{stored_runs(result):,} of {cell.runs:,} runs" if result else "")

    def _set_aside(self, path: Path, error: Exception) -> None:
        aside = self.folder / "damaged" / f"{uuid.uuid4().hex[:8]}-{path.name}"
        aside.parent.mkdir(exist_ok=True)
        with contextlib.suppress(FileNotFoundError):  # another process was quicker
            path.rename(aside)
            log.warning("%s; it was moved to %s and is being made again", error, aside)


def patiently(read: Callable[[], Content]) -> Content:
    """A network file system can fail a read that succeeds a moment later."""
    for seconds in RETRY_SECONDS:
        try:
            return read()
        except (FileNotFoundError, PermissionError):
            raise
        except OSError:
            time.sleep(seconds)
    return read()


def is_read_error(error: BaseException | None) -> TypeGuard[OSError]:
    """Whether the file system failed, rather than the file's content being wrong."""
    # Arrow's own errors have no number. EINVAL is a seek to an offset that makes no sense.
    return isinstance(error, OSError) and error.errno not in (None, errno.EINVAL)


def _load(path: Path, tables: bool) -> Result:
    """Raises `DamagedFile` if the content is wrong, and `OSError` if it could not be had."""
    try:
        return results.load(path, tables)
    except ValueError as error:
        if is_read_error(reason := error.__cause__):
            raise OSError(reason.errno, reason.strerror, str(path)) from error
        raise DamagedFile(str(error)) from error


def _read_index(path: Path) -> Index:
    try:
        fields = json.loads(patiently(path.read_bytes))
        if (version := fields["format"]) <= FORMAT_VERSION:
            later = {name: fields[name] for name in Index._field_defaults if name in fields}
            return Index(fields["title"], [StudyCell(**cell) for cell in fields["cells"]], **later)
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedFile(f"{path} is damaged ({error}), and only a sweep can rewrite it") from error
    raise ValueError(f"{path} has format {version}, which needs a newer ucbvi_jax")


def cause(error: Exception) -> str:
    """One line."""
    return printable(f"{type(error).__name__}: {error}".strip().splitlines()[0])


def stored_runs(result: Result | None) -> int:
    return result.capped.shape[-1] if result else 0


def status(folder: str | os.PathLike[str]) -> Status:
    """Which cells of the study in `folder` are done, failed, damaged or missing. Checksums are verified."""
    return _survey(Store(folder), keep=False, tables=False)


def load(folder: str | os.PathLike[str], *, tables: bool = True) -> Status:
    """The `status` of `folder`, with the `Result` of each finished cell in `.outcomes`.

    `tables=False` leaves out the measures that are tables, such as "visits", which can fill the memory.
    """
    return _survey(Store(folder), keep=True, tables=tables)


def _survey(store: Store, keep: bool, tables: bool) -> Status:
    index = store.read_index()
    return store.survey(index.title, index.cells, keep, tables)
