"""LLVM code for the operations that `ops` and `modular` declare.

A word is LLVM's `<8 x i64>`, which becomes whichever vectors the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from isampler.jit import modular, ops

ELEMENT_COUNT = 8  # of a word
I1, I32, I64, I128 = (ir.IntType(bit_count) for bit_count in (1, 32, 64, 128))
VECTOR, FLOAT_VECTOR = ir.VectorType(I64, ELEMENT_COUNT), ir.VectorType(ir.DoubleType(), ELEMENT_COUNT)


class WordType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Word")


WORD = WordType()
ARRAY, INTEGER = types.Array, types.Integer


@register_model(WordType)
class WordModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, VECTOR)


def _define_operation(
    function: Any, parameters: tuple[Any, ...], result: Any, emit: Callable[..., Any]
) -> None:
    """Type and lower `function`. `emit` receives integers widened to 64 bits, and arrays as structures."""

    class Template(AbstractTemplate):
        def generic(self, arguments: tuple[Any, ...], _: Any) -> Any:
            if len(arguments) == len(parameters) and all(map(isinstance, arguments, parameters, strict=True)):
                return (result or arguments[0].dtype)(*map(types.unliteral, arguments))
            return None

    def lower_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def convert_value(numba_type: Any, value: Any) -> Any:
            if isinstance(numba_type, ARRAY):
                return context.make_array(numba_type)(context, builder, value)
            is_integer = isinstance(numba_type, INTEGER)
            return context.cast(builder, value, numba_type, types.int64) if is_integer else value

        builder.numba_context = context
        value = emit(builder, *map(convert_value, signature.args, values, strict=True))
        return context.get_dummy_value() if result is types.void else value

    infer_global(function)(Template)
    lower_builtin(function, *parameters)(lower_call)


def _call_intrinsic(builder: Any, name: str, result_type: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result_type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}"), values)


def _get_address(builder: Any, array: Any, index: Any, length: int = 1) -> Any:
    """Return a pointer to the `length` items from the flat `index` on."""
    if config.BOUNDSCHECK:  # type: ignore[attr-defined]
        start_count = builder.sub(array.nitems, I64(length - 1))
        cgutils.do_boundscheck(builder.numba_context, builder, index, start_count)
    return builder.gep(array.data, [index], inbounds=True)


def _get_window_address(builder: Any, array: Any, index: Any) -> Any:
    pointer = _get_address(builder, array, index, 512 // array.data.type.pointee.width)
    return builder.bitcast(pointer, VECTOR.as_pointer())


def _get_row_address(builder: Any, words: Any, row: Any) -> Any:
    return _get_window_address(builder, words, builder.shl(row, I64(3)))


def _truncate_value(builder: Any, value: Any, llvm_type: Any) -> Any:
    return builder.trunc(value, llvm_type) if isinstance(llvm_type, ir.IntType) else value


def _broadcast_value(builder: Any, value: Any, length: int = ELEMENT_COUNT) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, length)(ir.Undefined), value, I32(0))
    return builder.shuffle_vector(single, single, ir.VectorType(I32, length)(None))


def _has_any_lane(builder: Any, word: Any) -> Any:
    union = _call_intrinsic(builder, f"vector.reduce.or.v{ELEMENT_COUNT}i64", I64, word)
    return builder.icmp_unsigned("!=", union, I64(0))


def _add_to_lanes(builder: Any, counts: Any, word: Any, amount: Any) -> None:
    count_type = counts.data.type.pointee
    amounts = _broadcast_value(builder, _truncate_value(builder, amount, count_type), 64)
    for element in range(ELEMENT_COUNT):
        mask = builder.bitcast(builder.extract_element(word, I32(element)), ir.VectorType(I1, 64))
        pointer = _get_address(builder, counts, I64(64 * element), 64)
        pointer = builder.bitcast(pointer, amounts.type.as_pointer())
        addend = builder.select(mask, amounts, amounts.type(None))
        builder.store(builder.add(builder.load(pointer, align=1), addend), pointer, align=1)


def _prefetch_word(builder: Any, words: Any, row: Any) -> None:
    pointer = builder.bitcast(builder.gep(words.data, [builder.shl(row, I64(3))]), cgutils.voidptr_t)
    _call_intrinsic(builder, "prefetch.p0", ir.VoidType(), pointer, I32(0), I32(3), I32(1))


def _store_element(builder: Any, array: Any, index: Any, value: Any) -> None:
    builder.store(
        _truncate_value(builder, value, array.data.type.pointee), _get_address(builder, array, index)
    )


def _is_cancelled(builder: Any, cancel_flag: Any) -> Any:
    return builder.icmp_unsigned("!=", builder.load_atomic(cancel_flag.data, "monotonic", 8), I64(0))


def _compare_and_swap(builder: Any, array: Any, index: Any, expected: Any, value: Any) -> Any:
    outcome = builder.cmpxchg(_get_address(builder, array, index), expected, value, "acq_rel", "acquire")
    return builder.extract_value(outcome, 1)


def _multiply_add(builder: Any, *values: Any) -> Any:
    a, b, c, d = (builder.zext(value, I128) for value in values)
    total = builder.add(builder.add(builder.mul(a, b), c), d)
    halves = [builder.trunc(half, I64) for half in (total, builder.lshr(total, I128(64)))]
    return cgutils.pack_array(builder, halves)


def _multiply_add_modulo(builder: Any, *values: Any) -> Any:
    """The quotient is rounded three times and is at most about 2⁵⁰, so its error is below 1/2 + 3/8.

    The product is exactly `high + low`, and each sum below is an integer under 2⁵³, so none is rounded.
    """
    if is_word := values[0].type == VECTOR:
        values = tuple(builder.bitcast(word, FLOAT_VECTOR) for word in values)
    a, b, c, modulus, inverse = values

    def call_function(name: str, *operands: Any) -> Any:
        return _call_intrinsic(builder, f"{name}.{f'v{ELEMENT_COUNT}' * is_word}f64", a.type, *operands)

    high = builder.fmul(a, b)
    low = call_function("fma", a, b, builder.fneg(high))
    quotient = call_function("rint", builder.fmul(call_function("fma", a, b, c), inverse))
    result = builder.fadd(call_function("fma", builder.fneg(quotient), modulus, high), builder.fadd(low, c))
    return builder.bitcast(result, VECTOR) if is_word else result


def _define_operations() -> None:
    words, shift, item = (WordType, WordType), (WordType, INTEGER), (ARRAY, INTEGER)
    void, boolean, int64, float64 = types.void, types.boolean, types.int64, types.float64
    for binary, in_place, parameters, emit in [
        (operator.and_, operator.iand, words, lambda b, x, y: b.and_(x, y)),
        (operator.or_, operator.ior, words, lambda b, x, y: b.or_(x, y)),
        (operator.xor, operator.ixor, words, lambda b, x, y: b.xor(x, y)),
        (operator.add, operator.iadd, words, lambda b, x, y: b.add(x, y)),
        (operator.lshift, operator.ilshift, shift, lambda b, x, y: b.shl(x, _broadcast_value(b, y))),
        (operator.rshift, operator.irshift, shift, lambda b, x, y: b.lshr(x, _broadcast_value(b, y))),
    ]:
        _define_operation(binary, parameters, WORD, emit)
        _define_operation(in_place, parameters, WORD, emit)
    definitions: list[Any] = [
        (operator.invert, (WordType,), WORD, lambda b, x: b.not_(x)),
        (ops.load_word, item, WORD, lambda b, a, i: b.load(_get_row_address(b, a, i), align=8)),
        (
            ops.store_word,
            (*item, WordType),
            void,
            lambda b, a, i, x: b.store(x, _get_row_address(b, a, i), 8),
        ),
        (ops.load_window, item, WORD, lambda b, a, i: b.load(_get_window_address(b, a, i), align=1)),
        (
            ops.store_window,
            (*item, WordType),
            void,
            lambda b, a, i, x: b.store(x, _get_window_address(b, a, i), 1),
        ),
        (ops.prefetch_word, item, void, _prefetch_word),
        (ops.broadcast_word, (INTEGER,), WORD, _broadcast_value),
        (ops.has_any_lane, (WordType,), boolean, _has_any_lane),
        (ops.add_to_lanes, (ARRAY, WordType, INTEGER), void, _add_to_lanes),
        (ops.load_element, item, None, lambda b, a, i: b.load(_get_address(b, a, i))),
        (ops.store_element, (*item, types.Number), void, _store_element),
        (ops.is_cancelled, (ARRAY,), boolean, _is_cancelled),
        (ops.load_atomic, item, int64, lambda b, a, i: b.load_atomic(_get_address(b, a, i), "acquire", 8)),
        (
            ops.add_atomic,
            (*item, INTEGER),
            void,
            lambda b, a, i, x: b.atomic_rmw("add", _get_address(b, a, i), x, "acq_rel"),
        ),
        (ops.compare_and_swap, (*item, INTEGER, INTEGER), boolean, _compare_and_swap),
        (ops.popcount, (INTEGER,), int64, lambda b, x: b.ctpop(x)),
        (ops.count_trailing_zeros, (INTEGER,), int64, lambda b, x: b.cttz(x, I1(0))),
        (ops.count_leading_zeros, (INTEGER,), int64, lambda b, x: b.ctlz(x, I1(0))),
        (ops.multiply_add, (INTEGER,) * 4, types.UniTuple(types.uint64, 2), _multiply_add),
        (ops.float_to_bits, (types.Float,), types.uint64, lambda b, x: b.bitcast(x, I64)),
        (ops.bits_to_float, (INTEGER,), float64, lambda b, x: b.bitcast(x, ir.DoubleType())),
        (modular.multiply_add_modulo, (types.Float,) * 5, float64, _multiply_add_modulo),
        (modular.multiply_add_modulo, (WordType,) * 5, WORD, _multiply_add_modulo),
    ]
    for definition in definitions:
        _define_operation(*definition)


_define_operations()
