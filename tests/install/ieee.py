"""Checks that a build of the library, named as the argument, has nothing of fast math."""

import ctypes
import math
import sys


class Real(ctypes.Structure):
    _fields_ = (("value", ctypes.c_double), ("id", ctypes.c_uint64))


library = ctypes.CDLL(sys.argv[1])
library.ad_is_nan.restype = ctypes.c_bool
if not library.ad_is_nan(Real(math.nan, 0)):
    sys.exit("the library does not know NaN")
if sys.float_info.min / 2 * 2 != sys.float_info.min:
    sys.exit("loading the library made the process flush subnormal numbers to zero")
