"""The maximum-weight independent set: reductions, bounds, and the methods for the goal "maximum".

The goal's weights are the model's `integer_weights`. The planning cache of the model holds the best known
`Incumbent` under INCUMBENT_KEY, since the costs depend on it.
"""

from isampler.arrays import Array
from isampler.graphs.model import Model

INCUMBENT_KEY = "incumbent"


def get_weights(model: Model) -> Array:
    assert model.integer_weights is not None
    return model.integer_weights
