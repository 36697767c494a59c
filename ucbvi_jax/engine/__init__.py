"""The engine: a pure `kernel`, the `sizing` of its blocks, and the `runtime` that runs them on all cores."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
