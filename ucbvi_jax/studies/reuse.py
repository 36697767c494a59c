"""Finding the stored results that a study's cells may keep.

A result is normally stored under its cell's identity. Other versions of this package or of JAX trace the same code
differently, so their results are recognised by their settings instead.
"""

import collections
import dataclasses
import functools
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ucbvi_jax.agents import EQO, UCBVI_BF, UCBVI_CH, Agent, UCBVI_Refined
from ucbvi_jax.studies import outdated
from ucbvi_jax.studies.cells import StudyCell
from ucbvi_jax.studies.hashing import array_digest, digest
from ucbvi_jax.studies.planning import Work, conditions
from ucbvi_jax.studies.provenance import Origin, origin_of
from ucbvi_jax.studies.store import Index, Store, stored_runs

OTHER_VERSIONS = "ran your own code under other versions, which cannot be compared with the code as it is now"
ADDED_FIELDS = {"changes_slowly": False}  # that earlier versions did not store, with the values that they behaved as


def stored_descriptions(agent: Agent) -> list[dict[str, Any]]:
    """Each way in which some version has described this agent in a result's settings."""
    descriptions = [agent.describe()]
    if type(agent) in (UCBVI_CH, UCBVI_BF, UCBVI_Refined, EQO):  # in 0.1.0 these were functions that made a UCBVI
        descriptions.append(descriptions[0] | {"type": "UCBVI"})
    defaults = [name for name, value in ADDED_FIELDS.items() if descriptions[0].get(name) == value]
    return descriptions + [{key: one[key] for key in one if key not in defaults} for one in descriptions if defaults]


def match(works: Sequence[Work], store: Store, origin: Origin) -> list[Work]:
    """The works, with the key that each has in this folder and the number of its runs that are there."""
    shelf = _Shelf(store, origin)
    keys = [shelf.own_key(work) or shelf.inherited_key(work) for work in works]
    claimants = collections.defaultdict(set)
    for work, key in zip(works, keys, strict=True):
        claimants[key].add(work.cell.identity)
    # If different agents look like the author of one result, there is no telling which of them it was.
    unique = [key if key and len(claimants[key]) == 1 else None for key in keys]
    return [shelf.placed(work, key) for work, key in zip(works, unique, strict=True)]


class _Stored(NamedTuple):
    runs: int
    origin: Origin
    conditions: str
    description: str
    faulty_leap: float


class _Shelf:
    """What a folder holds, seen from one origin. Each file is read at most once, and only if it is needed."""

    def __init__(self, store: Store, origin: Origin) -> None:
        self.store, self.origin = store, origin
        self._read: dict[str, _Stored | None] = {}

    def own_key(self, work: Work) -> str | None:
        """That of a result which is known to have this identity, or has been accepted for it before."""
        identity = work.cell.identity
        if key := self._first_usable(work, [self._key_with_origin(identity), identity]):
            return key
        return self._first_usable(work, self._keys_by_identity.get(identity, []))

    def inherited_key(self, work: Work) -> str | None:
        """That of a result from other versions with the same settings."""
        descriptions = [_canonical(description) for description in stored_descriptions(work.agent)]
        alike = [key for text in descriptions for key in self._from_other_versions.get((work.conditions, text), [])]
        latest = [key for key in alike if (key, str(work.cell)) in self._current_cells]
        # A description does not cover users' code, so an older list's result may be that of an older edit.
        keys = [*latest, *alike] if work.built_in else latest
        return self._first_usable(work, [key for key in keys if key not in self._accepted_keys])

    def placed(self, work: Work, key: str | None) -> Work:
        """The work under `key`, or under a free key if that is None."""
        cell = work.cell
        if key is None:
            taken = self._stored(cell, cell.identity)  # by another origin, which had too few runs
            key = self._key_with_origin(cell.identity) if taken else cell.identity
        cell, stored = dataclasses.replace(cell, key=key), self._stored(cell, key)
        if stored and stored.origin.versions != self.origin.versions and not work.built_in:
            cell = dataclasses.replace(cell, unchecked=OTHER_VERSIONS)
        return work._replace(cell=cell, stored=stored.runs if stored else 0)

    def _first_usable(self, work: Work, keys: Sequence[str]) -> str | None:
        """Runs are added only to a result of this origin."""
        for key in keys:
            stored = self._stored(work.cell, key)
            if stored and stored.faulty_leap and outdated.may_be_wrong(work, stored.faulty_leap):
                continue
            if stored and (stored.runs >= work.cell.runs or stored.origin == self.origin):
                return key
        return None

    def _key_with_origin(self, identity: str) -> str:
        return digest([identity, self.origin])

    def _stored(self, cell: StudyCell, key: str) -> _Stored | None:
        if key not in self._read:
            self._read[key] = None
            if result := self.store.read_sound(dataclasses.replace(cell, key=key)):
                facts = result.settings
                hashes, precision = [mdp["hash"] for mdp in facts["mdps"]], facts.get("precision", "float32")
                tuning = facts.get("tuning", {})
                met = conditions(
                    hashes,
                    array_digest(result.episodes),
                    facts["seed"],
                    precision,
                    facts.get("leap"),
                    facts.get("measures", {}),
                    tuning.get("effort"),
                )
                description = _canonical(tuning.get("agent", facts["agent"]))
                self._read[key] = _Stored(
                    stored_runs(result), origin_of(result), met, description, outdated.faulty_leap(result)
                )
        return self._read[key]

    @functools.cached_property
    def _current(self) -> Index:
        return self.store.current_index() or Index("", [])

    @functools.cached_property
    def _current_cells(self) -> set[tuple[str, str]]:
        return {(cell.key, str(cell)) for cell in self._current.cells}

    @functools.cached_property
    def _indexes(self) -> list[Index]:
        return [self._current, *self.store.history()]

    def _listed(self, by_these_versions: bool) -> Iterator[StudyCell]:
        for index in self._indexes:
            if (index.versions == self.origin.versions) == by_these_versions:
                yield from index.cells

    @functools.cached_property
    def _keys_by_identity(self) -> dict[str, list[str]]:
        keys = collections.defaultdict(list)
        for cell in self._listed(by_these_versions=True):
            keys[cell.identity].append(cell.key)
        return keys

    @functools.cached_property
    def _accepted_keys(self) -> set[str]:
        """These versions have tied each of them to an identity. So an edit made since then shows."""
        return {cell.key for cell in self._listed(by_these_versions=True)}

    @functools.cached_property
    def _from_other_versions(self) -> dict[tuple[str, str], list[str]]:
        """The keys of results, by their conditions and the description of their agent."""
        found = collections.defaultdict(list)
        for cell in {cell.key: cell for cell in self._listed(by_these_versions=False)}.values():
            stored = self._stored(cell, cell.key)
            if stored and stored.origin.versions != self.origin.versions:
                found[stored.conditions, stored.description].append(cell.key)
        return found


def _canonical(description: dict[str, Any]) -> str:
    """The same text for equal descriptions, though one may have 1 where the other has 1.0."""
    return json.dumps(json.loads(json.dumps(description), parse_int=float), sort_keys=True)
