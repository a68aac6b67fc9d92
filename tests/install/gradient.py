"""Takes a gradient through ctypes, as a binding for another language would.

usage: gradient.py LIBRARY
"""

import ctypes
import math
import sys
from ctypes import POINTER, c_char_p, c_double, c_size_t, c_uint64, c_void_p


class Real(ctypes.Structure):
    _fields_ = (("value", c_double), ("id", c_uint64))


def load(path: str) -> ctypes.CDLL:
    ad = ctypes.CDLL(path)
    ad.ad_last_error.restype = c_char_p
    ad.ad_tape_new.restype = c_void_p
    ad.ad_tape_begin.argtypes = ad.ad_tape_end.argtypes = ad.ad_tape_free.argtypes = [c_void_p]
    ad.ad_input.argtypes = [c_double]
    ad.ad_input.restype = ad.ad_mul.restype = ad.ad_sin.restype = Real
    ad.ad_grad.argtypes = [c_void_p, Real, POINTER(Real), c_size_t, POINTER(c_double)]
    return ad


def main() -> None:
    ad = load(sys.argv[1])
    tape = ad.ad_tape_new()
    ad.ad_tape_begin(tape)
    x = (Real * 2)(ad.ad_input(3), ad.ad_input(4))
    y = ad.ad_sin(ad.ad_mul(x[0], x[1]))
    gradient = (c_double * 2)()
    if ad.ad_tape_end(tape) or ad.ad_grad(tape, y, x, 2, gradient):
        sys.exit(ad.ad_last_error().decode())
    ad.ad_tape_free(tape)

    expected = [4 * math.cos(12), 3 * math.cos(12)]
    if not all(map(math.isclose, gradient, expected)):
        sys.exit(f"the gradient is {list(gradient)}, not {expected}")


if __name__ == "__main__":
    main()
