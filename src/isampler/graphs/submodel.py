"""Unions of a model's components. Each carries its index map, so that two numberings cannot be confused."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from isampler.arrays import Array
from isampler.graphs.components import label_components
from isampler.graphs.model import Model


@dataclass(frozen=True, eq=False)
class Submodel:
    """A union of connected components of a model. Its length is its number of vertices.

    Create one with `from_model`, and smaller ones with `select_components`, `select_vertices` and
    `remove_submodels`, which compose the index maps.

    Attributes
    ----------
    parent_model : Model
        The full model.
    vertex_indices : ndarray of int
        Ascending. Vertex i of `model` is vertex ``vertex_indices[i]`` of `parent_model`.
    model : Model
        The induced model on those vertices.

    Examples
    --------
    >>> model = isampler.Model.from_weights(isampler.read_graph([("a", "b"), ("c", "d"), ("d", "e")]))
    >>> submodel = isampler.Submodel.from_model(model).select_components([4])
    >>> submodel.vertex_indices.tolist(), submodel.model.graph.edges
    ([2, 3, 4], 2)
    """

    parent_model: Model
    vertex_indices: Array

    @classmethod
    def from_model(cls, model: Model) -> Submodel:
        return cls(model, np.arange(model.graph.vertex_count))

    def __len__(self) -> int:
        return len(self.vertex_indices)

    @cached_property
    def model(self) -> Model:
        parent = self.parent_model
        return parent if len(self) == parent.graph.vertex_count else parent.induced_model(self.vertex_indices)

    def select_vertices(self, selection: Array) -> Submodel:
        """Return the submodel on `selection`: a mask or ascending indices of entire components of `model`."""
        vertex_indices = self.vertex_indices[selection]
        return self if len(vertex_indices) == len(self) else Submodel(self.parent_model, vertex_indices)

    def remove_submodels(self, others: Sequence[Submodel]) -> Submodel:
        """Return the submodel on the vertices that are in none of `others`."""
        if len(others) == 1 and others[0] is self:
            return self.select_vertices(np.empty(0, np.int64))
        is_kept = np.ones(self.parent_model.graph.vertex_count, bool)
        for other in others:
            if other.parent_model is not self.parent_model:
                raise ValueError("the submodels have different parent models")
            is_kept[other.vertex_indices] = False
        return self.select_vertices(is_kept[self.vertex_indices])

    def select_components(self, selection: Array) -> Submodel:
        """Return the components that contain a vertex of `selection`, a mask or indices into `model`."""
        component_indices = label_components(self.model.graph)
        return self.select_vertices(np.isin(component_indices, component_indices[selection]))

    def replace_weights(self, model: Model) -> Submodel:
        """Return the same vertices of `model`, which may differ from `parent_model` only in its weights."""
        if not model.has_same_graph(self.parent_model):
            raise ValueError("the model has a different graph than the submodel's parent model")
        return Submodel(model, self.vertex_indices)
