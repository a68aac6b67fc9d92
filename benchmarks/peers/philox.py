"""The library's normal draws, as docs/monte-carlo.md defines them, for any peer's arrays."""

from collections.abc import Callable
from typing import Any

Array = Any

# STEPPED_SEED of workloads/stepped.h.
SEED = 1


def philox(
    counter: tuple[Array, Array, Array, Array],
    multiply: Callable[[Array, int], tuple[Array, Array]],
    word: Callable[[int], Array],
) -> tuple[Array, Array, Array, Array]:
    """Philox4x32-10. `multiply` gives the high and the low word of a product, and `word` makes an
    unsigned constant of 32 bits."""
    a, b, c, d = counter
    for turn in range(10):
        left_high, left_low = multiply(a, 0xD2511F53)
        right_high, right_low = multiply(c, 0xCD9E8D57)
        a = right_high ^ b ^ word((SEED + turn * 0x9E3779B9) % 2**32)
        c = left_high ^ d ^ word(turn * 0xBB67AE85 % 2**32)
        b, d = right_low, left_low
    return a, b, c, d


# The last word of the counter of a normal draw.
NORMAL = 1 << 15
