"""Arithmetic on complex arrays, viewed as interleaved floats, in a form that vectorizes."""

import numpy as np

from tracker.ops.jit import jit_inline
from tracker.result import Array


@jit_inline
def view_floats(values: Array) -> Array:
    return values.ravel().view(np.float32)


@jit_inline
def load_complex(floats: Array, index: int) -> complex:
    return complex(floats[2 * index], floats[2 * index + 1])


@jit_inline
def store_complex(floats: Array, index: int, value: complex) -> None:
    floats[2 * index], floats[2 * index + 1] = value.real, value.imag


@jit_inline
def multiply_complex(a: complex, b: complex) -> complex:
    """From Python 3.14, Numba's own product is a call that handles infinities."""
    return complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


@jit_inline
def scale_complex(value: complex, factor: float) -> complex:
    return complex(value.real * factor, value.imag * factor)


@jit_inline
def blend_complex(floats: Array, index: int, value: complex, rate: float) -> complex:
    """Move the stored number towards `value`, and return it."""
    old = load_complex(floats, index)
    new = old + scale_complex(value - old, rate)
    store_complex(floats, index, new)
    return new


@jit_inline
def add_product(totals: Array, first: Array, second: Array) -> None:
    for i in range(len(totals) // 2):
        store_complex(
            totals, i, load_complex(totals, i) + multiply_complex(load_complex(first, i), load_complex(second, i))
        )
