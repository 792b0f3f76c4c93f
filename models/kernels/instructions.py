"""Additions to numba, written as LLVM instructions: the type behind `lanes.py`, and `call`.

There is no statistics here, and the other files can be read without this one. No instruction is
tied to a processor: LLVM uses whatever vectors the machine has, of two, four or eight numbers.

An ``@intrinsic`` is given the types of its arguments, and returns a signature and a function
that writes the instructions. Its first argument is numba's, and not the caller's.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable
from numba.np.arrayobj import populate_array

intrinsic: Any = extending.intrinsic

WIDTH = 8

_VECTOR, _INDEX = ir.VectorType(ir.DoubleType(), WIDTH), ir.IntType(32)
_ZERO = ir.Constant(_VECTOR, [0.0] * WIDTH)
_NUMBERS = (types.Float, types.Integer)


class _LanesType(types.Type):
    def unify(self, context: Any, other: Any) -> Any:
        return self if isinstance(other, _NUMBERS) else None

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, _NUMBERS) else None


_LANES = _LanesType("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


@lower_cast(types.Number, _LanesType)
def _broadcast(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    number = context.cast(builder, value, source, types.float64)
    first = builder.insert_element(_ZERO, number, _INDEX(0))
    return _shuffle(builder, first, first, [0] * WIDTH)


def _shuffle(builder: Any, a: Any, b: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INDEX, WIDTH), picks))


def _call(builder: Any, name: str, result: Any, *values: Any, **flags: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
    return builder.call(function, values, **flags)


def _define(function: Callable, count: int, write: Callable) -> None:
    """Let ``function`` take Lanes, alone or beside a number, as the instructions of ``write``."""

    def result(*kinds: Any) -> Any:
        known = all(isinstance(kind, (_LanesType, *_NUMBERS)) for kind in kinds)
        return _LANES(*[_LANES] * count) if known and _LANES in kinds else None

    typer = (lambda a: result(a)) if count == 1 else (lambda a, b: result(a, b))
    type_callable(function)(lambda context: typer)
    lower_builtin(function, *[_LanesType] * count)(lambda _, b, __, values: write(b, *values))


for _name, _write in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _prefix in ("", "i"):
        _define(getattr(operator, _prefix + _name), 2, getattr(ir.IRBuilder, _write))
for _function, _sign in {operator.lt: "<", operator.gt: ">"}.items():
    _define(_function, 2, lambda b, x, y, s=_sign: b.uitofp(b.fcmp_ordered(s, x, y), _VECTOR))
for _unary in (math.sqrt, math.log, math.floor, math.fabs):
    _define(_unary, 1, lambda b, x, name=_unary.__name__: _call(b, name, _VECTOR, x))
_define(operator.neg, 1, ir.IRBuilder.fneg)


@intrinsic
def every(typing: Any, number: Any) -> Any:
    """The same number in every lane."""
    return _LANES(_LANES), lambda context, builder, signature, values: values[0]


@intrinsic
def where(typing: Any, condition: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, ``then if condition else otherwise``."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("!=", values[0], _ZERO), *values[1:])

    return _LANES(_LANES, _LANES, _LANES), write


@intrinsic
def some(typing: Any, condition: Any) -> Any:
    """Whether the condition holds in any lane."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("!=", values[0], _ZERO), ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(_LANES), write


@intrinsic
def across(typing: Any, x: Any) -> Any:
    """The sum over the lanes."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        zero = ir.DoubleType()(0.0)
        return _call(builder, "vector.reduce.fadd", zero.type, zero, *values, fastmath=["reassoc"])

    return types.float64(_LANES), write


@intrinsic
def lanes(typing: Any, array: Any) -> Any:
    """A view of a contiguous array, with each WIDTH numbers along its last axis as one Lanes.
    An array of Lanes stays as it is."""
    if array.dtype not in (types.float64, _LANES) or array.layout != "C":
        return None

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        old = context.make_array(array)(context, builder, values[0])
        new = context.make_array(signature.return_type)(context, builder)
        shape, strides = (cgutils.unpack_tuple(builder, x) for x in (old.shape, old.strides))
        size = old.itemsize.type(8 * WIDTH)
        if array.dtype != _LANES:
            shape[-1], strides[-1] = builder.udiv(shape[-1], size.type(WIDTH)), size
        data = builder.bitcast(old.data, new.data.type)
        populate_array(new, data, shape, strides, size, old.meminfo)
        if context.enable_nrt:
            context.nrt.incref(builder, array, values[0])
        return new._getvalue()

    return types.Array(_LANES, array.ndim, "C", aligned=False)(array), write


@intrinsic
def rows_at(typing: Any, table: Any, row: Any) -> Any:
    """The WIDTH columns of a table, each lane from its own row. Rows outside the table, and NaN,
    read its first or last."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(table)(context, builder, values[0])
        last = builder.sub(builder.extract_value(array.shape, 0), array.nitems.type(1))
        last = _broadcast(context, builder, types.intp, _LANES, last)
        at = builder.select(builder.fcmp_ordered(">", values[1], _ZERO), values[1], _ZERO)
        at = builder.select(builder.fcmp_ordered("<", at, last), at, last)
        at = builder.fptosi(at, ir.VectorType(_INDEX, WIDTH))
        data = builder.bitcast(array.data, _VECTOR.as_pointer())
        places = (builder.extract_element(at, _INDEX(lane)) for lane in range(WIDTH))
        rows = [builder.load(builder.gep(data, [place]), align=8) for place in places]
        for bit in (1, 2, 4):  # transpose, by swapping ever larger corners
            low = [WIDTH + k - bit if k & bit else k for k in range(WIDTH)]
            for i in (i for i in range(WIDTH) if not i & bit):
                a, b = rows[i], rows[i + bit]
                rows[i] = _shuffle(builder, a, b, low)
                rows[i + bit] = _shuffle(builder, a, b, [k + bit for k in low])
        return context.make_tuple(builder, signature.return_type, rows)

    return types.UniTuple(_LANES, WIDTH)(table, _LANES), write


@intrinsic
def call(typing: Any, at: Any, arguments: Any) -> Any:
    """In a kernel, call another by its `jit.address`. By name, it would be compiled again."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, shape = context.call_conv, (types.float64, tuple(arguments))
        function = builder.inttoptr(values[0], convention.get_function_type(*shape).as_pointer())
        given = cgutils.unpack_tuple(builder, values[1])
        status, result = convention.call_function(builder, function, *shape, given)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return types.float64(at, arguments), write
