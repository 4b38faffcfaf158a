"""Products of small float32 matrices inside compiled code.

Numba's `np.dot` would import SciPy's BLAS, whose threads and rounding depend on the process's settings.
"""

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tracker.ops.jit import jit
from tracker.result import Array

# The tile's accumulators stay in vector registers.
TILE_ROWS, TILE_COLUMNS = 4, 16


@intrinsic
def _multiply_tile(typing_context, left, left_strides, right, right_stride, depth, out, out_stride):
    """Compute one tile of the product. The operands are addresses, and the strides are in bytes."""

    def generate(context, builder, signature, arguments):
        left, left_strides, right, right_stride, depth, out, out_stride = arguments
        row_stride, column_stride = cgutils.unpack_tuple(builder, left_strides)
        vector = ir.VectorType(ir.FloatType(), TILE_COLUMNS)
        zeros, first_lanes = vector(None), ir.VectorType(ir.IntType(32), TILE_COLUMNS)(None)

        def offset(address, index, stride):
            return builder.add(address, builder.mul(stride.type(index) if isinstance(index, int) else index, stride))

        sums = [cgutils.alloca_once_value(builder, zeros) for _ in range(TILE_ROWS)]
        with cgutils.for_range(builder, depth) as loop:
            row = builder.load(builder.inttoptr(offset(right, loop.index, right_stride), vector.as_pointer()), align=4)
            column = offset(left, loop.index, column_stride)
            for index, total in enumerate(sums):
                value = builder.load(builder.inttoptr(offset(column, index, row_stride), vector.element.as_pointer()))
                values = builder.shuffle_vector(builder.insert_element(zeros, value, depth.type(0)), zeros, first_lanes)
                product = builder.fmul(values, row, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for index, total in enumerate(sums):
            pointer = builder.inttoptr(offset(out, index, out_stride), vector.as_pointer())
            builder.store(builder.load(total), pointer, align=4)

    return types.none(types.intp, left_strides, *[types.intp] * 5), generate


@jit
def multiply_matrices(left: Array, right: Array, out: Array) -> None:
    """Write `left` @ `right` to `out`. The last axis of `right` and `out` is contiguous."""
    (row_count, depth), column_count = left.shape, right.shape[1]
    assert right.shape[0] == depth
    assert out.shape == (row_count, column_count)
    if row_count < TILE_ROWS or column_count < TILE_COLUMNS:
        for y in range(row_count):
            for x in range(column_count):
                out[y, x] = 0
                for k in range(depth):
                    out[y, x] += left[y, k] * right[k, x]
        return
    for tile_column in range(0, column_count, TILE_COLUMNS):
        # The last tile along each axis overlaps its neighbor.
        column_offset = 4 * min(tile_column, column_count - TILE_COLUMNS)
        for tile_row in range(0, row_count, TILE_ROWS):
            row = min(tile_row, row_count - TILE_ROWS)
            _multiply_tile(
                left.ctypes.data + row * left.strides[0],
                left.strides,
                right.ctypes.data + column_offset,
                right.strides[0],
                depth,
                out.ctypes.data + row * out.strides[0] + column_offset,
                out.strides[0],
            )
