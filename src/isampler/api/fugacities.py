"""Lists of fugacities, as numbers or as text."""

from collections.abc import Iterable
from decimal import Decimal

import numpy as np

from isampler.api.problem import validate_fugacity
from isampler.errors import InputError
from isampler.runtime.validation import reject_parameter

MAX_POINT_COUNT = 100_000
Fugacities = str | float | Iterable[float]


def fugacity_list(fugacities: Fugacities) -> list[float]:
    """Parse and validate a list of fugacities.

    Parameters
    ----------
    fugacities : float, iterable or str
        Numbers, or text such as "0.5,1,2". LOW:HIGH:N is N values evenly spaced in ln λ.

    Returns
    -------
    list of float

    Raises
    ------
    InputError
        If a fugacity is invalid.

    Examples
    --------
    >>> isampler.fugacity_list("0.1:10:3")
    [0.1, 1.0, 10.0]
    """
    if not isinstance(fugacities, str):
        return list(map(validate_fugacity, fugacities if isinstance(fugacities, Iterable) else [fugacities]))
    try:
        return [value for item in fugacities.split(",") for value in _expand_range(*item.split(":"))]
    except InputError:
        raise
    except ValueError:
        reject_parameter("fugacity", "written like 2, 0.5,1,2 or 0.1:10:20", fugacities)


def _expand_range(*fields: str) -> list[float]:
    """Return the values of one item, whose `fields` are a number, or LOW, HIGH and N."""
    if len(fields) == 1:
        return [_parse_fugacity(fields[0])]
    low_text, high_text, count_text = fields
    low, high, point_count = _parse_fugacity(low_text), _parse_fugacity(high_text), int(count_text)
    if min(low, high) == 0 or not (1 if low == high else 2) <= point_count <= MAX_POINT_COUNT:
        requirement = f"LOW:HIGH:N with positive endpoints and N in [2, {MAX_POINT_COUNT}]"
        reject_parameter("fugacity", requirement, ":".join(fields))
    # Rounding keeps the midpoint of 0.1:10:3 at exactly 1, and makes each point equal its printed value.
    interior = [float(f"{value:.12g}") for value in np.geomspace(low, high, point_count)[1:-1]]
    return [low, *interior, high][:point_count]


def _parse_fugacity(text: str) -> float:
    value = float(text)
    return validate_fugacity(
        5e-324 if value == 0 and Decimal(text) else value
    )  # an underflow must be rejected
