"""`isampler generate`."""

from typing import IO, Annotated, cast

import typer

import isampler
from isampler.cli.inputs import describe_graph
from isampler.cli.options import SHARED_NAMES, Option, define_command
from isampler.cli.session import Session
from isampler.graphs.generators import FAMILIES

EPILOG = "\n\n".join(FAMILIES.values())


@define_command(without=SHARED_NAMES - {"seed", "quiet"})
def generate(
    session: Session,
    family: Annotated[str, typer.Argument(metavar="FAMILY", help="One of the families listed below.")],
    sizes: Annotated[list[str], typer.Argument(metavar="SIZE", help="The parameters of the family.")],
    periodic: Annotated[bool, Option("Give a lattice periodic boundary conditions.")] = False,
    fill: Annotated[float, Option("Keep this fraction of the vertices, at random.", "FRACTION")] = 1.0,
) -> None:
    """Write a standard or random graph as an edge list."""
    graph = isampler.generate(family, *sizes, periodic=periodic, fill=fill, seed=session.options["seed"])
    isampler.write_graph(graph, cast(IO[bytes], session))
    session.print_summary(describe_graph(graph))
