"""`isampler.generate` and `write_graph`."""

import os
from dataclasses import replace
from io import TextIOBase
from typing import IO, Any

from isampler.graphs import generators
from isampler.graphs.graph import Graph
from isampler.io import to_graph
from isampler.io.writer import iter_edge_list_chunks
from isampler.runtime.context import ExecutionContext


def generate(
    family: str, *sizes: float | str, periodic: bool = False, fill: float = 1.0, seed: int | None = None
) -> Graph:
    """Generate a standard or random graph.

    Parameters
    ----------
    family : str
        The graph family.
    sizes : float
        The family's parameters.
    periodic : bool
        Whether a lattice has periodic boundaries.
    fill : float
        The fraction of the vertices to keep, chosen at random.
    seed : int, optional
        The seed, which the notes of a random graph record.

    Returns
    -------
    Graph

    Raises
    ------
    InputError
        If the graph or a parameter is invalid.

    Examples
    --------
    >>> isampler.generate("king", 2, 2).edges
    6
    """
    seed = ExecutionContext(seed).seed
    graph = generators.generate_graph(family, sizes, seed, periodic, fill)
    is_random = generators.is_random_family(family, float(fill))
    return replace(graph, notes=(f"seed {seed}",)) if is_random else graph


def write_graph(graph: Any, destination: str | os.PathLike[str] | IO[Any]) -> None:
    """Write a graph as an edge list that states its size.

    Parameters
    ----------
    graph : graph
        Anything that `read_graph` takes.
    destination : path or file
        The output.

    Raises
    ------
    InputError
        If the graph or a parameter is invalid.

    Examples
    --------
    >>> import io
    >>> isampler.write_graph([("a", "b"), ("b", "c")], output := io.StringIO())
    >>> "a b" in output.getvalue()
    True
    """
    chunks = iter_edge_list_chunks(to_graph(graph))
    if isinstance(destination, str | os.PathLike):
        with open(destination, "wb") as stream:
            stream.writelines(chunks)
    else:
        for chunk in chunks:
            destination.write(chunk.decode() if isinstance(destination, TextIOBase) else chunk)
