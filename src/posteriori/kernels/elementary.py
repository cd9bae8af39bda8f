"""Elementary functions on lanes, good to a few units in the last place."""

import math
from typing import Any

from posteriori.kernels.compiler import step
from posteriori.kernels.lanes import exponent, power_of_two, select

# ln 2 in two parts; the first is short enough that its whole multiples are exact.
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52  # Adding this and taking it away again rounds to a whole number.
# Taylor series, from the highest power down: of exp(x), and of 2 atanh(x) / x in powers of x^2.
_EXP_LEADING = 1 / math.factorial(12)
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(11, -1, -1))
_ATANH_LEADING = 2 / 19
_ATANH_SERIES = tuple(2 / power for power in range(17, 0, -2))


@step
def maximum(a: Any, b: Any) -> Any:
    """Return the larger in each lane, or b where either is NaN."""
    return select(a > b, a, b)


@step
def exp(x: Any) -> Any:
    """Return exp(x), for x at most 0. Results below 1e-308 are 0.

    With x = twos * ln 2 + rest, it is 2**twos * exp(rest), and rest is small enough for a series.
    """
    x = select(x > -708.0, x, -709.0)  # At -709, `power_of_two` gives exactly 0.
    twos = (x * (1 / math.log(2)) + _ROUNDER) - _ROUNDER
    rest = x - twos * _LN2_HIGH - twos * _LN2_LOW
    series = rest * _EXP_LEADING + _EXP_SERIES[0]
    for power in range(1, len(_EXP_SERIES)):
        series = series * rest + _EXP_SERIES[power]
    return series * power_of_two(twos)


@step
def log1p(x: Any) -> Any:
    """Return log(1 + x), for x from 0 to 1e307."""
    twos = exponent((x + 1.0) * math.sqrt(2))
    scale = power_of_two(0.0 - twos)
    rest = x * scale + (scale - 1.0)  # 1 + x = 2**twos * (1 + rest), and tiny x stays exact.
    ratio = rest / (rest + 2.0)  # log(1 + rest) = 2 atanh(ratio)
    square = ratio * ratio
    series = square * _ATANH_LEADING + _ATANH_SERIES[0]
    for power in range(1, len(_ATANH_SERIES)):
        series = series * square + _ATANH_SERIES[power]
    return series * ratio + twos * math.log(2)
