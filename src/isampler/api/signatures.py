"""The shared parameters of the public functions, described once for their signatures and docstrings.

graph : graph
    A path, a binary stream, a `Graph`, a sequence of edges, or another library's graph or table.
source : graph
    A path or a binary stream. `read_graph` also takes a sequence of edges or another library's object.
delta : float
    The permitted probability that the guarantee fails.
method : str or Method
    "auto", or a method that supports the task, or its registered name.
maximal : bool
    Whether to count only the maximal independent sets.
chain : {"glauber", "toggle", "metropolis", "swap"}
    The Markov chain. The default is Glauber dynamics.
best_effort : bool
    Whether to return an unproven result, with an estimate if its diagnostics pass, instead of raising
    `UnprovenError`.
format : str, optional
    The file format. By default it is detected.
header : bool, optional
    Whether the first row names the columns.
columns : str or sequence, optional
    The columns to read, by name or by number from 1.
bipartite : bool, optional
    Whether the rows and the columns are two disjoint sets of vertices.
radius : float, optional
    Read points, and join those within this distance.
box : str or sequence of float, optional
    The side lengths of a periodic box for `radius`.
encoding : str, optional
    The text encoding of the input files.
comments : {"strip", "keep"}, optional
    Whether a blank followed by #, % or // begins a comment in a delimited file.
labels : {"exact", "casefold"}, optional
    Whether labels that differ only in case are distinct.
weight_attribute : str, optional
    The vertex attribute that holds the weights. It excludes `weights` and `line_graph`.
loops : {"drop", "forbid"}
    Whether a loop is ignored, or excludes its vertex from every set.
largest_component : bool
    Whether to keep only the largest connected component.
complement : bool
    Whether to use the complement, whose independent sets are the cliques.
line_graph : bool
    Whether to use the line graph, whose independent sets are the matchings.
fugacity : float
    The weight λ of each vertex that has no weight of its own.
weights : mapping, iterable or path, optional
    The vertices' weights. For a NetworkX graph, a string names a node attribute.
include : iterable, optional
    The labels that every set must contain.
exclude : iterable, optional
    The labels that no set may contain.
seed : int, optional
    The seed. It gives the same result on any number of threads.
threads : int, optional
    The number of threads. The default is one for each core.
time_limit : float, optional
    The time limit in seconds, including reading.
started : float, optional
    The `time.monotonic()` from which `time_limit` counts.
max_memory : int, optional
    The memory limit in bytes.
progress : callable, optional
    Called with a `Progress` several times a second, on the calling thread.
executor : Executor or distributed.Client, optional
    Runs the batches that can be pickled.
"""

import re
from collections.abc import Callable
from inspect import Parameter, signature
from typing import Any

DEFAULTS = {"loops": "drop", "fugacity": 1.0, "method": "auto"}  # else False or None
PARAMETERS_HEADING = "Parameters\n----------\n"
ENTRY_PATTERN = re.compile(r"^(\w+) : .*\n(?:    .*\n)+", re.MULTILINE)


def parse_entries(docstring: str | None) -> dict[str, str]:
    """Return the numpydoc entry of each parameter that `docstring` describes."""
    return {match[1]: match[0] for match in ENTRY_PATTERN.finditer(docstring or "")}


SHARED_ENTRIES = parse_entries(__doc__)


def expand_options[Target](options_type: type, related: object = None) -> Callable[[Target], Target]:
    """Return a decorator that lists the keys of `options_type` in place of `**options`.

    A parameter that the target's docstring omits gets its entry from that of `related`, or from this module.
    """

    def decorate(target: Any) -> Any:
        function = vars(target)["__init__"] if isinstance(target, type) else target
        original = signature(function)
        parameters = {name: each for name, each in original.parameters.items() if name != "options"}
        for name, annotation in options_type.__annotations__.items():
            default = DEFAULTS.get(name, False if annotation is bool else None)
            parameters.setdefault(
                name, Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
            )
        function.__signature__ = original.replace(parameters=list(parameters.values()))
        if target.__doc__:  # None under python -OO
            inherited = parse_entries(related.__doc__) if related else {}
            entries = SHARED_ENTRIES | inherited | parse_entries(target.__doc__)
            summary, _, sections = target.__doc__.partition(PARAMETERS_HEADING)
            listed = "".join(entries.get(name, "") for name in parameters)
            target.__doc__ = summary + PARAMETERS_HEADING + listed + ENTRY_PATTERN.sub("", sections)
        return target

    return decorate
