"""A SIMD value for Numba: several float64 lanes that behave as one number.

Kernels written with it read as scalar code, yet keep their sums in vector registers, which the
loop vectoriser does not manage. LLVM maps the lanes onto whatever the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

CELL_BYTES = 8  # Of a float64.
LINE = 8  # The float64 numbers in one cache line.


def _has_avx512() -> bool:
    """Return whether the processor that Numba compiles for has 512-bit vectors."""
    features = config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return "+avx512f" in features


# As many lanes as let four running sums stay in registers.
WIDE = 32 if _has_avx512() else 8  # For lanes that take one row each.
NARROW = 16 if _has_avx512() else 8  # For lanes that take one column each.

# A float64 holds its exponent, plus a bias, above the bits of its fraction (IEEE 754).
_FRACTION_BITS = 52
_EXPONENT_BIAS = 1023

_DOUBLE = ir.DoubleType()
_I64 = ir.IntType(64)
_I32 = ir.IntType(32)

# An intrinsic is called with its arguments' types. It returns its signature, and a function that
# emits its LLVM instructions. Kernels call it without the first parameter, `typing`.
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic(prefer_literal=True)


class Lanes(types.Type):  # type: ignore[misc]
    """`width` numbers, or as many truth values."""

    def __init__(self, width: int, truth: bool = False) -> None:
        self.width = width
        self.llvm = ir.VectorType(ir.IntType(1) if truth else _DOUBLE, width)
        super().__init__(f"{'Mask' if truth else 'Lanes'}({width})")


register_model(Lanes)(lambda manager, lanes: models.PrimitiveModel(manager, lanes, lanes.llvm))


def _constant(element: Any, values: Any) -> Any:
    """Return a constant vector of these values."""
    return ir.Constant(ir.VectorType(element, len(values)), list(values))


def _repeat(builder: Any, value: Any, width: int) -> Any:
    """Return a vector with the value in every lane."""
    one = builder.insert_element(_constant(value.type, [0]), value, _I32(0))
    return builder.shuffle_vector(one, one, _constant(_I32, [0] * width))


def _widen(context: Any, builder: Any, value: Any, kind: Any, width: int) -> Any:
    """Return lanes as they are, and a number as float64 in every lane."""
    if isinstance(kind, Lanes):
        return value
    return _repeat(builder, context.cast(builder, value, kind, types.float64), width)


def _define(symbol: Any, emit: Callable[..., Any], truth: bool = False) -> None:
    """Give a binary operator its meaning between lanes, or lanes and a number."""

    def result(a: Any, b: Any) -> Any:
        widths = [side.width for side in (a, b) if isinstance(side, Lanes)]
        return Lanes(widths[0], truth) if widths else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        width = signature.return_type.width
        sides = zip(values, signature.args, strict=True)
        return emit(builder, *(_widen(context, builder, *side, width) for side in sides))

    type_callable(symbol)(lambda context: result)
    for pair in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(symbol, *pair)(lower)


_FUSE = ("contract",)  # Lets a multiplication and an addition become one instruction.
_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FUSE))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FUSE))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSE))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define(operator.gt, lambda builder, a, b: builder.fcmp_ordered(">", a, b), truth=True)
_define(operator.eq, lambda builder, a, b: builder.fcmp_ordered("==", a, b), truth=True)


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    """Emit a call to one of LLVM's own functions, whose return type is `result`."""
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Return a pointer to array[index], the first two arguments of an intrinsic."""
    kind, index = signature.args[:2]
    array = context.make_array(kind)(context, builder, values[0])
    parts = zip(cgutils.unpack_tuple(builder, values[1]), index, strict=True)
    indices = [context.cast(builder, *part, types.intp) for part in parts]
    return cgutils.get_item_pointer(context, builder, kind, array, indices)


def _leading_mask(builder: Any, count: Any, width: int) -> Any:
    """Return a mask that is true in the first `count` lanes."""
    return builder.icmp_signed("<", _constant(_I64, range(width)), _repeat(builder, count, width))


def _is_whole(count: Any, width: int) -> bool:
    """Return whether `count` is a constant that needs no mask, which leaves less to compile.

    Numba shares code among equal signatures, so such a count must stay a literal in the signature.
    """
    return isinstance(count, types.IntegerLiteral) and count.literal_value >= width


@_intrinsic
def spread(typing: Any, value: Any, width: Any) -> Any:
    """Return one number in every lane."""
    lanes = Lanes(width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _widen(context, builder, values[0], value, lanes.width)

    return lanes(value, width), emit


@_intrinsic
def load(typing: Any, array: Any, index: Any, width: Any, count: Any) -> Any:
    """Return `width` lanes: up to `count` neighbours in memory from array[index] on, then 0."""
    lanes = Lanes(width.literal_value)
    whole = _is_whole(count, lanes.width)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = _address(context, builder, signature, values)
        if whole:
            return builder.load(start, align=CELL_BYTES, typ=lanes.llvm)
        mask = _leading_mask(builder, values[3], lanes.width)
        zeros = ir.Constant(lanes.llvm, None)
        name = f"llvm.masked.load.v{lanes.width}f64.p0"
        return _call(builder, name, lanes.llvm, start, _I32(CELL_BYTES), mask, zeros)

    return lanes(array, index, width, count if whole else types.int64), emit


@_intrinsic
def load_column(typing: Any, matrix: Any, index: Any) -> Any:
    """Return LINE lanes: the cells from matrix[index] on down its column, whatever the strides."""
    lanes = Lanes(LINE)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        top = _address(context, builder, signature, values)
        array = context.make_array(matrix)(context, builder, values[0])
        stride = builder.extract_value(array.strides, 0)
        column = ir.Constant(lanes.llvm, None)
        for i in range(LINE):
            pointer = cgutils.pointer_add(builder, top, builder.mul(stride, _I64(i)))
            column = builder.insert_element(column, builder.load(pointer), _I32(i))
        return column

    return lanes(matrix, index), emit


@_intrinsic
def store(typing: Any, array: Any, index: Any, lanes: Any, count: Any) -> Any:
    """Write the first `count` lanes from array[index] on."""
    whole = _is_whole(count, lanes.width)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = _address(context, builder, signature, values)
        start = builder.bitcast(start, lanes.llvm.as_pointer())
        if whole:
            builder.store(values[2], start, align=CELL_BYTES)
            return
        name = f"llvm.masked.store.v{lanes.width}f64.p0"
        is_short = builder.icmp_signed("<", values[3], _I64(lanes.width))
        with builder.if_else(is_short) as (short, full):  # AVX2's masked stores are slow.
            with short:
                mask = _leading_mask(builder, values[3], lanes.width)
                _call(builder, name, ir.VoidType(), values[2], start, _I32(CELL_BYTES), mask)
            with full:
                builder.store(values[2], start, align=CELL_BYTES)

    return types.void(array, index, lanes, count if whole else types.int64), emit


@_intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Ask for array[index] ahead of its use. The index may be out of range."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = _address(context, builder, signature, values)
        for_reading = _I32(0)
        into_nearest_cache = _I32(3)
        as_data = _I32(1)
        options = (for_reading, into_nearest_cache, as_data)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), start, *options)

    return types.void(array, index), emit


@_intrinsic
def select(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """Return `chosen if mask else otherwise`, lane by lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if_true = _widen(context, builder, values[1], chosen, mask.width)
        if_false = _widen(context, builder, values[2], otherwise, mask.width)
        return builder.select(values[0], if_true, if_false)

    return Lanes(mask.width)(mask, chosen, otherwise), emit


@_intrinsic
def every(typing: Any, mask: Any) -> Any:
    """Return whether the mask is true in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = ir.IntType(mask.width)
        return builder.icmp_unsigned("==", builder.bitcast(values[0], bits), bits(-1))

    return types.boolean(mask), emit


@_intrinsic
def add_up(typing: Any, lanes: Any) -> Any:
    """Return the sum of the lanes, added in any order."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{lanes.width}f64"
        total = _call(builder, name, _DOUBLE, _DOUBLE(-0.0), values[0])
        total.fastmath.add("reassoc")
        return total

    return types.float64(lanes), emit


@_intrinsic
def sqrt(typing: Any, lanes: Any) -> Any:
    """Return the square root of each lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, f"llvm.sqrt.v{lanes.width}f64", lanes.llvm, values[0])

    return lanes(lanes), emit


@_intrinsic
def power_of_two(typing: Any, lanes: Any) -> Any:
    """Return 2 ** x for whole x from -1022 to 1023, and 0 for -1023."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # Adding 2**52 leaves the biased exponent in the lowest bits.
        shift = 2.0**_FRACTION_BITS + _EXPONENT_BIAS
        biased = builder.fadd(values[0], _constant(_DOUBLE, [shift] * lanes.width))
        places = _constant(_I64, [_FRACTION_BITS] * lanes.width)
        bits = builder.shl(builder.bitcast(biased, places.type), places)
        return builder.bitcast(bits, lanes.llvm)

    return lanes(lanes), emit


@_intrinsic
def exponent(typing: Any, lanes: Any) -> Any:
    """Return floor(log2(x)) of positive normal numbers."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = _constant(_I64, [_FRACTION_BITS] * lanes.width)
        biased = builder.lshr(builder.bitcast(values[0], places.type), places)
        bias = _constant(_I64, [_EXPONENT_BIAS] * lanes.width)
        return builder.sitofp(builder.sub(biased, bias), lanes.llvm)

    return lanes(lanes), emit


@_intrinsic
def transpose(typing: Any, source: Any, at: Any, target: Any, to: Any) -> Any:
    """Copy the 8 by 8 square at source[at] to target[to], transposed. Rows are contiguous."""
    line_type = ir.VectorType(_DOUBLE, LINE)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def row_pointers(side: slice) -> list[Any]:
            """Return a pointer to each row of a square, given by an array and an index."""
            kinds = signature.args[side]
            corner = _address(context, builder, types.void(*kinds), values[side])
            array = context.make_array(kinds[0])(context, builder, values[side][0])
            stride = builder.extract_value(array.strides, 0)
            offsets = [builder.mul(stride, _I64(i)) for i in range(LINE)]
            pointer_type = line_type.as_pointer()
            return [cgutils.pointer_add(builder, corner, each, pointer_type) for each in offsets]

        rows = [
            builder.load(pointer, align=CELL_BYTES, typ=line_type)
            for pointer in row_pointers(slice(0, 2))
        ]
        for size in (1, 2, 4):
            rows = _swap_quarters(builder, rows, size)
        for row, pointer in zip(rows, row_pointers(slice(2, 4)), strict=True):
            builder.store(row, pointer, align=CELL_BYTES)

    return types.void(source, at, target, to), emit


def _swap_quarters(builder: Any, rows: list[Any], size: int) -> list[Any]:
    """Return the rows with the off-diagonal quarters swapped in each square of side 2 * size.

    A shuffle numbers the cells of its upper row from 0, and those of its lower row from LINE.
    """
    for_upper = _constant(_I32, [LINE + j - size if j & size else j for j in range(LINE)])
    for_lower = _constant(_I32, [LINE + j if j & size else j + size for j in range(LINE)])
    swapped = []
    for i in range(LINE):
        upper = rows[i & ~size]
        lower = rows[i | size]
        swapped.append(builder.shuffle_vector(upper, lower, for_lower if i & size else for_upper))
    return swapped
