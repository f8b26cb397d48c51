import itertools
import math
import re

import numpy as np
import pandas as pd
import pytest
from io_helpers import describe_graph, get_indexed_edges, read_text

from isampler.errors import InputError
from isampler.io import to_graph
from isampler.runtime import limits

PATH = (3, [(0, 1), (1, 2)])


@pytest.mark.parametrize(
    ("text", "options", "labels"),
    [
        ("name,x,y\na,0,0\nb,3,4\nc,6,8\n", {}, "abc"),
        ("a 0 0\nb 3 4\nc 6 8\n", {}, "abc"),
        ("a 0 0 0\nb 0 0 5\nc 0 3 9\n", {}, "abc"),
        ("0 0\n3 4\n6 8\n", {}, "123"),
        ("0,1\n0.0,0.5\n3.0,4.5\n6.0,8.5\n", {"header": True}, "123"),
        ("0,1,2\na,0.0,0.5\nb,3.0,4.5\nc,6.0,8.5\n", {"header": True}, "abc"),
        ("0,1\n0,0\n3,4\n6,8\n", {"header": True}, "123"),
        ("0,1\n3,5\n6,9\n", {"header": False}, "123"),
        ("7 0 0.5\n8 3 4.5\n9 6 8.5\n", {"columns": "2,3"}, "789"),
        ("1 0 0.5\n2 3 4.5\n3 6 8.5\n", {"columns": "2,3"}, "123"),
        (",ap,power,X (m),Y (m)\n0,a,20,0,0\n1,b,90,3,4\n2,c,20,6,8\n", {}, "abc"),
        ("Site plan;;\nap;east;north\na;0,5;0\nb;3,5;4\nc;6,5;8\n", {}, "abc"),
        ("y,x,name\n0,0,a\n3,4,b\n6,8,c\n", {}, "abc"),
        ("id,e,n,power\n4,0,0,9\n5,3,4,90\n6,6,8,9\n", {"columns": "id,e,n"}, "456"),
    ],
)
def test_tables_of_points(text, options, labels):
    graph = read_text(text, radius=5, **options)
    assert (
        get_indexed_edges(graph) == PATH
        and describe_graph(graph)[0] == list(labels)
        and len(graph.positions) == 3
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a 0 0\nb 1 1\na 2 2\n", "line 3.*repeats a name"),
        ("name,x,y\na,0,0\nb,1,\n", "line 3.*missing"),
        ("a,0,nan\nb,1,1\nc,2,2\n", "line 1.*finite"),
        ("a,0,oops\nb,1,1\nc,2,2\n", "line 1"),
        ("name,x,y\na,0,0\nb,1e999,1\n", "line 3.*finite"),
        ("name,x,y\na,0,0\nb,1,1\nTotal,1,1\n", "line 4.*totals"),
        ("0,1\n3,5\n6,9\n", "header=True"),
        ("0,1\n0.5,2.5\n1.5,3.5\n", "header=True"),
        ("1 0 0.5\n2 3 4.5\n3 6 8.5\n", "columns"),
        ("name,lat,lon\na,0,0\nb,1,1\n", "latitude"),
        ("ap,east,north,power\na,0,0,1\nb,1,1,2\n", "columns"),
    ],
)
def test_invalid_point_table_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        read_text(text, radius=1)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_random_points_agree_with_all_pairs(dimensions):
    points = np.random.default_rng(dimensions).random((600, dimensions))
    pairs = [
        (a, b) for a, b in itertools.combinations(range(600), 2) if math.dist(points[a], points[b]) <= 0.1
    ]
    text = "".join(f"p{k}," + ",".join(map(repr, point)) + "\n" for k, point in enumerate(points.tolist()))
    assert (
        get_indexed_edges(to_graph(points, radius=0.1))
        == get_indexed_edges(read_text(text, radius=0.1))
        == (600, pairs)
    )


@pytest.mark.parametrize("decimals", [4, 6])
@pytest.mark.parametrize("spacing", [1, 5.3])
def test_rounded_lattice_error_names_two_decisive_radii(decimals, spacing):
    points = spacing * np.array(
        [(column + row / 2, row * 3**0.5 / 2) for row in range(9) for column in range(9)]
    )
    with pytest.raises(InputError, match="rounding") as error:
        to_graph(points.round(decimals), radius=spacing)
    radii = map(float, re.findall(r"`radius=(.*?)`", str(error.value)))
    assert [to_graph(points.round(decimals), radius=radius).edges for radius in radii] == [208, 0]
    assert to_graph(points, radius=spacing).edges == 208
    assert to_graph(points, radius=0.9999 * spacing).edges == 0


def test_points_from_python():
    points = {(0, 0): (0, 0), "b": (3, 4), 7: (6, 8)}
    frame = pd.DataFrame(list(points.values()), index=["a", "b", "c"], columns=["x", "y"])
    for source, labels in (
        (points, list(points)),
        (frame, list("abc")),
        (frame.reset_index(), list("abc")),
        (frame.reset_index(drop=True), [0, 1, 2]),
        (list(points.values()), [0, 1, 2]),
    ):
        graph = to_graph(source, radius=5)
        assert get_indexed_edges(graph) == PATH and graph.get_labels() == labels
    for invalid, radius in ((points, -1), (points, math.nan), ([(0, 0), (1,)], 1), ([(0, math.inf)], 1)):
        with pytest.raises(InputError, match=r"radius|coordinate"):
            to_graph(invalid, radius=radius)


def test_too_many_edges_are_refused_before_they_are_listed(monkeypatch):
    monkeypatch.setattr(limits, "MAX_EDGES", 1000)
    with pytest.raises(InputError, match="at this radius"):
        to_graph(np.random.default_rng(0).random((5000, 2)), radius=1)
