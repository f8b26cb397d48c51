"""The options that control how a graph is read. Importing them loads neither NumPy nor any reader."""

from collections.abc import Sequence
from typing import Literal, TypedDict

FormatName = Literal[
    "edgelist", "adjlist", "matrix", "dimacs", "pace", "metis", "mtx", "gml", "graphml", "gexf", "pajek",
    "graph6", "sparse6", "sif", "json", "dot", "lgl", "smiles", "sdf", "xyz", "cnf", "npy",
]  # fmt: skip


class ReadOptions(TypedDict, total=False):
    """`columns` is a string such as "A,B", or a sequence of column names or of column numbers from 1."""

    format: FormatName | None
    header: bool | None
    columns: str | Sequence[str | int] | None
    bipartite: bool | None
    radius: float | None
    box: str | Sequence[float] | None
    encoding: str | None
    comments: Literal["strip", "keep"] | None
    labels: Literal["exact", "casefold"] | None
    weight_attribute: str | None
