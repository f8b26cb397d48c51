"""`isampler info`."""

import isampler
from isampler.cli.inputs import GraphBatch
from isampler.cli.options import GraphPaths, define_command
from isampler.cli.output.text import escape_cell
from isampler.cli.session import Session
from isampler.runtime.number_format import format_duration

FIELDS = ("vertices", "edges", "isolated", "loops", "components", "max_degree", "method")


@define_command(without=["scheduler", "best_effort", "plot", "time_limit"])
def info(session: Session, graphs: GraphPaths = None) -> None:
    """Print each graph's size, and the method that count would select, with its predicted time."""
    batch, session.csv_columns = GraphBatch(session, graphs), ("name", *FIELDS, "predicted_seconds")
    for graph, result in batch.iter_results(isampler.info):
        pairs = [(field, str(getattr(result, field))) for field in FIELDS]
        pairs.append(("cost", f"about {format_duration(result.predicted_seconds)} on one thread"))
        if session.is_json:
            session.print_json(result)
        elif session.is_csv:
            session.print_csv_rows(vars(result) | {"name": escape_cell(result.name)})
        elif batch.has_many_graphs:
            session.print_lines(batch.format_row(", ".join(map(" ".join, pairs)), result.name))
        else:
            session.print_lines(*map("\t".join, pairs))
        if result.notes and batch.is_whole_file(graph):
            session.print_summary(f"{result.name}: {'; '.join(result.notes)}")
