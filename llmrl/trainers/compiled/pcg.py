"""NumPy's PCG64 generator, inlined into compiled code.

It gives the numbers of `default_rng(seed).random()`. numba can take a real `Generator`, but
handing one over costs as much as a thousand steps, and each draw is then a call through a pointer.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic, overload_method
from numpy.typing import NDArray

from llmrl.runtime.jit import OPTIONS

_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645


class Stream(NamedTuple):
    """In compiled code it has `Generator`'s `random` method."""

    words: NDArray[np.uint64]  # the state's high and low halves, then the increment's


def stream(seed: int) -> Any:
    """The compiled counterpart of `default_rng(seed)`."""
    start = np.random.PCG64(seed).state["state"]
    words = (*divmod(start["state"], 2**64), *divmod(start["inc"], 2**64))
    return Stream(np.array(words, np.uint64))


def _type_advance(typing_context: Any, words: Any) -> Any:
    """state * multiplier + increment in 128 bits, for which numba has no type of its own."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        half = context.get_value_type(types.uint64)
        whole = type(half)(128)

        def joined(first: int) -> Any:
            high, low = (builder.extract_value(arguments[0], first + step) for step in (0, 1))
            return builder.or_(
                builder.shl(builder.zext(high, whole), whole(64)), builder.zext(low, whole)
            )

        state = builder.add(builder.mul(joined(0), whole(_MULTIPLIER)), joined(2))
        halves = [builder.trunc(part, half) for part in (builder.lshr(state, whole(64)), state)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(types.uint64, 2)(words), generate


_advance = intrinsic(_type_advance)


def _type_random(rng: Any) -> Any:
    def random(rng: Any) -> Any:
        words = rng.words
        high, low = _advance((words[0], words[1], words[2], words[3]))
        words[0], words[1] = high, low
        mixed, turn = high ^ low, high >> np.uint64(58)
        bits = (mixed >> turn) | (mixed << ((np.uint64(64) - turn) & np.uint64(63)))
        return np.int64(bits >> np.uint64(11)) * 2.0**-53

    return random if rng.instance_class is Stream else None


overload_method(types.NamedUniTuple, "random", jit_options={"forceinline": True, **OPTIONS})(
    _type_random
)
