"""Importing the code that a study names: from the study's own folder, and as its files are now.

Python keeps one module of each name for the life of a process, whichever folder it came from and however its file has
changed since. So a sweep forgets the user's modules that it imported, and sets aside those that are out of date.
"""

import contextlib
import importlib
import logging
import sys
import sysconfig
import threading
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

import psutil

from ucbvi_jax.studies.study import Study

# These are never loaded a second time, even if they come from a source checkout.
LOADED_ONCE = ("__main__", "ucbvi_jax", "jax", "jaxlib", "numpy", "pandas", "pyarrow", "scipy")

log = logging.getLogger(__name__)
_lock = threading.RLock()  # all threads share `sys.modules`


@contextlib.contextmanager
def code_of(study: Study) -> Iterator[None]:
    """Within this, imports find the study's own code. Afterwards the process has the modules that it had before."""
    if not (named := study.modules - set(LOADED_ONCE)):
        yield
        return
    with _lock:
        importlib.invalidate_caches()  # Python remembers which files each folder has
        finder = _Finder(Path(study.home).absolute())
        for name in named:
            finder.refuse_clash(name)
        earlier = finder.own_modules()
        # A module holds on to what it imported from others, so they are all kept or all set aside.
        if any(finder.is_out_of_date(module) for module in earlier.values()):
            finder.set_aside = {name: sys.modules.pop(name) for name in earlier}
        for name in named & (earlier.keys() - finder.set_aside.keys()):
            finder.warn_if_elsewhere(earlier[name].__spec__)
        present = set(sys.modules)
        sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
        try:
            yield
        finally:
            sys.meta_path.remove(finder)
            for name in finder.own_modules():
                if _package(name) not in present:
                    del sys.modules[name]
            sys.modules.update(finder.set_aside)


class _SourceLoader(SourceFileLoader):
    """Ignores cached bytecode, which misses an edit that keeps the file's size and falls in the same second."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class _Finder:
    """Looks for a module among installed packages, then in the study's folder, then in the rest of `sys.path`."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.set_aside: dict[str, ModuleType] = {}
        self._process_began = psutil.Process().create_time()
        self._installed = [Path(sysconfig.get_path("stdlib"))]
        self._installed += [Path(folder).absolute() for folder in sys.path if any(Path(folder).glob("*.dist-info"))]

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """Python calls this for each new import. None leaves the module to its usual finders."""
        spec = self._locate(name) if path is None else PathFinder.find_spec(name, path)
        if not spec or not self._is_own(spec):
            return None
        if spec.origin:
            spec.loader = _SourceLoader(name, spec.origin)
            if getattr(self.set_aside.get(name), "__file__", None) == spec.origin:
                log.warning("%s is loaded afresh: values set on the module that you imported do not count", spec.origin)
        if path is None:
            self.warn_if_elsewhere(spec)
        return spec

    def own_modules(self) -> dict[str, ModuleType]:
        """The imported modules that are the user's own, and not installed."""
        modules = dict(sys.modules)
        specs = {name: getattr(module, "__spec__", None) for name, module in modules.items() if "." not in name}
        packages = {name for name, spec in specs.items() if spec and spec.name == name and self._is_own(spec)}
        return {name: module for name, module in modules.items() if _package(name) in packages}

    def is_out_of_date(self, module: ModuleType) -> bool:
        """Whether an import would now find another file, or its file may have been edited since it was imported."""
        if not (spec := getattr(module, "__spec__", None)):
            return False
        if "." not in spec.name and (found := self._locate(spec.name)) and _places(found) != _places(spec):
            return True
        if not spec.has_location:
            return False
        try:
            file = Path(spec.origin).stat()
        except OSError:  # it has been deleted or moved
            return True
        # Python does not record when it imported a module, only that it was after the process began.
        return max(file.st_mtime, file.st_ctime) >= self._process_began

    def refuse_clash(self, name: str) -> None:
        beside, found = self._beside(name), self._locate(name)
        if beside and beside.origin and found and found.origin != beside.origin:
            raise ValueError(f"{beside.origin} has the name of the installed module {_places(found)[0]}: rename it")

    def warn_if_elsewhere(self, spec: ModuleSpec | None) -> None:
        if spec and spec.origin and not self._beside(spec.name):
            log.warning("%s is not beside the study, so it comes from %s", spec.name, spec.origin)

    def _beside(self, name: str) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [str(self.home)])

    def _locate(self, name: str) -> ModuleSpec | None:
        usual = PathFinder.find_spec(name)
        if usual and not self._is_own(usual):
            return usual
        spec = PathFinder.find_spec(name, [str(self.home), *sys.path])
        if spec and spec.submodule_search_locations:
            # A package without __init__.py would otherwise look for its folders again, in `sys.path` alone.
            spec.submodule_search_locations = list(spec.submodule_search_locations)
        return spec

    def _is_own(self, spec: ModuleSpec) -> bool:
        if _package(spec.name) in LOADED_ONCE or (spec.origin and not spec.origin.endswith(".py")):
            return False
        return any(not any(map(place.is_relative_to, self._installed)) for place in _places(spec))


def _places(spec: ModuleSpec) -> list[Path]:
    """The module's file, or the folders of a package that has no __init__.py."""
    places = [spec.origin] if spec.origin else spec.submodule_search_locations or []
    return [Path(place).absolute() for place in dict.fromkeys(places)]


def _package(name: str) -> str:
    return name.partition(".")[0]
