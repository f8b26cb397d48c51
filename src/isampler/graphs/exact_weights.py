"""Vertex weights as exact integers, so that total weights are never compared as floats."""

from decimal import Decimal

import numpy as np

from isampler.arrays import Array
from isampler.errors import InputError

MAX_SCALED_TOTAL = 2**62  # so that the sum or the difference of two totals fits in an int64


def to_scaled_integers(weights: Array) -> tuple[Array, int]:
    """Return the int64 array `weights` * 10**decimal_places, and the smallest such `decimal_places` >= 0.

    A float is taken as its shortest decimal, so 0.1 is exactly 1/10. Raise InputError if a weight is not
    finite, or if the absolute scaled values sum to `MAX_SCALED_TOTAL` or more.
    """
    values, indices, multiplicities = np.unique(weights, return_inverse=True, return_counts=True)
    decimals = [Decimal(repr(value)) for value in values.tolist()]
    if invalid := [value for value in decimals if not value.is_finite()]:
        raise InputError(f"`weights` must be finite, got {float(invalid[0])}")
    ratios = [value.as_integer_ratio() for value in decimals]
    decimal_places = 0
    for _, denominator in ratios:
        while 10**decimal_places % denominator:
            decimal_places += 1
    scaled = [numerator * 10**decimal_places // denominator for numerator, denominator in ratios]
    total = sum(abs(value) * count for value, count in zip(scaled, multiplicities.tolist(), strict=True))
    if total >= MAX_SCALED_TOTAL:
        raise InputError(
            f"`weights` are added exactly, but with {decimal_places} decimal places their sum has "
            f"{len(str(total))} digits, and 18 fit: "
            + ("round them" if decimal_places else "scale them down")
        )
    return np.array(scaled, np.int64)[indices], decimal_places


def format_scaled_total(total: int, decimal_places: int) -> str:
    """Return the exact decimal of `total` / 10**`decimal_places`, without an exponent or trailing zeros."""
    integer_part, fraction = divmod(abs(total), 10**decimal_places)
    text = f"{integer_part}.{fraction:0{decimal_places}}".rstrip("0").rstrip(".")
    return f"-{text}" if total < 0 else text
