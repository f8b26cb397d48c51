"""Matrix Market, in coordinate or array form. A finite, nonzero entry is an edge."""

import io
import re

import numpy as np
lazy from scipy.io import mmread
lazy from scipy.sparse import coo_array

from isampler.errors import InputError
from isampler.graphs.graph import Graph
from isampler.io.delimited.scanner import scan_integers
from isampler.io.graph_builder import build_from_matrix, build_graph, to_vertex_indices
from isampler.io.input_text import InputText
from isampler.runtime.limits import validate_graph_size

_DEFAULT_BANNER = b"matrix coordinate pattern general"
# Network Repository puts the size in a comment directly above the first entry.
_HEADER = (
    rb"\s*+(?:%+ ?MatrixMarket(.*)\n)?(?:[ \t]*+(?:[%#].*)?\n)*?[ \t]*+(?:% ?(?=.*\n\S+ \S+ *\n))?"
    rb"([0-9]{1,30})[ \t]+([0-9]{1,30})(?:[ \t]+([0-9]{1,30}))?[ \t]*(?:\n|\Z)"
)


def read_matrix_market(source: InputText) -> list[Graph]:
    header, bipartite = re.match(_HEADER, source.data, re.IGNORECASE), source.options.get("bipartite")
    if header is None or (b"array" in (banner := (header[1] or b"").lower())) == bool(header[4]):
        raise InputError("has no line with the size of the matrix, or is truncated")
    height, width, line = int(header[2]), int(header[3]), source.get_line_number(header.start(2))
    validate_graph_size(height if height == width else height + width, int(header[4] or 0), "the header")
    rows = scan_integers(source.data, header.end(), line + 1)
    side = height - (b"skew" in banner)
    entry_count = int(header[4] or (height * width if b"general" in banner else side * (side + 1) // 2))
    if entry_count != len(rows.widths):
        raise source.create_error(f"declares {entry_count:,} entries but holds {len(rows.widths):,}", line)
    if height != width and re.search(b"symmetric|hermitian", banner):
        raise source.create_error(f"a symmetric matrix must be square, got {height:,} by {width:,}", line)
    axes = range(1, height + 1), range(1, width + 1)
    if not entry_count:  # SciPy's reader divides by zero for an empty array.
        return [build_from_matrix(coo_array((height, width)), axes, bipartite)]
    # Importing SciPy's reader takes longer than reading most patterns and positive integer matrices.
    has_no_zeros = not re.search(b"real|integer|complex", banner) or (rows.get_column(2) > 0).all()
    if header[4] and has_no_zeros and height == width and not bipartite:
        tails, heads = (to_vertex_indices(source, rows.get_column(k), height, rows.lines) for k in (0, 1))
        return [build_graph("", axes[0], tails, heads, is_matrix=True)]
    sizes = b" ".join(filter(None, header.group(2, 3, 4)))
    entries = re.sub(rb"[%#].*", b"", source.data[header.end() :])
    try:
        text = b"%%%%MatrixMarket %s\n%s\n%s\n" % (banner or _DEFAULT_BANNER, sizes, entries)
        with np.errstate(invalid="ignore"):
            matrix = mmread(io.BytesIO(text), spmatrix=False)
    except (ValueError, OverflowError, RuntimeError) as error:
        raise InputError(f"is not valid Matrix Market ({error})") from None
    return [build_from_matrix(matrix, axes, bipartite)]
