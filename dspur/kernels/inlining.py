"""Code that is compiled into its callers, since a call with arrays costs more than a short loop."""

from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.core import cgutils

from dspur.kernels.simd import LANES, Vector, address_of, call_llvm, helper, instruction, shuffled

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _fold(builder: Any, value: Any, combine: Any) -> Any:
    """Combine the lanes, always in the same order."""
    width = LANES
    while width > 1:
        width //= 2
        low = shuffled(builder, value, value, list(range(width)))
        high = shuffled(builder, value, value, list(range(width, 2 * width)))
        value = combine(low, high)
    return builder.extract_element(value, ir.IntType(32)(0))


@instruction(lambda vector: vector.dtype)
def largest(context: Any, builder: Any, signature: Any, value: Any) -> Any:
    """The largest of the lanes."""
    return _fold(builder, value, lambda a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


def _dot(precision: Any) -> Any:
    @instruction(lambda *_: precision)
    def dot(
        context: Any, builder: Any, signature: Any, a: Any, i: Any, b: Any, j: Any, n: Any
    ) -> Any:
        """The product of `n` numbers from offset `i` of `a` and offset `j` of `b`."""
        vector = context.get_value_type(Vector(precision))
        sums = cgutils.alloca_once_value(builder, ir.Constant(vector, None))
        with cgutils.for_range_slice(builder, n.type(0), n, n.type(LANES)) as (k, _):
            factors = []
            for kind, array, start in (signature.args[0], a, i), (signature.args[2], b, j):
                address = address_of(context, builder, kind, array, builder.add(start, k))
                factors.append(builder.fpext(builder.load(address, align=1), vector))
            builder.store(call_llvm(builder, "llvm.fmuladd", *factors, builder.load(sums)), sums)
        return _fold(builder, builder.load(sums), builder.fadd)

    return dot


dot = _dot(types.float64)
dot32 = _dot(types.float32)


def inlined(function: _Function) -> _Function:
    """A `helper` that is always inlined."""
    compiled: Any = helper(function)
    compiled.targetoptions["forceinline"] = True
    return compiled
