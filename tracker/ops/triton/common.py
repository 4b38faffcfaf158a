"""Launching kernels, and the helpers that they share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import torch
import triton
import triton.language as tl
from torch import Tensor

from tracker.ops.tables import ROW, Batch, get_word_index

# A larger plane does not fit in one program's registers, and is left to the reference backend.
MAX_GRID = 64


def get_row_field(name: str) -> tl.constexpr:
    return tl.constexpr(get_word_index(ROW, name))


ROW_WORDS, TASKS = tl.constexpr(ROW.itemsize // 4), get_row_field("tasks")
# Three TF32 products have the accuracy of one float32 product, and run on the tensor cores.
PRECISION = tl.constexpr("tf32x3")
# One compiled kernel serves every task.
kernel = triton.jit(do_not_specialize=["task"])


@dataclass(frozen=True, slots=True)
class Launch:
    """One call of a kernel. Complex tensors are among the `arguments` as pairs of floats."""

    kernel: triton.JITFunction
    grid: tuple[int, ...]
    arguments: list[object]
    options: dict[str, object]

    def run(self) -> None:
        self.kernel[self.grid](*self.arguments, **self.options)


_handler = ContextVar[Callable[[Launch], object]]("handler", default=Launch.run)


@contextmanager
def intercept_launches(handler: Callable[[Launch], object]) -> Iterator[None]:
    """Pass this thread's launches to `handler` instead of running them, to count or compile them without a GPU."""
    token = _handler.set(handler)
    try:
        yield
    finally:
        _handler.reset(token)


def launch(
    function: triton.JITFunction, grid: tuple[int, ...], batch: Batch, *arguments: object, **options: object
) -> None:
    """Run a kernel whose first parameter is the table of rows. `options` are its constexprs and `num_warps`."""
    values = [torch.view_as_real(a) if isinstance(a, Tensor) and a.is_complex() else a for a in arguments]
    _handler.get()(Launch(function, grid, [batch.rows.words, *values], options | {"enable_fp_fusion": True}))


def pad_size(size: int) -> int:
    """The smallest block that holds `size` elements and that `tl.dot` accepts."""
    return max(1 << (size - 1).bit_length(), 16)


def count_blocks(size: int, block: int) -> int:
    return -(-size // block)


@triton.jit
def get_item():
    """The first program index, as int64 so that offsets into large batches do not overflow."""
    return tl.program_id(0).to(tl.int64)


@triton.jit
def load_integer(pointer):
    return tl.load(pointer).to(tl.int32, bitcast=True)


@triton.jit
def is_skipped(row, task):
    return (load_integer(row + TASKS) & task) == 0


@triton.jit
def clamp(value, low, high):
    return tl.minimum(tl.maximum(value, low), high)


@triton.jit
def load_matrix(pointer, y, x, HEIGHT: tl.constexpr, WIDTH: tl.constexpr):
    """Rows `y` and columns `x` of a contiguous matrix, padded with zeros."""
    return tl.load(pointer + y[:, None] * WIDTH + x[None, :], (y[:, None] < HEIGHT) & (x[None, :] < WIDTH), 0.0)


@triton.jit
def store_matrix(pointer, values, y, x, HEIGHT: tl.constexpr, WIDTH: tl.constexpr):
    tl.store(pointer + y[:, None] * WIDTH + x[None, :], values, (y[:, None] < HEIGHT) & (x[None, :] < WIDTH))


@triton.jit
def multiply(left, right):
    return tl.dot(left, right, input_precision=PRECISION)


@triton.jit
def blend_(pointer, values, rate, mask):
    """Move the stored values towards `values`. The block must have an element for every thread."""
    old = tl.load(pointer, mask, 0.0)
    new = old + rate * (values - old)
    tl.store(pointer, new, mask)
    return new
