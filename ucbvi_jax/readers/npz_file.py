"""MDPs in .npz archives: a user's tables under any names, or the outcome columns that `write_npz` stores."""

import contextlib
import dataclasses
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ucbvi_jax import checks
from ucbvi_jax.files import atomic_write
from ucbvi_jax.grid_map import GridMap
from ucbvi_jax.mdp import MAX_DENSE_ENTRIES, MDP
from ucbvi_jax.readers import settings, unread
from ucbvi_jax.readers.arrays import from_arrays
from ucbvi_jax.readers.columns import COLUMNS
from ucbvi_jax.readers.outcomes import from_outcomes, to_columns
from ucbvi_jax.readers.termination import MAX_TERMINAL_PAIRS

FORMAT_KEY, FORMAT_VERSION = "ucbvi_mdp_format", 1
MAX_ARRAY_BYTES = 8 * MAX_DENSE_ENTRIES
SCALARS = ("states", "actions", "horizon", "noise", "noise_scale", "name")
USUAL_NAMES = {
    "transitions": "p t transition transitions transition_probabilities transition_matrix next_state next_states",
    "rewards": "r reward rewards",
    "horizon": "h horizon",
    "start": f"{unread.START_NAMES} {unread.START_SYMBOLS}",
    "available": "available action_mask",
    "layout": "layout",
    "reward_layout": "reward_layout",
    "terminal": unread.TERMINAL_NAMES,
    "terminal_pays": "terminal_pays",
    "discount": unread.DISCOUNT_NAMES,
}
TABLE_OPTIONS = {"transitions", "rewards", "available", "layout", "reward_layout"}
APPLIED_DISCOUNT = "applied_discount"  # in an export, whose rewards already have it
MAP_ROWS, MAP_MOVES = "map_rows", "map_moves"
OPTIONAL = ("stage", "state_names", "action_names", APPLIED_DISCOUNT, MAP_ROWS, MAP_MOVES)
WAYS = {
    "terminal": "If it gives the states that end the episode, pass terminal={name!r}",
    "start": "If it is the first state, or one probability for each state, pass start={name!r}",
    "discount": "If it is the discount, pass discount={name!r}",
    "available": "If it is True where an action is available, pass available={name!r}",
}


def read_npz(
    path: Path,
    /,
    horizon: int | str | None = None,
    *,
    transitions: str | None = None,
    rewards: str | None = None,
    available: Any = None,
    layout: str | None = None,
    reward_layout: str | None = None,
    ignore: str | Sequence[str] = (),
    **options: Any,
) -> MDP:
    """See `MDP.from_file`."""
    given = {"horizon": horizon, "transitions": transitions, "rewards": rewards, "available": available}
    given |= {"layout": layout, "reward_layout": reward_layout, **options}
    given = {key: value for key, value in given.items() if value is not None}
    with _refusing_damage(), zipfile.ZipFile(path) as file:
        archive = _Archive(file, ignore)
        if FORMAT_KEY in archive.shapes:
            return _read_export(archive, given)
        return _read_tables(archive, {"name": path.stem, **given})


def write_npz(mdp: MDP, path: Path) -> None:
    columns = to_columns(mdp)
    listed = ~np.isin(columns["state"], mdp.terminal)
    if not listed.any() or np.count_nonzero(~listed) > MAX_TERMINAL_PAIRS:  # more than reading would fill in
        listed[:] = True
    arrays: dict[str, Any] = {key: column[listed] for key, column in columns.items()}
    for key in (*SCALARS, "start", "reward_range", "state_names", "action_names"):
        if getattr(mdp, key) is not None:
            arrays[key] = getattr(mdp, key)
    if mdp.discount < 1:
        arrays[APPLIED_DISCOUNT] = mdp.discount
    if mdp.map:
        arrays |= {MAP_ROWS: mdp.map.rows, MAP_MOVES: mdp.map.moves}
    with atomic_write(path) as file:
        np.savez_compressed(file, **{FORMAT_KEY: FORMAT_VERSION, **arrays})


class _Archive:
    """Checks what every array declares before any is loaded."""

    def __init__(self, file: zipfile.ZipFile, ignore: str | Sequence[str]) -> None:
        self._file = file
        members = {m.filename.removesuffix(".npy"): m for m in file.infolist() if m.filename.endswith(".npy")}
        ignored = unread.ignored(ignore, list(members))
        self.shapes = {name: self._checked_shape(member) for name, member in members.items() if name not in ignored}

    def __getitem__(self, name: str) -> Any:
        if name not in self.shapes:
            raise ValueError(f"it has no array {name!r}. {self.contents()}")
        with self._file.open(f"{name}.npy") as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
        return array.item() if array.ndim == 0 else array

    def contents(self) -> str:
        return f"It holds {', '.join(f'{name} {shape}' for name, shape in self.shapes.items()) or 'no arrays'}."

    def _checked_shape(self, member: zipfile.ZipInfo) -> tuple[int, ...]:
        name, npy = member.filename.removesuffix(".npy"), np.lib.format
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"array {name!r} is damaged, or compressed in a way that NumPy never writes")
        with self._file.open(member) as file:
            read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
            shape, _, dtype = read_header(file)
            stored = member.file_size - file.tell()
        if dtype.hasobject:
            raise ValueError(f"array {name!r} holds Python objects, which are never unpickled: save plain numbers")
        size = math.prod(shape) * dtype.itemsize
        if math.prod(max(length, 1) for length in shape) > MAX_DENSE_ENTRIES or size > MAX_ARRAY_BYTES:
            limit = f"{MAX_DENSE_ENTRIES:,} entries or {checks.readable_bytes(MAX_ARRAY_BYTES)}"
            raise ValueError(f"array {name!r} of shape {shape} is past the limit of {limit}")
        if size != stored or min(shape, default=0) < 0:
            raise ValueError(f"array {name!r} is damaged: it declares the shape {shape} and holds {stored:,} bytes")
        return shape


@contextlib.contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    # zipfile answers a password with RuntimeError, and a wild offset with OSError.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, SyntaxError, tokenize.TokenError) as error:
        if isinstance(error, PermissionError):
            raise
        raise ValueError(f"it is cut short, damaged or not a .npz archive ({error})") from None


def _read_export(archive: _Archive, given: dict[str, Any]) -> MDP:
    if not np.array_equal(version := archive[FORMAT_KEY], FORMAT_VERSION):
        raise ValueError(f"it has format {version}, and this version of ucbvi_jax reads format {FORMAT_VERSION}")
    if unused := given.keys() & TABLE_OPTIONS:
        raise ValueError(f"it is an exported MDP, which takes no {' or '.join(sorted(unused))}")
    optional = [key for key in OPTIONAL if key in archive.shapes]
    stored = {key: archive[key] for key in (*COLUMNS, *SCALARS, "start", "reward_range", *optional)}
    given |= {role: archive[name] for role, name in _added_to_export(archive, stored, given).items()}
    columns = [stored.pop(key) for key in COLUMNS]
    map_rows, map_moves = stored.pop(MAP_ROWS, None), stored.pop(MAP_MOVES, None)
    if map_rows is not None:
        stored["grid_map"] = GridMap(tuple(map(str, np.ravel(map_rows))), str(map_moves))
    if "stage" in stored and given.get("horizon", stored["horizon"]) != stored["horizon"]:
        raise ValueError(f"it has {stored['horizon']} stages, so the horizon cannot be {given['horizon']}")
    if given.get("noise", stored["noise"]) != stored["noise"]:
        del stored["noise_scale"]
    applied = settings.discount(stored.pop(APPLIED_DISCOUNT, None))
    if applied < 1 and settings.discount(given.pop("discount", applied)) != applied:
        raise ValueError(f"its rewards are already discounted by {applied:g}: for another discount, read its source")
    if given.keys() & {"terminal", "discount"} and stored["noise"] != "bernoulli":
        plain = from_outcomes(*columns, **stored)
        if settings.is_default_range(plain.rewards, plain.reward_range, plain.horizon):
            del stored["reward_range"]  # it followed the rewards, which now change
    mdp = from_outcomes(*columns, **{**stored, **given})
    return dataclasses.replace(mdp, discount=applied) if applied < 1 else mdp


def _added_to_export(archive: _Archive, stored: dict[str, Any], given: dict[str, Any]) -> dict[str, str]:
    """The arrays that someone put beside an export's own, by role."""
    added = [name for name in archive.shapes if name not in stored]
    roles = [role for role in ("terminal", "terminal_pays", "discount") if role not in given]
    roles += [role for role in ("start", "terminal", "discount") if role in given and str(given[role]) in added]
    names = {role: name for role in roles if (name := _array_name(archive, role, given))}
    _refuse_unread([name for name in added if name not in names.values()], given)
    return names


def _read_tables(archive: _Archive, given: dict[str, Any]) -> MDP:
    names = {role: name for role in USUAL_NAMES if (name := _array_name(archive, role, given))}
    if "transitions" not in names or "rewards" not in names:
        raise ValueError(
            f"which arrays are the transitions and the rewards? {archive.contents()} Choose with "
            'from_file(..., transitions="NAME", rewards="NAME"), or FILE:transitions=NAME,rewards=NAME'
        )
    others = [name for name in archive.shapes if name not in names.values()]
    _refuse_unread(others, given)
    options = {**given, **{role: archive[name] for role, name in names.items()}}
    notes = [f"Arrays that were not read: {', '.join(others)}."] if others else []
    return from_arrays(options.pop("transitions"), options.pop("rewards"), notes=notes, **options)


def _refuse_unread(names: list[str], given: dict[str, Any]) -> None:
    overruled = [name for name in names if "terminal" in given and unread.is_among(name, unread.TERMINAL_NAMES)]
    overruled += given.keys() & {"terminal_pays"}
    settled = given.keys() & {"start", "discount", "available"}
    unread.refuse("array", [name for name in names if name not in overruled], WAYS, settled)


def _array_name(archive: _Archive, role: str, given: dict[str, Any]) -> str | None:
    """The array that plays this role, or None if the user gave a value or the archive has none."""
    if role in given:
        is_name = role in ("transitions", "rewards") or (isinstance(given[role], str) and "layout" not in role)
        return str(given[role]) if is_name else None
    if role in ("start", "terminal", "discount"):
        found = [name for name in archive.shapes if unread.is_among(name, USUAL_NAMES[role])]
    else:
        found = [name for name in archive.shapes if name.lower() in USUAL_NAMES[role].split()]
    if role == "transitions":
        found = [name for name in found if len(archive.shapes[name]) > 1]  # T can also be a number of rounds
        found = [name for name in found if not name.lower().startswith("next")] or found
    if len(found) > 1:
        raise ValueError(
            f"{' and '.join(found)} could each be the {role}: choose with {role}=NAME. {archive.contents()}"
        )
    return found[0] if found else None
