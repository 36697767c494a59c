from .runtime.blocks import Cell as Cell
from .runtime.job import Job as Job
from .runtime.watching import Probe as Probe
from .runtime.watching import Snapshot as Snapshot
from .runtime.watching import watch as watch
