"""A fixed-width vector type for Numba, and the JIT policy of every kernel.

LLVM lowers the vectors to whatever the processor has. Each lane is one column of the design and
lanes never mix in the scan, so a column's scores do not depend on its neighbours or on chunking.
Offsets count elements from the start of an array, and nothing checks bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import DTypeLike, NDArray

from dspur.kernels.caching import cache_on_disk

LANES = 16
_I32 = ir.IntType(32)
_Function = TypeVar("_Function", bound=Callable[..., Any])


# Kernels allocate nothing, so they can do without reference counts, which cost more than a short
# vector loop. They are serial: Dask supplies the threads.
_POLICY: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def kernel(function: _Function) -> _Function:
    """Compile a function that Python calls, once, and cache it on disk."""
    compiled: Any = numba.njit(nogil=True, **_POLICY)(function)
    cache_on_disk(compiled)
    return compiled


def helper(function: _Function) -> _Function:
    """Compile a function that only kernels call; without Python wrappers it compiles sooner."""
    options: dict[str, Any] = {"no_cpython_wrapper": True, **_POLICY}
    compiled: Any = numba.njit(**options)(function)
    return compiled


def aligned(
    shape: tuple[int, ...], dtype: DTypeLike = np.float32, make: Any = np.zeros
) -> NDArray[Any]:
    """An array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = make(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def padded(count: int, unit: int = LANES) -> int:
    """`count` rounded up to a multiple of `unit`."""
    return -(-count // unit) * unit


class Vector(types.Type):
    """`LANES` numbers of one type."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, LANES))


def instruction(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Turn `emit(context, builder, signature, *values)` into a function that kernels can call.

    `result` maps the argument types to the return type.
    """

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(context, builder, signature, *values)

        def typed(_: Any, *arguments: Any) -> Any:
            return result(*arguments)(*arguments), generate

        # Numba reads the number of arguments from the signature.
        arities: dict[int, Callable[..., Any]] = {
            1: lambda t, a: typed(t, a),
            2: lambda t, a, b: typed(t, a, b),
            3: lambda t, a, b, c: typed(t, a, b, c),
            5: lambda t, a, b, c, d, e: typed(t, a, b, c, d, e),
        }
        definition = arities[emit.__code__.co_argcount - 3]
        definition.__name__, definition.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(definition)

    return define


def _first(*arguments: Any) -> Any:
    return arguments[0]


def nothing(*_: Any) -> Any:
    return types.none


def address_of(
    context: Any, builder: Any, array_type: Any, array: Any, offset: Any, lanes: int = LANES
) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = ir.VectorType(context.get_value_type(array_type.dtype), lanes)
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def shuffled(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_I32, len(lanes)), lanes))


def call_llvm(builder: Any, name: str, *values: Any) -> Any:
    vector = values[0].type
    bits = 32 if isinstance(vector.element, ir.FloatType) else 64
    signature = ir.FunctionType(vector, [vector] * len(values))
    name = f"{name}.v{vector.count}f{bits}"
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, values)


@instruction(lambda array, _: Vector(array.dtype))
def load(context: Any, builder: Any, signature: Any, array: Any, offset: Any) -> Any:
    """The vector at `offset`."""
    return builder.load(address_of(context, builder, signature.args[0], array, offset), align=1)


@instruction(nothing)
def store(context: Any, builder: Any, signature: Any, array: Any, offset: Any, value: Any) -> None:
    """Write a vector at `offset`."""
    builder.store(value, address_of(context, builder, signature.args[0], array, offset), align=1)


@instruction(nothing)
def claim(context: Any, builder: Any, signature: Any, array: Any, offset: Any) -> None:
    """Bring the cache line at `offset` close, because it is about to be written."""
    emit_prefetch(builder, address_of(context, builder, signature.args[0], array, offset), 3)


@instruction(nothing)
def prefetch(context: Any, builder: Any, signature: Any, array: Any, offset: Any) -> None:
    """Ask for the cache line at `offset`, which need not exist."""
    emit_prefetch(builder, address_of(context, builder, signature.args[0], array, offset), 2)


def emit_prefetch(builder: Any, address: Any, level: int) -> None:
    hint = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
    function = cgutils.get_or_insert_function(builder.module, hint, "llvm.prefetch.p0")
    address = builder.bitcast(address, cgutils.voidptr_t)
    builder.call(function, [address, _I32(0), _I32(level), _I32(1)])


def emit_splat(builder: Any, value: Any, lanes: int = LANES) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    return shuffled(builder, builder.insert_element(empty, value, _I32(0)), empty, [0] * lanes)


@instruction(Vector)
def splat(context: Any, builder: Any, signature: Any, value: Any) -> Any:
    """One number in every lane."""
    return emit_splat(builder, value)


@instruction(lambda array, _: Vector(array.dtype))
def broadcast(context: Any, builder: Any, signature: Any, array: Any, offset: Any) -> Any:
    """The number at `offset` in every lane."""
    data = context.make_array(signature.args[0])(context, builder, array).data
    return emit_splat(builder, builder.load(builder.gep(data, [offset])))


@instruction(lambda _, like: Vector(like.dtype))
def cast(context: Any, builder: Any, signature: Any, value: Any, like: Any) -> Any:
    """Convert to the floating-point type of `like`, an array or a vector."""
    source, target = signature.args[0].dtype, signature.return_type.dtype
    vector = context.get_value_type(signature.return_type)
    if source in types.integer_domain:
        return (builder.sitofp if source.signed else builder.uitofp)(value, vector)
    return (builder.fpext if source.bitwidth < target.bitwidth else builder.fptrunc)(value, vector)


@instruction(_first)
def fma(context: Any, builder: Any, signature: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c."""
    return call_llvm(builder, "llvm.fmuladd", a, b, c)


@instruction(_first)
def magnitude(context: Any, builder: Any, signature: Any, a: Any) -> Any:
    """Absolute values."""
    return call_llvm(builder, "llvm.fabs", a)


@instruction(_first)
def larger(context: Any, builder: Any, signature: Any, a: Any, b: Any) -> Any:
    """The larger of each pair of lanes."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@instruction(_first)
def smaller(context: Any, builder: Any, signature: Any, a: Any, b: Any) -> Any:
    """The smaller of each pair of lanes."""
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@instruction(_first)
def if_present(context: Any, builder: Any, signature: Any, probe: Any, value: Any) -> Any:
    """`value` in the lanes where `probe` is not NaN, and zero elsewhere."""
    present = builder.fcmp_ordered("==", probe, probe)
    return builder.select(present, value, ir.Constant(value.type, None))


@instruction(lambda *_: types.int64)
def above(context: Any, builder: Any, signature: Any, a: Any, b: Any) -> Any:
    """A bit for each lane in which a > b."""
    bits = builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(LANES))
    return builder.zext(bits, ir.IntType(64))


@instruction(_first)
def lowest_bit(context: Any, builder: Any, signature: Any, bits: Any) -> Any:
    """The position of the lowest bit that is set."""
    return builder.cttz(bits, ir.IntType(1)(1))


@instruction(lambda vector: vector.dtype)
def total(context: Any, builder: Any, signature: Any, value: Any) -> Any:
    """The sum of the lanes, always in the same order."""
    width = LANES
    while width > 1:
        width //= 2
        low = shuffled(builder, value, value, list(range(width)))
        high = shuffled(builder, value, value, list(range(width, 2 * width)))
        value = builder.fadd(low, high)
    return builder.extract_element(value, _I32(0))


@instruction(lambda *_: Vector(types.float32))
def allele_counts(context: Any, builder: Any, signature: Any, words: Any, call: Any) -> Any:
    """Call number `call` of each lane's 32-bit word of PLINK codes: 2, NaN, 1 or 0."""
    shift = emit_splat(builder, builder.shl(builder.trunc(call, _I32), _I32(1)))
    codes = builder.and_(builder.lshr(words, shift), emit_splat(builder, _I32(3)))
    counts = emit_splat(builder, ir.FloatType()(0.0))
    for code, count in enumerate((2.0, float("nan"), 1.0)):
        match = builder.icmp_unsigned("==", codes, emit_splat(builder, _I32(code)))
        counts = builder.select(match, emit_splat(builder, ir.FloatType()(count)), counts)
    return counts


def _arithmetic(python: Any, llvm: str) -> None:
    @instruction(_first)
    def apply(context: Any, builder: Any, signature: Any, a: Any, b: Any) -> Any:
        return getattr(builder, llvm)(a, b)

    @overload(python)
    def _(a, b):  # type: ignore[no-untyped-def]  # Numba compares this signature with the lambda's
        return (lambda a, b: apply(a, b)) if isinstance(a, Vector) and a == b else None


_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")
_arithmetic(operator.truediv, "fdiv")
