"""Numbers, labels and tables as plain text."""

import math
from collections.abc import Sequence

from rich.cells import cell_len

_LOG_10 = math.log(10)


def plain(value: object, most: int = 40) -> str:
    """Write a user's text on one line, with control characters spelled out, and cut if long."""
    text = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(value))
    tail = most // 4
    return text if len(text) <= most else f"{text[: most - tail - 3]}...{text[-tail:]}"


def from_log(logarithm: float, decimals: int) -> str:
    """Write the number with this natural logarithm, however far beyond the range of a float."""
    if math.isinf(logarithm):
        return "0" if logarithm < 0 else "inf"
    if -4 * _LOG_10 <= logarithm < 5 * _LOG_10:
        return f"{math.exp(logarithm):.{decimals}f}"
    if abs(logarithm) > 1e12:  # The logarithm has no digits left for a mantissa.
        return f"10^({logarithm / _LOG_10:.4g})"
    exponent = math.floor(logarithm / _LOG_10)
    mantissa, carry = f"{math.exp(logarithm - exponent * _LOG_10):.2e}".split("e")
    return f"{mantissa}e{exponent + int(carry):+03d}"


def percent(share: float) -> str:
    """Write a share. Only all and none are written as 100% and 0%."""
    if math.isnan(share):
        return "-"
    if share in (0, 1):
        return f"{share:.0%}"
    if share >= 0.9995:
        return ">99.9%"
    return "<0.1%" if share < 0.0005 else f"{share:.1%}"


def number(value: float, digits: int = 4) -> str:
    """Write a measurement, with its whole part in full."""
    if 10**digits <= abs(value) + 0.5 < 1e12:
        return f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.0f}"
    return f"{value:.{digits}g}"


def count(rows: float) -> str:
    """Write a number of rows, which need not be whole if they have weights."""
    return f"{rows:,.0f}" if rows % 1 == 0 or rows >= 100 else f"{rows:.3g}"


def amount(cost: float) -> str:
    """Write a cost to three digits or more."""
    return f"{cost:#.3g}" if 0 < abs(cost) < 99.95 else f"{cost:,.0f}"


def fixed(value: float) -> str:
    return "-" if math.isnan(value) else f"{round(value, 3) + 0:.3f}"  # + 0 unsigns a -0.


def p_value(chance: float) -> str:
    return "< 0.001" if chance < 0.001 else f"{chance:.3f}"


def signed(value: float) -> str:
    if value == 0:
        return "0"
    return f"{value:+.3f}" if 1e-3 <= abs(value) < 1e6 else f"{value:+.2e}"


def table(rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> str:
    """Write cells in columns aligned to the right, except those in `left`."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(j: int, cell: str) -> str:
        gap = " " * (widths[j] - cell_len(cell))
        return cell + gap if j in left else gap + cell

    return "\n".join("  ".join(map(padded, range(len(row)), row)).rstrip() for row in rows)
