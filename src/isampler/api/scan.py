"""`isampler.scan`."""

from collections.abc import Callable
from typing import Unpack, cast

from isampler.analysis.scan.result import ScanRow
from isampler.analysis.scan.sublattices import SublatticeSource, resolve_sublattices
from isampler.api.fugacities import Fugacities, fugacity_list
from isampler.api.options import (
    Options,
    create_request,
    require_guarantee,
    resolve_methods,
    validate_tolerances,
)
from isampler.api.problem import GraphSource
from isampler.api.scanning import Scanner, Tolerances
from isampler.api.signatures import expand_options
from isampler.errors import Interrupted
from isampler.methods.base import Method
from isampler.option_types import SampleMethod


@expand_options(Options)
def scan(  # type: ignore[misc]  # this `fugacity` replaces the one in the options
    graph: GraphSource,
    fugacity: Fugacities = "0.1:10:20",
    *,
    eps: float = 0.1,
    density_eps: float = 0.001,
    delta: float = 0.05,
    method: SampleMethod | Method = "auto",
    sublattices: SublatticeSource | None = None,
    on_row: Callable[[ScanRow], object] | None = None,
    best_effort: bool = False,
    **options: Unpack[Options],
) -> list[ScanRow]:
    """Compute ln Z, the density and the compressibility at each fugacity.

    Parameters
    ----------
    fugacity : float, iterable or str
        The fugacities, as `fugacity_list` takes them. `weights` overrides them.
    eps : float
        The permitted relative error in Z.
    density_eps : float
        The permitted absolute error in the density.
    sublattices : "auto", mapping or path, optional
        Each label's sublattice, for the order parameter. "auto" is the unique proper 2- or 3-coloring.
    on_row : callable, optional
        Called with each row in order, as soon as it is complete. Unproven estimates are computed last.

    Returns
    -------
    list of ScanRow
        The time limit ends the list with the row that it interrupted.

    Raises
    ------
    InputError
        If the graph or a parameter is invalid.
    UnprovenError
        If no guarantee is reached, unless `best_effort` is set.

    Examples
    --------
    >>> round(isampler.scan([("a", "b"), ("b", "c")], 1)[0].density, 4)
    0.3333
    """
    validate_tolerances(eps=eps, density_eps=density_eps, delta=delta)
    fugacities, methods, rows = fugacity_list(fugacity), resolve_methods(method, "moments"), list[ScanRow]()
    options["fugacity"] = max(fugacities, default=1.0)  # the notes cover the largest
    request, tolerances = create_request(graph, cast(Options, options)), Tolerances(eps, density_eps, delta)
    indices = None if sublattices is None else resolve_sublattices(request.problem.graph, sublattices)
    scanner = Scanner(
        request, methods, tolerances, method == "auto", indices, len(fugacities) if best_effort else 0
    )
    try:
        for row in scanner.iter_rows(fugacities):
            rows.append(row)
            if on_row:
                on_row(row)
    except KeyboardInterrupt:
        raise Interrupted(None, rows) from None
    return require_guarantee(rows, next((row.reason for row in rows if row.reason), None), best_effort)
