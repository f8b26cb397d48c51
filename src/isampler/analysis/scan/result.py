"""The result of `scan`."""

from dataclasses import dataclass

from isampler.results import Diagnostics, Guarantee


@dataclass(frozen=True)
class ScanRow:
    """The thermodynamic quantities at one fugacity.

    The bounds on ln Z and on the density hold together with probability 1 - `delta`, whatever the
    `guarantee`. An unproven estimate is None unless `best_effort` was set and `diagnostics` passed.

    Attributes
    ----------
    fugacity : float
        The fugacity λ.
    guarantee : {"exact", "proven", "unproven"}
        If "proven", Z is within a factor 1 ± `eps` and the density within ± `density_eps`.
    log_estimate, log_lower, log_upper : float
        The estimate of ln Z, and bounds on it.
    density, density_lower, density_upper : float
        The mean size of the set divided by `vertices`, and bounds on it.
    compressibility, compressibility_error : float
        The variance of the size divided by `vertices`, and a bound on its error, which is None if the
        variance was estimated from samples.
    samples : int
        The number of exact samples behind the bounds on the density.
    eps, density_eps, delta, seed
        The parameters of the call.
    name, vertices, edges, seconds, reason, notes, diagnostics
        As in `CountResult`.
    order_parameter, susceptibility, binder_cumulant : float or None
        With `sublattices`, estimates of E|m|, n Var |m| and 1 - E m⁴/(3 (E m²)²), which are never proven.
    log_estimate_stderr, density_stderr, compressibility_stderr : float or None
        The standard error of each value that has no guarantee.
    order_parameter_stderr, susceptibility_stderr, binder_cumulant_stderr : float or None
        Likewise.

    Examples
    --------
    >>> (row,) = isampler.scan([("a", "b")], fugacity=2)
    >>> row.guarantee, round(row.density, 9), round(row.compressibility, 9)
    ('exact', 0.4, 0.08)
    """

    fugacity: float
    guarantee: Guarantee
    log_estimate: float | None
    log_lower: float
    log_upper: float
    density: float | None
    density_lower: float
    density_upper: float
    compressibility: float | None
    compressibility_error: float | None
    samples: int
    eps: float
    density_eps: float
    delta: float
    seed: int
    name: str
    vertices: int
    edges: int
    seconds: float
    reason: str | None
    notes: tuple[str, ...]
    log_estimate_stderr: float | None = None
    density_stderr: float | None = None
    compressibility_stderr: float | None = None
    order_parameter: float | None = None
    order_parameter_stderr: float | None = None
    susceptibility: float | None = None
    susceptibility_stderr: float | None = None
    binder_cumulant: float | None = None
    binder_cumulant_stderr: float | None = None
    diagnostics: Diagnostics | None = None
