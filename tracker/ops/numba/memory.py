"""Access to memory by address, from compiled code."""

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic
def get_pointer(typing_context, address):
    """An integer address as a pointer for `numba.carray`."""

    def generate(context, builder, signature, arguments):
        return builder.inttoptr(arguments[0], cgutils.voidptr_t)

    return types.voidptr(types.intp), generate


@intrinsic
def load_value(typing_context, address, number_class):
    """The number at `address`, which need not be aligned."""

    def generate(context, builder, signature, arguments):
        pointer_type = context.get_data_type(signature.return_type).as_pointer()
        return builder.load(builder.inttoptr(arguments[0], pointer_type), align=1)

    return number_class.instance_type(types.intp, number_class), generate


@intrinsic
def copy_bytes(typing_context, destination, source, byte_count):
    """`memcpy` between two addresses."""

    def generate(context, builder, signature, arguments):
        pointers = (builder.inttoptr(address, cgutils.voidptr_t) for address in arguments[:2])
        cgutils.raw_memcpy(builder, *pointers, arguments[2], 1)

    return types.none(types.intp, types.intp, types.intp), generate
