"""Unproven estimates as text: their standard errors and their diagnostics."""

import math
from collections.abc import Callable
from typing import Any

from isampler.errors import UnprovenError
from isampler.runtime.number_format import format_fixed
lazy from isampler import Diagnostics

DIAGNOSTIC_COLUMNS = ("converged", "r_hat", "effective_sample_size", "sweeps")
BEST_EFFORT_HINT = "--best-effort for an estimate with diagnostics"
MAX_DECIMAL_PLACES = 12


def get_partial_result[Result](function: Callable[..., Result], *arguments: Any, **keywords: Any) -> Result:
    """Return the result of the call even if it is unproven, since its bounds are valid."""
    try:
        return function(*arguments, **keywords)
    except UnprovenError as error:
        if error.result is None:
            raise
        return error.result


def get_stderr_places(stderr: float) -> int:
    """Return the decimal places that show two significant digits of `stderr`."""
    return (
        min(max(1 - math.floor(math.log10(stderr)), 0), MAX_DECIMAL_PLACES) if stderr else MAX_DECIMAL_PLACES
    )


def format_estimate_cells(value: float | None, stderr: float | None) -> tuple[str, str]:
    """Return an estimate and its standard error, which is rounded up, with the same decimal places."""
    if value is None or stderr is None:
        return "", ""
    places = get_stderr_places(stderr)
    return format_fixed(value, places), format_fixed(stderr, places, 1)


def format_estimate(value: float | None, stderr: float | None) -> str:
    return " ± ".join(format_estimate_cells(value, stderr))


def format_diagnostic_cells(diagnostics: Diagnostics | None) -> dict[str, str]:
    if not diagnostics:
        return dict.fromkeys(DIAGNOSTIC_COLUMNS, "")
    r_hat, sample_size = diagnostics.r_hat, diagnostics.effective_sample_size
    figures = ("", "") if r_hat is None else (f"{r_hat:.4f}", f"{sample_size:.0f}")
    cells = (str(diagnostics.converged).lower(), *figures, str(diagnostics.sweeps))
    return dict(zip(DIAGNOSTIC_COLUMNS, cells, strict=True))


def summarize_diagnostics(*reports: Diagnostics | None) -> list[str]:
    """Return a line with the worst figures of `reports`, or no line if none has any."""
    if not (checked := [each for each in reports if each and each.r_hat is not None]):
        return []
    verdict = "passed, which proves nothing" if all(each.converged for each in checked) else "failed"
    r_hat, z_score = max(each.r_hat or 0 for each in checked), max(each.z_score or 0 for each in checked)
    sample_size = min(each.effective_sample_size or 0 for each in checked)
    sweep_count, replica_count = max(each.sweeps for each in checked), max(each.replicas for each in checked)
    figures = f"R-hat {r_hat:.3f}, z-score {z_score:.3g}, effective sample size {sample_size:,.0f}"
    replicas = f" of {replica_count} replicas" if replica_count > 1 else ""
    return [f"  diagnostics {verdict}: {figures}, {sweep_count:,} sweeps{replicas}"]
