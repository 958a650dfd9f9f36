"""Explicit vectors for Numba kernels.

Numba's auto-vectoriser cannot hold a tile of sums in registers, which is all that separates a
plain loop from `sgemm`. These intrinsics expose LLVM's portable vectors, of two sizes: a
*register*, and a *strip* of several registers. Arithmetic takes scalars too, and broadcasts them.
An index is a tuple, and names the first element of a run along the array's last axis.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()

REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
# Four strips of sums and one of data must fit the register file, which is small on AVX2.
STRIP_BYTES = REGISTER_BYTES * (2 if REGISTER_BYTES == 32 else 4)

_INT32 = ir.IntType(32)

# For a kernel's parts. None allocates, so arrays are passed without Numba's reference counting.
inner = njit(_nrt=False, error_model="numpy", forceinline=True, no_cpython_wrapper=True)


class Vector(types.Type):
    """The Numba type of `count` floats that are worked on together."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype}, {count})")

    @classmethod
    def of(cls, array: Any, size: int) -> Vector:
        return cls(array.dtype, size * 8 // array.dtype.bitwidth)

    @property
    def llvm(self) -> Any:
        element = ir.FloatType() if self.dtype.bitwidth == 32 else ir.DoubleType()
        return ir.VectorType(element, self.count)

    @property
    def bits(self) -> Any:
        return ir.VectorType(ir.IntType(self.dtype.bitwidth), self.count)

    @property
    def suffix(self) -> str:
        return f"v{self.count}f{self.dtype.bitwidth}"


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, kind.llvm)


# Pieces of LLVM code


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _constant(kind: Any, value: float) -> Any:
    return ir.Constant(kind, [value] * kind.count)


def _shuffle(builder: Any, a: Any, b: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INT32, len(order)), order))


def _repeat(builder: Any, scalar: Any, count: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, count), ir.Undefined)
    return _shuffle(builder, builder.insert_element(empty, scalar, _INT32(0)), empty, [0] * count)


def _convert(builder: Any, value: Any, source: Vector, target: Vector) -> Any:
    if source == target:
        return value
    widens = target.dtype.bitwidth > source.dtype.bitwidth
    return (builder.fpext if widens else builder.fptrunc)(value, target.llvm)


def _address(
    context: Any, builder: Any, kinds: Any, values: Any, vector: Vector | None, rows_on: int = 0
) -> Any:
    """A vector's or element's pointer, from the types and values of an array and an index."""
    array = context.make_array(kinds[0])(context, builder, values[0])
    parts = zip(cgutils.unpack_tuple(builder, values[1]), kinds[1], strict=True)
    index = [context.cast(builder, part, kind, types.intp) for part, kind in parts]
    index[0] = builder.add(index[0], index[0].type(rows_on))
    pointer = cgutils.get_item_pointer(context, builder, kinds[0], array, index)
    return pointer if vector is None else builder.bitcast(pointer, vector.llvm.as_pointer())


def _fma(builder: Any, kind: Vector, a: Any, b: Any, c: Any) -> Any:
    return _call(builder, f"llvm.fmuladd.{kind.suffix}", kind.llvm, a, b, c)


def _maximum(builder: Any, kind: Vector, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _polynomial(builder: Any, kind: Vector, x: Any, coefficients: list[float]) -> Any:
    total = _constant(kind.llvm, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = _fma(builder, kind, total, x, _constant(kind.llvm, coefficient))
    return total


def _layout(kind: Vector) -> tuple[int, int]:
    """IEEE 754: the bits of the mantissa, and the bias of the exponent."""
    return (23, 127) if kind.dtype.bitwidth == 32 else (52, 1023)


def _exp2(builder: Any, kind: Vector, x: Any) -> Any:
    """2ˣ for x ≤ 0, as 2ⁿ·2ᶠ with |f| ≤ ½. It stops short of the subnormals, which are slow."""
    mantissa, bias = _layout(kind)
    x = _maximum(builder, kind, x, _constant(kind.llvm, 26.0 - bias))
    magic = _constant(kind.llvm, 1.5 * 2.0**mantissa + bias)  # leaves n + bias in the low bits
    rounded = builder.fadd(x, magic)
    fraction = builder.fsub(x, builder.fsub(rounded, magic))
    power = builder.shl(builder.bitcast(rounded, kind.bits), _constant(kind.bits, mantissa))
    series = [math.log(2) ** k / math.factorial(k) for k in range(7 if mantissa == 23 else 13)]
    return builder.fmul(
        _polynomial(builder, kind, fraction, series), builder.bitcast(power, kind.llvm)
    )


def _log2(builder: Any, kind: Vector, x: Any) -> Any:
    """log₂x for x ≥ 1, as n + log₂m with m within √2 of 1, by the series of artanh."""
    mantissa, bias = _layout(kind)
    shift, one = _constant(kind.bits, mantissa), _constant(kind.llvm, 1.0)
    scaled = builder.bitcast(builder.fmul(x, _constant(kind.llvm, math.sqrt(2))), kind.bits)
    n = builder.sub(builder.lshr(scaled, shift), _constant(kind.bits, bias))
    m = builder.bitcast(
        builder.sub(builder.bitcast(x, kind.bits), builder.shl(n, shift)), kind.llvm
    )
    s = builder.fdiv(builder.fsub(m, one), builder.fadd(m, one))
    series = [2 / math.log(2) / (2 * k + 1) for k in range(5 if mantissa == 23 else 10)]
    ratio = _polynomial(builder, kind, builder.fmul(s, s), series)
    return _fma(builder, kind, s, ratio, builder.sitofp(n, kind.llvm))


# Arithmetic


def _vector_among(kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Vector)), None)


def _broadcasting(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Lower `emit(builder, kind, *vectors)` for operands of which some may be scalars."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = _vector_among(signature.args)
        operands = [
            value
            if isinstance(kind, Vector)
            else _repeat(builder, context.cast(builder, value, kind, vector.dtype), vector.count)
            for kind, value in zip(signature.args, values, strict=True)
        ]
        return emit(builder, vector, *operands)

    return lower


def _define_operator(symbol: Any, instruction: str) -> None:
    type_callable(symbol)(lambda context: lambda a, b: _vector_among((a, b)))
    lower = _broadcasting(lambda builder, kind, a, b: getattr(builder, instruction)(a, b))
    for operands in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(symbol, *operands)(lower)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c."""
    return _vector_among((a, b, c))(a, b, c), _broadcasting(_fma)


@intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    return a(a, b), _broadcasting(_maximum)


@intrinsic
def exp2(typing: Any, x: Any) -> Any:
    return x(x), _broadcasting(_exp2)


@intrinsic
def log2(typing: Any, x: Any) -> Any:
    return x(x), _broadcasting(_log2)


@intrinsic
def where_above(typing: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    """`yes` in the lanes where a > b, and `no` in the others."""

    def emit(builder: Any, kind: Vector, a: Any, b: Any, yes: Any, no: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), yes, no)

    return a(a, b, yes, no), _broadcasting(emit)


@intrinsic
def lanes_above(typing: Any, a: Any, b: Any) -> Any:
    """An integer with a bit set for each lane where a > b."""

    def emit(builder: Any, kind: Vector, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(kind.count))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(a, b), _broadcasting(emit)


@intrinsic
def sum_lanes(typing: Any, x: Any) -> Any:
    def emit(builder: Any, kind: Vector, x: Any) -> Any:
        while (half := x.type.count // 2) > 0:
            low, high = list(range(half)), list(range(half, 2 * half))
            x = builder.fadd(_shuffle(builder, x, x, low), _shuffle(builder, x, x, high))
        return builder.extract_element(x, _INT32(0))

    return x.dtype(x), _broadcasting(emit)


@intrinsic
def count_bits(typing: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, values: builder.ctpop(values[0])


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(1))

    return bits(bits), lower


# Memory


def _sized(size: int) -> tuple[Any, Any, Any]:
    """The intrinsics that count, fill and load vectors of `size` bytes of an array's type."""

    @intrinsic
    def count(typing: Any, array: Any) -> Any:
        lanes = Vector.of(array, size).count
        return types.intp(array), lambda context, *_: context.get_constant(types.intp, lanes)

    @intrinsic
    def fill(typing: Any, array: Any, value: Any) -> Any:
        vector = Vector.of(array, size)

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            scalar = context.cast(builder, values[1], value, vector.dtype)
            return _repeat(builder, scalar, vector.count)

        return vector(array, value), lower

    @intrinsic
    def load(typing: Any, array: Any, index: Any) -> Any:
        vector = Vector.of(array, size)

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.load(_address(context, builder, signature.args, values, vector), align=1)

        return vector(array, index), lower

    return count, fill, load


register_lanes, fill_register, load_register = _sized(REGISTER_BYTES)
strip_lanes, fill_strip, load_strip = _sized(STRIP_BYTES)


@intrinsic
def item(typing: Any, array: Any, index: Any) -> Any:
    """array[index], without the test for a negative index that would crowd an inner loop."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _address(context, builder, signature.args, values, None)
        return builder.load(pointer)

    return array.dtype(array, index), lower


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    """Ask for the cache line at an address, which need not be a valid one."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.inttoptr(values[0], cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, *map(_INT32, (0, 2, 1)))

    return types.void(types.intp), lower


def _writing(adds: bool) -> Any:
    @intrinsic
    def write(typing: Any, array: Any, index: Any, vector: Any) -> Any:
        stored = Vector(array.dtype, vector.count)

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
            pointer = _address(context, builder, signature.args, values, stored)
            value = _convert(builder, values[2], vector, stored)
            if adds:
                value = builder.fadd(value, builder.load(pointer, align=1))
            builder.store(value, pointer, align=1)

        return types.void(array, index, vector), lower

    return write


# Both convert to the array's type, so float32 sums can go straight into float64 totals.
store, add_to = _writing(adds=False), _writing(adds=True)


@intrinsic
def load_minus(typing: Any, array: Any, index: Any, available: Any, register: Any) -> Any:
    """Load, subtract `register` in the wider precision, and round to that of `register`.

    Only `available` elements are read, so the array needs no padding. The rest count as zero.
    """
    stored = Vector(array.dtype, register.count)
    wider = max(stored, register, key=lambda kind: kind.dtype.bitwidth)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _address(context, builder, signature.args, values, stored)
        limit = _repeat(builder, builder.trunc(values[2], _INT32), stored.count)
        inside = builder.icmp_signed("<", ir.Constant(limit.type, list(range(stored.count))), limit)
        name, zero = f"llvm.masked.load.{stored.suffix}.p0", _constant(stored.llvm, 0.0)
        loaded = _call(builder, name, stored.llvm, pointer, _INT32(1), inside, zero)
        difference = builder.fsub(
            _convert(builder, loaded, stored, wider), _convert(builder, values[3], register, wider)
        )
        return _convert(builder, difference, wider, register)

    return register(array, index, types.int64, register), lower


@intrinsic
def transpose(typing: Any, source: Any, corner: Any, target: Any, target_corner: Any) -> Any:
    """Copy a square tile, a register wide, from one matrix to another with its axes swapped."""
    vector = Vector.of(source, REGISTER_BYTES)
    n = vector.count
    zipped = [lane // 2 + n * (lane % 2) for lane in range(2 * n)]

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def row(at: slice, i: int) -> Any:
            return _address(context, builder, signature.args[at], values[at], vector, i)

        rows = [builder.load(row(slice(0, 2), i), align=1) for i in range(n)]
        for _ in range(n.bit_length() - 1):  # log₂n perfect shuffles make a transposition
            rows = [
                _shuffle(builder, rows[i], rows[i + n // 2], half)
                for i in range(n // 2)
                for half in (zipped[:n], zipped[n:])
            ]
        for i, value in enumerate(rows):
            builder.store(value, row(slice(2, 4), i), align=1)

    return types.void(source, corner, target, target_corner), lower
