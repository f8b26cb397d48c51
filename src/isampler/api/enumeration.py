"""`isampler.enumerate_sets`."""

from collections.abc import Hashable, Iterator
from itertools import chain
from typing import Literal, Unpack

import numpy as np

from isampler.analysis.enumeration.enumerator import Enumerator, Subproblem
from isampler.analysis.sampling.batches import validate_size
from isampler.api.options import Options, Request, create_request
from isampler.api.problem import GraphSource
from isampler.api.signatures import expand_options
from isampler.arrays import Array
from isampler.errors import InputError
from isampler.results import Guarantee, Samples
from isampler.runtime.validation import validate_integer


class Enumeration(Iterator[frozenset[Hashable]]):
    """An iterator over independent sets, as frozensets of labels. It computes them on demand.

    Attributes
    ----------
    graph : Graph
        The graph, after any transform.
    notes : tuple of str
        Remarks on how the input was read.
    guarantee : str
        Always "exact".
    blocks : iterator of Samples
        The same stream, a block of sets at a time, which is much faster. `SampleWriter` formats a block.

    Examples
    --------
    >>> sum(map(len, isampler.enumerate_sets(isampler.generate("path", 20)).blocks))
    17711
    """

    guarantee: Guarantee = "exact"

    def __init__(self, request: Request, packed_blocks: Iterator[Array], limit: int | None) -> None:
        self.graph, self.notes, self._context = request.problem.graph, request.problem.notes, request.context
        self.blocks = self._iter_blocks(packed_blocks, limit)
        self._sets = chain.from_iterable(self.blocks)

    def __next__(self) -> frozenset[Hashable]:
        return next(self._sets)

    def _iter_blocks(self, packed_blocks: Iterator[Array], limit: int | None) -> Iterator[Samples]:
        set_count = 0
        while set_count != limit and (rows := next(packed_blocks, None)) is not None:
            rows = rows if limit is None else rows[: limit - set_count]
            set_count += len(rows)
            self._context.report_progress("listing", set_count, limit)
            yield Samples(self.guarantee, self._context.seed, None, self.notes, self.graph, rows)


@expand_options(Options)
def enumerate_sets(
    graph: GraphSource,
    *,
    size: int | Literal["max"] | None = None,
    maximal: bool = False,
    limit: int | None = None,
    **options: Unpack[Options],
) -> Enumeration:
    """List independent sets, each once, in a fixed order and in memory that does not grow with their number.

    With `complement`, they are the cliques, and with `line_graph` the matchings.

    Parameters
    ----------
    size : int or "max", optional
        List only the sets of this size, or only the largest ones.
    maximal : bool
        Whether to list only the maximal independent sets.
    limit : int, optional
        The largest number of sets to list.

    Returns
    -------
    Enumeration

    Raises
    ------
    InputError
        If the graph or a parameter is invalid.
    UnprovenError
        During the iteration, if the time limit passes or the size of the largest sets cannot be proven.

    Examples
    --------
    >>> sorted(map(sorted, isampler.enumerate_sets([("a", "b"), ("b", "c")], maximal=True)))
    [['a', 'c'], ['b']]
    """
    size = "max" if size == "max" else validate_size(size)
    limit = None if limit is None else validate_integer("limit", limit)
    request = create_request(graph, options)
    if request.problem.weights is not None or request.problem.fugacity != 1:
        raise InputError("sets are listed without `weights`, `weight_attribute` or `fugacity`")
    instance = request.problem.build_instance(maximal=maximal).require_satisfiable()
    problem = Subproblem(instance.model.graph, instance.vertex_indices, instance.included.astype(np.int64))
    enumerator = Enumerator(request.problem.graph.vertex_count, request.max_bytes, request.context)
    size = size if size is None or size == "max" else size - len(instance.included)
    if maximal:
        blocks = enumerator.iter_maximal_sets(problem, np.isfinite(instance.model.log_weights), size)
    else:
        blocks = enumerator.iter_sets(problem, size)
    return Enumeration(request, blocks, limit)
