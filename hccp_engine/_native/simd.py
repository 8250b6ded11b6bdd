"""The few processor instructions that numba has no words for, usable inside kernels only.

Each is written in LLVM's portable vector types, so it compiles to AVX-512, AVX2 or NEON as the processor
allows, with the same result. None checks bounds. Arrays are contiguous and indexed as if flat, and a block is
`LANES` consecutive elements.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

LANES = 32
FLOAT_LANES = 16

_WORD = ir.IntType(32)
_FLAGS = ir.VectorType(ir.IntType(1), LANES)
_instruction = cast(Callable[[Callable[..., Any]], Callable[..., Any]], intrinsic)
_variable: Callable[..., Any] = cgutils.alloca_once_value
_copy_memory: Callable[..., Any] = cgutils.raw_memcpy


def _data(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    return context.make_array(kind)(context, builder, array).data


def _block(context: Any, builder: Any, kind: Any, array: Any, block: Any) -> tuple[Any, Any]:
    """A block's address and its contents."""
    vector = ir.VectorType(context.get_data_type(kind.dtype), LANES)
    blocks = builder.bitcast(_data(context, builder, kind, array), vector.as_pointer())
    address = builder.gep(blocks, [block])
    return address, builder.load(address, align=1)


def _repeat(builder: Any, vector: Any, value: Any) -> Any:
    first = builder.insert_element(ir.Constant(vector, None), value, _WORD(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_WORD, vector.count), None))


def _pick(builder: Any, comparison: str, first: Any, second: Any) -> Any:
    """The higher (">") or the lower ("<") of two, element by element."""
    return builder.select(builder.icmp_unsigned(comparison, first, second), first, second)


@_instruction
def add_bits(_: Any, counts: Any, block: Any, bits: Any, step: Any) -> Any:
    """Add `step` to element i of a block if bit i of `bits` is set. The sum wraps round."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, old = _block(context, builder, counts, args[0], args[1])
        chosen = builder.sext(builder.bitcast(args[2], _FLAGS), old.type)
        steps = builder.and_(chosen, _repeat(builder, old.type, args[3]))
        builder.store(builder.add(old, steps), address, align=1)

    return types.void(counts, types.intp, types.uint32, counts.dtype), emit


@_instruction
def above(_: Any, counts: Any, block: Any, floor: Any) -> Any:
    """A bit for each element of a block that exceeds `floor`: one number, or an array like `counts`."""
    each = isinstance(floor, types.Array)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = _block(context, builder, counts, args[0], args[1])[1]
        if each:
            floors = _block(context, builder, floor, args[2], args[1])[1]
        else:
            floors = _repeat(builder, values.type, args[2])
        return builder.bitcast(builder.icmp_unsigned(">", values, floors), _WORD)

    return types.uint32(counts, types.intp, floor if each else counts.dtype), emit


@_instruction
def excess(_: Any, counts: Any, block: Any, floor: Any) -> Any:
    """By how much a block's elements exceed `floor`, in all."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values, wide = _block(context, builder, counts, args[0], args[1])[1], ir.VectorType(_WORD, LANES)
        floors = _repeat(builder, values.type, args[2])
        parts = builder.sub(_pick(builder, ">", values, floors), floors)
        name, kind = f"llvm.vector.reduce.add.v{LANES}i32", ir.FunctionType(_WORD, [wide])
        return builder.call(builder.module.declare_intrinsic(name, fnty=kind), [builder.zext(parts, wide)])

    return types.uint32(counts, types.intp, counts.dtype), emit


@_instruction
def above_after_adding(_: Any, keys: Any, block: Any, step: Any, floor: Any) -> Any:
    """A bit for each element of a block of 32-bit keys that exceeds `floor` with `step` added. Sums wrap."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values, sign = _block(context, builder, keys, args[0], args[1])[1], _WORD(1 << 31)
        step, floor = (_repeat(builder, values.type, builder.add(each, sign)) for each in args[2:])
        return builder.bitcast(builder.icmp_signed(">", builder.add(values, step), floor), _WORD)

    return types.uint32(keys, types.intp, types.uint32, types.uint32), emit


SQUARE = 8


@_instruction
def transpose(_: Any, words: Any, starts: Any, first: Any, column: Any, out: Any, at: Any) -> Any:
    """Turn a square of 32-bit words. Its rows begin `column` after each of `starts[first : first + SQUARE]`.

    Its columns go to `out`, from `at` on and `LANES` apart.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        source, places, target = (_data(context, builder, signature.args[i], args[i]) for i in (0, 1, 4))
        vector, number = ir.VectorType(_WORD, SQUARE), args[2].type

        def line(array: Any, place: Any) -> Any:
            return builder.bitcast(builder.gep(array, [place]), vector.as_pointer())

        starts = [builder.load(builder.gep(places, [builder.add(args[2], number(i))])) for i in range(SQUARE)]
        lines = [builder.load(line(source, builder.add(start, args[3])), align=4) for start in starts]
        for width in (1, 2, 4):  # Each round swaps the corners of squares twice as wide as the last's.
            upper = [j + (SQUARE - width) * bool(j & width) for j in range(SQUARE)]
            picks = ir.Constant(vector, upper), ir.Constant(vector, [j + width for j in upper])
            lines = [
                builder.shuffle_vector(lines[i & ~width], lines[i | width], picks[bool(i & width)])
                for i in range(SQUARE)
            ]
        for i, each in enumerate(lines):
            builder.store(each, line(target, builder.add(args[5], number(i * LANES))), align=4)

    return types.void(words, starts, types.intp, types.intp, out, types.intp), emit


@_instruction
def insert(_: Any, ordered: Any, block: Any, value: Any) -> Any:
    """Enter a value in a block that is in falling order, and return the one that drops off its end."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, old = _block(context, builder, ordered, args[0], args[1])
        new = _repeat(builder, old.type, args[2])
        lanes = ir.Constant(ir.VectorType(_WORD, LANES), [LANES, *range(LANES - 1)])
        previous = builder.shuffle_vector(old, new, lanes)
        builder.store(_pick(builder, ">", old, _pick(builder, "<", previous, new)), address, align=1)
        return _pick(builder, "<", builder.extract_element(old, _WORD(LANES - 1)), args[2])

    return ordered.dtype(ordered, types.intp, ordered.dtype), emit


@_instruction
def lowest_bit(_: Any, bits: Any) -> Any:
    """The index of the lowest set bit. `bits` is not 0."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.int64), emit


@_instruction
def count_bits(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.int64), emit


@_instruction
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring an element into the cache. Harmless at any index."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.gep(_data(context, builder, array, args[0]), [args[1]])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _WORD, _WORD, _WORD])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        read, keep, data = _WORD(0), _WORD(3), _WORD(1)
        builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), read, keep, data])

    return types.void(array, types.intp), emit


@_instruction
def copy(_: Any, out: Any, at: Any, data: Any, start: Any, stop: Any) -> Any:
    """Copy the bytes `data[start:stop]` to `out` from `at` on, and return the place after them."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        target = builder.gep(_data(context, builder, out, args[0]), [args[1]])
        source = builder.gep(_data(context, builder, data, args[2]), [args[3]])
        size = builder.sub(args[4], args[3])
        _copy_memory(builder, target, source, size, 1)
        return builder.add(args[1], size)

    return types.intp(out, types.intp, data, types.intp, types.intp), emit


def _tile_product(rows: int, vectors: int) -> Callable[..., Any]:
    """Sets a tile of `out` to that of `left` times `right`, with all its sums held in registers.

    The tile has so many rows from `row` on, and so many vectors from `column` on, none past the last column.
    """

    @_instruction
    def product(_: Any, left: Any, right: Any, out: Any, row: Any, column: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            a, b, c = (context.make_array(signature.args[i])(context, builder, args[i]) for i in range(3))
            inner, width = (builder.extract_value(b.shape, axis) for axis in range(2))
            number, vector = inner.type, ir.VectorType(ir.FloatType(), FLOAT_LANES)
            last = builder.sub(width, number(FLOAT_LANES))
            lines = [builder.add(args[3], number(i)) for i in range(rows)]
            columns = [
                _pick(builder, "<", builder.add(args[4], number(i * FLOAT_LANES)), last)
                for i in range(vectors)
            ]

            def element(array: Any, line: Any, length: Any, place: Any) -> Any:
                return builder.gep(array.data, [builder.add(builder.mul(line, length), place)])

            def lanes(array: Any, line: Any, place: Any) -> Any:
                return builder.bitcast(element(array, line, width, place), vector.as_pointer())

            sums = [[_variable(builder, vector(0.0)) for _ in columns] for _ in lines]
            with cgutils.for_range(builder, inner) as loop:
                weights = [builder.load(lanes(b, loop.index, place), align=4) for place in columns]
                for line, own in zip(lines, sums, strict=True):
                    factor = _repeat(builder, vector, builder.load(element(a, line, inner, loop.index)))
                    for total, weight in zip(own, weights, strict=True):
                        builder.store(builder.fadd(builder.load(total), builder.fmul(factor, weight)), total)
            for line, own in zip(lines, sums, strict=True):
                for total, place in zip(own, columns, strict=True):
                    builder.store(builder.load(total), lanes(c, line, place), align=4)

        return types.void(left, right, out, types.intp, types.intp), emit

    return product


# As many sums as AVX2's sixteen registers have room for.
TILE_ROWS, TILE_VECTORS = 6, 4
many_rows_times, one_row_times = _tile_product(TILE_ROWS, 1), _tile_product(1, TILE_VECTORS)
