import math
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from isampler.runtime.number_format import (
    format_exp,
    format_exp_interval,
    format_fixed,
    format_fixed_interval,
    format_integer,
)

WIDTHS = st.builds(lambda mantissa, exponent: mantissa * 10.0**exponent, st.floats(0, 1), st.integers(-16, 3))


def assert_text_describes(text, lower, upper):
    """Assert that `text` is an enclosing interval, or within half a unit of its last digit of both ends."""
    if text.startswith("["):
        printed_lower, printed_upper = map(Decimal, text.strip("[]").split(", "))
        assert printed_lower <= lower <= upper <= printed_upper
    else:
        half_unit = Decimal(10) ** Decimal(text).as_tuple().exponent / 2
        assert abs(Decimal(text) - lower) <= half_unit and abs(Decimal(text) - upper) <= half_unit


def test_integers_of_any_length_are_formatted():
    assert [format_integer(value) for value in (0, -12, 10**30)] == ["0", "-12", "1" + "0" * 30]
    assert format_integer(10**30_000 + 7) == "1" + "0" * 29_999 + "7"
    assert Decimal(format_integer(7**9001)) == 7**9001


@given(st.floats(-50, 1e6), st.integers(1, 9))
def test_bounds_round_outward(value, digit_count):
    lower, upper = (Decimal(format_exp(value, digit_count, direction)).ln() for direction in (-1, 1))
    assert lower - Decimal("1e-20") <= Decimal(value) <= upper + Decimal("1e-20")
    lower, upper = (Decimal(format_fixed(value, digit_count, direction)) for direction in (-1, 1))
    assert lower <= Decimal(value) <= upper


def test_exp_beyond_the_float_range():
    assert format_exp(4088.426, 4) == "3.809e+1775"


@pytest.mark.parametrize(
    ("lower", "upper", "expected"),
    [
        (1.2341, 1.2349, "1.23"),
        (-1e-16, 1e-16, "0.000000000000"),
        (-1.4e-11, 1e-13, "0.0000000000"),
        (-7e-12, 7e-12, "0.0000000000"),
        (-0.3, 0.3, "0"),
        (1e17 - 64, 1e17 + 64, "1.0000000000000e+17"),
        (0.25, 0.75, "[0.25, 0.75]"),
        (-3.0, 3.0, "[-3.00, 3.00]"),
        (-math.inf, -math.inf, "-inf"),
        (-math.inf, 1.0, "[-inf, 1.00]"),
    ],
)
def test_fixed_interval_examples(lower, upper, expected):
    assert format_fixed_interval(lower, upper) == expected


@pytest.mark.parametrize(
    ("lower", "upper", "expected"),
    [(12.3449, 12.3451, "12.345"), (26, 34, "3e+1"), (2.05, 7.05, "[2.0, 7.1]")],
)
def test_exp_interval_examples(lower, upper, expected):
    assert format_exp_interval(math.log(lower), math.log(upper)) == expected


@settings(max_examples=300)
@given(st.one_of(st.floats(-1e-9, 1e-9), st.floats(-1e4, 1e4)), WIDTHS, WIDTHS)
def test_intervals_print_only_determined_digits(center, left_width, right_width):
    lower, upper = center - left_width, center + right_width
    assert_text_describes(format_fixed_interval(lower, upper), Decimal(lower), Decimal(upper))
    assert_text_describes(format_exp_interval(lower, upper), Decimal(lower).exp(), Decimal(upper).exp())
