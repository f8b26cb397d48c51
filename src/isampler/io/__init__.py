"""Reading graphs from files and Python objects. Importing this package loads no reader."""

from isampler.io.registry import FORMATS
lazy from isampler.io.convert import to_graph
lazy from isampler.io.reading import read_graphs

__all__ = ["FORMATS", "read_graphs", "to_graph"]
