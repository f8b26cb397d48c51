"""Validation of parameters. Each function takes the parameter's Python name and raises InputError."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any, NoReturn

from isampler.errors import InputError

MAX_INTEGER = 2**62  # the sum of two smaller values fits in int64


def is_real_number(value: object) -> bool:
    """Return True for Python's and NumPy's real numbers, but not for bool."""
    return isinstance(value, Real) and not isinstance(value, bool)


def reject_parameter(name: str, requirement: str, value: object) -> NoReturn:
    """Raise an InputError which says that the parameter `name` must be `requirement`, and gives `value`."""
    if isinstance(value, int) and value.bit_length() > 1024:  # str refuses more than 4,300 digits
        text = f"an integer of {value.bit_length():,} bits"
    else:  # only the name may be in backticks, since the command line rewrites such spans
        text = str(value) if isinstance(value, Real) else repr(value).replace("`", r"\x60")
    raise InputError(f"`{name}` must be {requirement}, got {text}")


def validate_fraction(name: str, value: Any) -> None:
    if not (is_real_number(value) and 0 < value < 1):
        reject_parameter(name, "a number strictly between 0 and 1", value)


def validate_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        reject_parameter(name, f"one of {', '.join(choices)}", value)


def validate_integer(name: str, value: Any, minimum: int = 0, maximum: float = MAX_INTEGER) -> int:
    """Return `value` as an int. A float without a fractional part, such as 1e6, is accepted."""
    if not (is_real_number(value) and minimum <= value < math.inf and value == int(value) <= maximum):
        upper_end = {MAX_INTEGER: "2**62]", math.inf: "inf)"}.get(maximum, f"{maximum}]")
        reject_parameter(name, f"an integer in [{minimum}, {upper_end}", value)
    return int(value)
