"""Numba's decorators, with a disk cache that is optional and never stale.

In compiled code, index an array of several dimensions rather than iterate over it. Iteration yields views that Numba
does not know to be contiguous, so their loops do not vectorize and `ravel` copies them.
"""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

# All of fastmath except the assumptions of no NaN and no infinity, which frames and limits violate.
_FAST_MATH = {"nsz", "arcp", "contract", "reassoc"}
_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (tracker[\w.]*) import (\w*)", re.MULTILINE)


def jit[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on the first call and release the GIL. Sums may be reordered, so that loops vectorize."""
    return _compile(function, fastmath=_FAST_MATH)


def jit_strict[Function: Callable[..., Any]](function: Function) -> Function:
    """As `jit`, with IEEE rounding in source order."""
    return _compile(function)


def jit_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """As `jit`, for a part of a loop body. The loop vectorizes only if the call is inlined.

    It cannot be called from Python.
    """
    return numba.njit(
        forceinline=True, fastmath=_FAST_MATH, error_model="numpy", no_cfunc_wrapper=True, no_cpython_wrapper=True
    )(function)


def _compile[Function: Callable[..., Any]](function: Function, **options: object) -> Function:
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    # Numba names cache files after `__qualname__`, and by itself checks only the file that defines the function.
    function.__qualname__ += f"_{_hash_dependencies(function.__module__)}"
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # No cache directory is writable.
        return numba.njit(**options)(function)


@cache
def _hash_dependencies(module: str) -> str:
    """Hash the bounds-check setting, and the source of `module` and of all that it imports from this package."""
    digest, modules = hashlib.sha256(str(numba.config.BOUNDSCHECK).encode()), [module]
    for name in modules:
        source, imports = _read_module(name)
        digest.update(source)
        modules += [imported for imported in imports if imported not in modules]
    return digest.hexdigest()[:12]


@cache
def _read_module(name: str) -> tuple[bytes, list[str]]:
    """Return a module's source, empty if `name` is no module, and the names that it may import."""
    path = _ROOT.joinpath(*name.split(".")).with_suffix(".py")
    source = path.read_bytes() if path.is_file() else b""
    return source, [part.decode() for match in _IMPORT.findall(source) for part in (match[0], b".".join(match))]
