"""Compiled programs, kept so that jobs of one shape compile once."""

import dataclasses
import functools
import hashlib
import threading
import time
from typing import Any, NamedTuple

import jax
import numpy as np

from ucbvi_jax.engine.kernel import loop
from ucbvi_jax.engine.kernel.config import KernelConfig
from ucbvi_jax.engine.kernel.tracing import loop_for

# Without autotuning every process picks the same kernels, and so rounds alike. cuBLAS then beats untuned Triton.
OPTIONS: dict[str, Any] = {
    "cpu": {
        "xla_backend_optimization_level": 1,  # higher ones unroll narrow blocks, and then vectorise the wrong axis
        "xla_cpu_prefer_vector_width": 512,  # it is ignored on processors that have no such registers
        "xla_cpu_enable_platform_dependent_math": False,  # its 1 / sqrt rounds by the width of the block
        # The default hands independent kernels to other threads, and so keeps their loop from becoming one kernel.
        "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    },
    "gpu": {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False},
}
KEPT = 24  # programs, of several megabytes each: enough for one of every built-in agent
TRACES_PER_CLEARING = 8


class Program(NamedTuple):
    """`loop.start` and `loop.advance` on flat lists of arrays. A state's last array says which runs are capped.

    `start` writes into the buffers of a finished state, since fresh memory costs a page fault every 4 kB.
    """

    start: Any
    advance: Any


class _Ledger:
    """What this process has compiled so far."""

    programs = 0
    traces = 0
    seconds = 0.0


compiled = _Ledger()
_lock = threading.Lock()


def program_for(config: KernelConfig, observer: loop.Observer | None, inputs: loop.Inputs, job: object) -> Program:
    leaves, structure = jax.tree.flatten(inputs)
    types = tuple(jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=x.sharding) for x in leaves)
    # Users' code may read a global that has changed, so each job traces it anew. It compiles only if it differs.
    code = [inputs.agent, *(inputs.measuring.measures if inputs.measuring else ())]
    scope = None if observer is None and all(part.built_in for part in code) else job
    with _lock:  # tracing is Python, so threads would only get in each other's way
        began = time.perf_counter()
        compilation = _trace(config, observer, structure, types, scope)
        compiled.seconds += time.perf_counter() - began
    return compilation.program()


def forget_traces() -> None:
    """Have built-in agents traced again, in case they were edited. They are compiled again only if they were."""
    _trace.cache_clear()


def peak_bytes(function: Any) -> int:
    """The memory that one of a program's functions needs, by the compiler's own account."""
    sizes = function.memory_analysis()
    shared = sizes.alias_size_in_bytes
    return sizes.argument_size_in_bytes + sizes.temp_size_in_bytes + sizes.output_size_in_bytes - shared


@dataclasses.dataclass(unsafe_hash=True)
class _Compilation:
    """The first thread that needs it compiles it. Those that need other programs compile theirs meanwhile."""

    identity: Any
    platform: str
    lowered: list[Any] = dataclasses.field(compare=False)
    _program: Program | None = dataclasses.field(default=None, compare=False)
    _lock: Any = dataclasses.field(default_factory=threading.Lock, compare=False)

    def program(self) -> Program:
        with self._lock:
            if self._program is None:
                began, (start, advance) = time.perf_counter(), self.lowered
                self._program, self.lowered = Program(start.compile(), advance.compile(OPTIONS[self.platform])), []
                compiled.programs += 1
                compiled.seconds += time.perf_counter() - began
            return self._program


@functools.lru_cache(maxsize=KEPT)
def _trace(config: KernelConfig, observer: Any, structure: Any, types: tuple[Any, ...], job: object) -> _Compilation:
    compiled.traces += 1
    if compiled.traces % TRACES_PER_CLEARING == 0:
        jax.clear_caches()  # JAX keeps the pieces of thousands of traces, which are of no use for another shape
    inputs, place = functools.partial(jax.tree.unflatten, structure), types[0].sharding
    shapes, state_structure = jax.tree.flatten(
        jax.eval_shape(functools.partial(loop_for(config).start, config), inputs(types))
    )
    buffers = [jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=place) for x in shapes]

    def start(buffers: list[Any], leaves: list[Any]) -> list[Any]:
        return jax.tree.leaves(loop_for(config).start(config, inputs(leaves)))

    def advance(state: list[Any], leaves: list[Any], first: Any, count: Any) -> tuple[list[Any], loop.Record]:
        before = jax.tree.unflatten(state_structure, state)
        after, record = loop_for(config).advance(config, observer, before, inputs(leaves), first, count)
        return jax.tree.leaves(after), record

    first = jax.jit(start, donate_argnums=0, keep_unused=True, out_shardings=place).lower(buffers, list(types))
    arguments = (buffers, list(types), np.int32(0), np.int32(0))
    second = jax.jit(advance, donate_argnums=0, out_shardings=place).lower(*arguments)
    text = first.as_text() + second.as_text()
    # JAX may keep constants outside the text, and then equal texts need not be equal programs.
    digest = object() if "jax.const" in text else hashlib.sha256(text.encode()).digest()
    return _shared(_Compilation((digest, types, second.out_tree), config.platform, [first, second]))


@functools.lru_cache(maxsize=KEPT)
def _shared(compilation: _Compilation) -> _Compilation:
    """The first compilation that had the same program text, so that it is not compiled again."""
    return compilation
