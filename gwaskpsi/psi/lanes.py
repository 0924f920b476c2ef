"""A vector of 64 numbers that compiled code keeps in the processor's registers.

Numba vectorises a loop over an array, but stores every intermediate result, and the sampler's matrix products
are too small for BLAS. With this type it is several times faster. Vectors add, subtract and multiply, lane by
lane, with each other and with numbers. LLVM maps them to whatever instructions the processor has.

The functions here work only inside `accelerate.compiled` functions, and do not check bounds. Their first
argument is supplied by numba. A *table* is an array with rows of 64 numbers.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.extending import lower_builtin, models, register_model, type_callable

from gwaskpsi.accelerate import compiled
from gwaskpsi.arrays import Floats

LANES = 64

intrinsic: Any = extending.intrinsic  # its type hints do not drop the first argument


class _Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"{LANES} x {dtype}")


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), LANES))


def _shuffled(builder: Any, vector: Any, places: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), len(places))(list(places)))


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, wanted: _Vector) -> Any:
    if kind == wanted:
        return value
    number = context.cast(builder, value, kind, wanted.dtype)
    vector = builder.insert_element(context.get_value_type(wanted)(None), number, ir.IntType(32)(0))
    return _shuffled(builder, vector, [0] * LANES)


def _define(operation: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """Give an operation a meaning for two vectors, or for a vector and a number."""

    @type_callable(operation)
    def _(context: Any) -> Any:
        return lambda a, b: a if isinstance(a, _Vector) else b if isinstance(b, _Vector) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_broadcast(context, builder, *pair, signature.return_type) for pair in pairs))

    for kinds in (_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector):
        lower_builtin(operation, *kinds)(lower)


for _addition in operator.add, operator.iadd:
    _define(_addition, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_define(min, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
_define(max, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    offset = builder.mul(index, index.type(LANES if kind.ndim == 2 else 1))
    start = builder.gep(context.make_array(kind)(context, builder, array).data, [offset])
    return builder.bitcast(start, context.get_value_type(_Vector(kind.dtype)).as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Read 64 numbers as a vector.

    Parameters
    ----------
    array : array
        A table, or a contiguous 1-D array.
    index : int
        The row of a table, or the first place in a 1-D array.

    Returns
    -------
    vector
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=4)

    return (_Vector(array.dtype)(array, types.intp), lower) if array.layout == "C" else None


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector where `load` would read it.

    Parameters
    ----------
    array : array
        A table, or a contiguous 1-D array.
    index : int
        The row of a table, or the first place in a 1-D array.
    vector : vector
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=4)

    return (types.void(array, types.intp, _Vector(array.dtype)), lower) if array.layout == "C" else None


@intrinsic
def filled(_: Any, array: Any, number: Any) -> Any:
    """Make a vector with one number in every lane.

    Parameters
    ----------
    array : array
        It gives the type of the numbers.
    number : float

    Returns
    -------
    vector
    """
    kind = _Vector(array.dtype)
    return kind(array, number), lambda context, builder, _, values: _broadcast(
        context, builder, values[1], number, kind
    )


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """Sum a vector's lanes.

    Parameters
    ----------
    vector : vector

    Returns
    -------
    float
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (sums,) = values
        while (half := sums.type.count // 2) > 0:
            sums = builder.fadd(*(_shuffled(builder, sums, range(at, at + half)) for at in (0, half)))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return vector.dtype(vector), lower


@intrinsic
def not_negative(_: Any, vector: Any) -> Any:
    """Tell which lanes are 0 or more.

    Parameters
    ----------
    vector : vector

    Returns
    -------
    int
        Bit j is set if lane j is.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(builder.fcmp_ordered(">=", values[0], values[0].type(None)), ir.IntType(LANES))

    return types.int64(vector), lower


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """Find an integer's lowest set bit.

    Parameters
    ----------
    bits : int
        Not 0.

    Returns
    -------
    int
        Its place, from 0.
    """
    return bits(bits), lambda context, builder, _, values: builder.cttz(values[0], ir.IntType(1)(0))


@compiled
def table(rows: int, like: Floats) -> Floats:
    """Make a table of zeros that starts at a cache line, where vectors load twice as fast.

    Parameters
    ----------
    rows : int
    like : array
        It gives the type of the numbers.

    Returns
    -------
    (rows, 64) array
    """
    buffer = np.zeros((rows + 1) * LANES, like.dtype)
    start = (64 - np.int64(buffer.ctypes.data) % 64) // buffer.itemsize
    return buffer[start : start + rows * LANES].reshape(rows, LANES)
