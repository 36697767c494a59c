"""Exact regret of exploration algorithms on finite-horizon tabular MDPs."""

import lazy_loader

__version__ = "0.3.0.dev0"

# Names are listed in __init__.pyi and load on first use, so that `ucbvi --help` does not wait for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
