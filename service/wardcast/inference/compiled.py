"""Decorators that compile numerical functions with numba.

numba's disk cache watches only the file that defines a function. After editing a helper or a constant in another
file, touch the files that use it.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core.codegen import get_host_cpu_features

Function = TypeVar("Function", bound=Callable[..., Any])

# Arithmetic may be reordered. NaN and infinity keep their meaning, because the solvers' failure checks rely on them.
_FASTMATH = {"contract", "arcp", "nsz", "reassoc"}

_FEATURES = get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES
IN_A_VECTOR = 8 if "+avx512f" in _FEATURES else 4 if "+avx" in _FEATURES else 2
"""The most numbers that one instruction takes, on the processor that numba compiles for."""


def compiled(function: Function, **options: Any) -> Function:
    """Cached on disk and run without the GIL. Division by zero gives infinity or NaN, as in NumPy."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function))


def kernel(function: Function) -> Function:
    """`compiled` for a solver's inner loop, where reordered arithmetic is worth a change in the last digits."""
    return compiled(function, fastmath=_FASTMATH)


def helper(function: Function) -> Function:
    """Inlined into a kernel. It gets no Python wrapper, which shortens compilation, so only kernels may call it."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return cast(Function, numba.njit(error_model="numpy", fastmath=_FASTMATH, **options)(function))
