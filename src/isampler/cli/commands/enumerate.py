"""`isampler enumerate`."""

import time
from typing import Annotated, Any

import isampler
from isampler.cli.inputs import get_new_notes, read_single_graph
from isampler.cli.options import GraphPath, Maximal, Option, define_command, parse_count
from isampler.cli.output.text import format_count
from isampler.cli.session import Session
from isampler.errors import UnprovenError
from isampler.runtime.number_format import format_duration

WEIGHT_OPTIONS = ("fugacity", "weights", "weight_attribute")


@define_command(without=[*WEIGHT_OPTIONS, "seed", "scheduler", "best_effort", "csv", "plot"])
def enumerate(
    session: Session,
    graph: GraphPath = "-",
    size: Annotated[str | None, Option("Only sets of size K, or the largest sets.", "K|max")] = None,
    maximal: Maximal = False,
    limit: Annotated[int | None, Option("Stop after this many sets.", "N", parse_count)] = None,
) -> None:
    """List independent sets, one per line: all of them, those of one size, or the maximal ones."""
    parsed_size: Any = size if size is None or size == "max" else parse_count(size)
    input_graph, start_time, set_count = read_single_graph(session, graph), time.monotonic(), 0
    sets = isampler.enumerate_sets(
        input_graph, size=parsed_size, maximal=maximal, limit=limit, **session.options
    )
    writer = session.create_set_writer(sets.graph, {"notes": sets.notes, "guarantee": sets.guarantee})
    try:
        for block in sets.blocks:
            for lines in writer.lines(block):
                session.write(lines)
            set_count += len(block)
    except UnprovenError as error:
        return session.report_error(
            error, prefix=f"the list is incomplete after {format_count(set_count, 'set')}: "
        )
    status = "stopped at --limit" if set_count == limit else "the complete list"
    summary = f"{format_count(set_count, 'set')}, {status} ({format_duration(time.monotonic() - start_time)})"
    session.print_summary(*get_new_notes(input_graph, sets.notes), summary)
