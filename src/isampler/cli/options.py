"""The options that commands share, and the decorator that adds them to a command."""

import inspect
import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_args

import typer

import isampler
from isampler.cli.output.messages import NEGATABLE_FLAGS, rewrite_parameters
from isampler.cli.session import Session
from isampler.io.registry import FORMATS
from isampler.option_types import SAMPLE_METHODS

READING, TRANSFORMS, MODEL = "Reading the graph", "Transforming the graph", "Weights and conditions"
EXECUTION, OUTPUT = "Execution", "Output"
SHORT_FLAGS = {"quiet": ["-q"], "samples": ["-n"]}
METHOD_DESCRIPTIONS = {
    "auto": "exact if that is cheap, and otherwise the fastest method with a guarantee",
    "exact": "variable elimination or branching, for small graphs and low treewidth",
    "truncated": "truncated elimination with importance or rejection sampling, for near-planar graphs",
    "anneal": "annealed importance sampling, for graphs on which the bounding chain coalesces",
    "relaxed": "edge relaxation with rejection sampling, for graphs on which the bounding chain stalls",
    "edges": "the textbook FPRAS, a product of one ratio per edge, for up to some hundreds of edges",
    "coupling": "coupling from the past, for graphs on which the bounding chain coalesces",
}


class Option(NamedTuple):
    """The metadata of `Annotated[type, Option(...)]`. The option is named after its parameter."""

    help: str
    metavar: str | None = None
    parser: Callable[[str], object] | None = None
    panel: str | None = None


def parse_count(text: str | int) -> int:
    """Parse a nonnegative integer, which may have an exponent, as in 1e6."""
    with suppress(InvalidOperation):
        if 0 <= (value := Decimal(text)) <= 2**62 and value == value.to_integral_value():
            return int(value)
    raise typer.BadParameter(f"expected an integer in [0, 2**62], got {text!r}")


def parse_byte_count(text: str) -> int:
    if not (match := re.fullmatch(r"(\d+\.?\d*)\s*(?:([kmgt])i?b?|b?)", text.strip().lower())):
        raise typer.BadParameter(f"expected a size such as 500M or 4G, got {text!r}")
    return int(Decimal(match[1]) * 1024 ** " kmgt".index(match[2] or " "))


def parse_fugacity(text: str | float) -> float:
    try:
        fugacities = isampler.fugacity_list(text)
    except isampler.InputError as error:
        raise typer.BadParameter(rewrite_parameters(str(error), ["fugacity"])) from None
    if len(fugacities) > 1:
        raise typer.BadParameter(f"expected one fugacity, got {text!r}; count and scan accept several")
    with suppress(ValueError):  # an int keeps the digits that a float loses, so that the library can note it
        if int(text) > 2**53:
            return int(text)
    return fugacities[0]


def build_method_option(names: Iterable[str]) -> Option:
    return Option("\n\n".join(f"{name}: {METHOD_DESCRIPTIONS[name]}." for name in names), "NAME")


GraphPath = Annotated[str, typer.Argument(metavar="GRAPH", help="A graph file, or - for standard input.")]
GraphPaths = Annotated[list[str] | None, typer.Argument(metavar="GRAPH", help="Files; - is standard input.")]
AbsoluteEps = Annotated[float, Option("The maximum absolute error, for all vertices simultaneously.", "EPS")]
RelativeEps = Annotated[float, Option("The maximum relative error of the partition function Z.", "EPS")]
Delta = Annotated[float, Option("The maximum probability that the guarantee fails.", "DELTA")]
Fugacities = Annotated[str, Option("λ, a list 0.5,1,2, or log-spaced LOW:HIGH:N.", "LIST", panel=MODEL)]
Maximal = Annotated[bool, Option("Only maximal sets, to which no vertex can be added.", panel=MODEL)]
SampleMethod = Annotated[str, build_method_option(SAMPLE_METHODS)]

# By help panel and name: the type, default, help, metavar and parser. Each is a keyword of the public
# functions, unless it is in SESSION_OPTIONS.
SHARED_OPTIONS: dict[str, dict[str, tuple[Any, ...]]] = {
    READING: {
        "format": (str, None, f"One of {', '.join(FORMATS)}.", "NAME"),
        "encoding": (str, None, "The text encoding, such as cp1252.", "NAME"),
        "header": (bool, None, "Whether the first row names the columns."),
        "columns": (str, None, "Names or indices from 1: endpoints[,weight], coordinates or SMILES.", "A,B"),
        "comments": (str, None, "Whether #, % or // after a blank in a cell is a comment.", "strip|keep"),
        "labels": (str, None, "Whether labels that differ only in case are distinct.", "exact|casefold"),
        "bipartite": (bool, None, "Whether rows and columns are disjoint vertex sets."),
        "radius": (float, None, "Read points, and connect those within this distance.", "R"),
        "box": (str, None, "The side lengths of a periodic box, for --radius.", "LX,LY[,LZ]"),
        "weight_attribute": (str, None, "Take the fugacities from this vertex attribute.", "NAME"),
    },
    TRANSFORMS: {
        "loops": (str, "drop", "Ignore each self-loop, or exclude its vertex.", "drop|forbid"),
        "largest_component": (bool, False, "Keep only the largest connected component."),
        "complement": (bool, False, "Use the complement, whose independent sets are the cliques."),
        "line_graph": (bool, False, "Use the line graph, whose independent sets are the matchings."),
    },
    MODEL: {
        "fugacity": (float, 1.0, "The weight λ of each vertex in a set.", "NUMBER", parse_fugacity),
        "weights": (Path, None, "Lines of a label and its fugacity. Other vertices take --fugacity.", "FILE"),
        "include": (list[str], None, "Only sets that contain this vertex. Repeatable.", "LABEL"),
        "exclude": (list[str], None, "Only sets without this vertex. Repeatable.", "LABEL"),
    },
    EXECUTION: {
        "seed": (int, None, "The random seed. It fixes the result on any number of threads.", "N"),
        "threads": (int, None, "The number of threads. The default is one per core.", "N"),
        "time_limit": (float, None, "The wall-clock limit for each graph, including reading.", "SECONDS"),
        "max_memory": (int, None, "The memory limit of the methods, such as 4G.", "SIZE", parse_byte_count),
        "scheduler": (str, None, "Run batches on this Dask cluster.", "ADDRESS"),
    },
    OUTPUT: {
        "best_effort": (bool, False, "Without a proof, print an estimate if its diagnostics pass."),
        "json": (bool, False, "Print one JSON object per line."),
        "csv": (bool, False, "Print a CSV table with a header."),
        "plot": (Path, None, "Write a plot as PNG, SVG or PDF.", "FILE"),
        "quiet": (bool, False, "Print no summary and no progress bar."),
        "verbose": (bool, False, "Log the planner's candidates, costs and choice to standard error."),
    },
}
SHARED_NAMES = frozenset(name for options in SHARED_OPTIONS.values() for name in options)


def define_command(without: Collection[str] = ()) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Return a decorator that adds the shared options, other than `without`, to a command.

    The command's first parameter receives the `Session`. Its own parameters override shared ones.
    """

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        own = dict(list(inspect.signature(function).parameters.items())[1:])
        shared = [
            _build_shared_parameter(name, panel, *fields)
            for panel, options in SHARED_OPTIONS.items()
            for name, fields in options.items()
            if name not in without and name not in own
        ]

        @wraps(function)
        def run_command(**arguments: object) -> None:
            session = Session(arguments, [parameter.name for parameter in shared])
            raise typer.Exit(session.run_command(lambda: function(session, **session.get_arguments(*own))))

        parameters = list(map(_to_typer_parameter, (*own.values(), *shared)))
        run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run_command

    return decorate


def _build_shared_parameter(name: str, panel: str, value_type: Any, default: Any, *fields: Any) -> Any:
    value_type = value_type | None if default is None else value_type
    annotation = Annotated[value_type, Option(*fields)._replace(panel=panel)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _to_typer_parameter(parameter: inspect.Parameter) -> inspect.Parameter:
    name, (value_type, option) = parameter.name, get_args(parameter.annotation)
    if isinstance(option, Option):
        flag = f"--{name.replace('_', '-')}" + (f"/--no-{name}" if name in NEGATABLE_FLAGS else "")
        settings: Any = {"metavar": option.metavar, "rich_help_panel": option.panel, "parser": option.parser}
        option = typer.Option(flag, *SHORT_FLAGS.get(name, ()), help=option.help, **settings)
    return parameter.replace(annotation=Annotated[value_type, option])
