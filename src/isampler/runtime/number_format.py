"""Formatting of arbitrarily large integers, of values given by their logarithm, and of intervals.

A `direction` of -1 rounds down, 0 to the nearest, and 1 up. Rounding is monotone, so if both endpoints of an
interval round to the same digits, so does every value between them.
"""

import decimal
import math
from decimal import Decimal

ROUNDING_MODES = {-1: decimal.ROUND_FLOOR, 0: decimal.ROUND_HALF_EVEN, 1: decimal.ROUND_CEILING}
MIN_SPLIT_BITS = 2000  # an integer whose halves would be shorter is converted to decimal directly
SECONDS_PER_UNIT = {"years": 31_557_600, "days": 86_400, "hours": 3600, "minutes": 60}


def _create_context(digit_count: int, direction: int = 0) -> decimal.Context:
    rounding = ROUNDING_MODES[direction]
    return decimal.Context(digit_count, rounding, decimal.MIN_EMIN, decimal.MAX_EMAX, traps=[])


def format_integer(value: int) -> str:
    """Return all digits of `value`. `str` refuses more than 4,300 digits, and takes quadratic time."""
    return str(_to_decimal(value, _create_context(decimal.MAX_PREC)))


def _to_decimal(value: int, exact_context: decimal.Context) -> Decimal:
    if (shift := value.bit_length() // 2) < MIN_SPLIT_BITS:
        return Decimal(value)
    high, low = (_to_decimal(half, exact_context) for half in (value >> shift, value & ((1 << shift) - 1)))
    return exact_context.fma(high, exact_context.power(2, shift), low)


def get_decimal_places(eps: float) -> int:
    """Return a number of decimal places at which rounding changes a value by at most `eps` / 200."""
    return math.ceil(-math.log10(eps)) + 2


def format_exp(log_value: float, digit_count: int, direction: int = 0) -> str:
    """Return exp(`log_value`) with `digit_count` significant digits."""
    if log_value == -math.inf:
        return "0"
    unrounded = _create_context(digit_count + 30).exp(Decimal(log_value))
    value = _create_context(digit_count, direction).plus(unrounded)
    return f"{value:f}" if -4 <= value.adjusted() < digit_count else f"{value:e}"


def format_fixed(value: float, decimal_places: int, direction: int = 0) -> str:
    """Return `value` in fixed-point notation. A result of zero has no sign."""
    if math.isinf(value):
        return str(value)
    return f"{_create_context(700, direction).quantize(Decimal(value), Decimal(f'1e-{decimal_places}')):zf}"


def format_exp_interval(log_lower: float, log_upper: float) -> str:
    """Return the digits that every value in [exp(`log_lower`), exp(`log_upper`)] rounds to.

    If not even the first digit is determined, return the interval itself, rounded outward.
    """
    for digit_count in range(15, 0, -1):
        if Decimal(text := format_exp(log_lower, digit_count)) == Decimal(format_exp(log_upper, digit_count)):
            return text
    return f"[{format_exp(log_lower, 2, -1)}, {format_exp(log_upper, 2, 1)}]"


def format_fixed_interval(lower: float, upper: float) -> str:
    """Return the digits that every value in [`lower`, `upper`] rounds to, with at most 12 decimal places.

    If the units digit is undetermined, the notation is scientific. If every digit is, return the interval
    itself, rounded outward.
    """
    for notation in [f"z.{n}f" for n in range(12, -1, -1)] + [f".{n}e" for n in range(15, -1, -1)]:
        if (text := format(lower, notation)) == format(upper, notation):
            return text
    return f"[{format_fixed(lower, 2, -1)}, {format_fixed(upper, 2, 1)}]"


def format_bytes(byte_count: int) -> str:
    exponent = min(max((len(str(byte_count)) - 1) // 3, 1), 4)
    return f"{byte_count / 1000**exponent:.3g} {' kMGT'[exponent]}B"


def format_duration(seconds: float) -> str:
    for unit, unit_seconds in SECONDS_PER_UNIT.items():
        if seconds >= 2 * unit_seconds:
            return f"{float(f'{seconds / unit_seconds:.3g}'):,g} {unit}"
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{max(seconds, 0.001):.3f} s"
