"""The base of agents and bonuses: frozen dataclasses that are also pytrees."""

import dataclasses
import inspect
import numbers
from typing import Any, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp

from ucbvi_jax import checks

Class = TypeVar("Class", bound=type)
_BUILT_IN: set[type] = set()


@dataclass_transform(frozen_default=True)
class Parameters:
    """Subclasses become frozen dataclasses and pytrees.

    Numbers are leaves, so changing them needs no new compilation. Strings, booleans, tuples, functions, None and
    fields annotated `int` are part of the program. Numbers may be traced, for `pure`.
    """

    def __init_subclass__(cls) -> None:
        # A dataclass would ignore a new default for an inherited field unless it is annotated again.
        inherited = getattr(cls, "__dataclass_fields__", {})
        again = {name: field.type for name, field in inherited.items() if name in vars(cls)}
        cls.__annotations__ = again | inspect.get_annotations(cls)
        dataclasses.dataclass(frozen=True)(cls)
        cls.__init__ = checks.collecting_traced()(cls.__init__)  # type: ignore[method-assign]
        jax.tree_util.register_pytree_node(cls, cls._flatten, cls._unflatten)

    @property
    def field_names(self) -> list[str]:
        return [name for name, _, _ in self._fields()]

    def replace(self, **changes: Any) -> Any:
        """A copy with these fields changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]

    @property
    def built_in(self) -> bool:
        """Whether all the code behind this object is this package's."""
        parts = [value for _, value, _ in self._fields() if callable(value) or isinstance(value, Parameters | tuple)]
        return is_built_in(type(self)) and all(isinstance(part, Parameters) and part.built_in for part in parts)

    def describe(self) -> dict[str, Any]:
        """The class name and every field, as plain JSON values."""
        return {"type": type(self).__name__, **{name: _plain(value) for name, value, _ in self._fields()}}

    def _fields(self) -> list[tuple[str, Any, bool]]:
        """(name, value, whether it is static) for each field."""
        fields = [(field, getattr(self, field.name)) for field in dataclasses.fields(self)]  # type: ignore[arg-type]
        return [(field.name, value, field.type in (int, "int") or _is_static(value)) for field, value in fields]

    def _flatten(self) -> tuple[list[Any], Any]:
        fields = self._fields()
        names = tuple(name for name, _, static in fields if not static)
        statics = tuple((name, value, _types(value)) for name, value, static in fields if static)
        return [getattr(self, name) for name in names], (names, statics)

    @classmethod
    def _unflatten(cls, structure: Any, leaves: Any) -> Any:
        names, statics = structure
        instance = object.__new__(cls)
        instance.__dict__.update([*(static[:2] for static in statics), *zip(names, leaves, strict=True)])
        return instance


def built_in(cls: Class) -> Class:
    """Declares a class to be this package's own, which its subclasses are not.

    Such code reads no global that a user may edit, so it is traced once, and a study knows it by its settings.
    """
    _BUILT_IN.add(cls)
    return cls


def is_built_in(cls: type) -> bool:
    return cls in _BUILT_IN


def per_run(parameters: Any, runs: int) -> Any:
    """Give plain numbers a run axis. Those that come from the engine already have one."""
    return jax.tree.map(lambda leaf: leaf if jnp.ndim(leaf) else jnp.full(runs, leaf, float), parameters)


def _types(value: Any) -> Any:
    """Named tuples of different classes can be equal, and must still not share a program."""
    return (type(value), *map(_types, value)) if isinstance(value, tuple) else type(value)


def _is_static(value: Any) -> bool:
    return isinstance(value, str | bool | tuple) or (callable(value) and not isinstance(value, Parameters))


def _plain(value: Any) -> Any:
    if isinstance(value, Parameters):
        return value.describe()
    if value is None or isinstance(value, str | bool | int):
        return value
    if isinstance(value, numbers.Real):
        return float(value)
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return value.tolist()
    return getattr(value, "__qualname__", type(value).__name__)
