"""The methods that the planner chooses among."""

from collections.abc import Callable
from functools import partial

from isampler.errors import InputError
from isampler.methods.ais.method import AnnealingMethod
from isampler.methods.base import Method
from isampler.methods.cftp import CftpMethod
from isampler.methods.cliques.method import CliqueMethod
from isampler.methods.exact.method import ExactMethod
from isampler.methods.relaxation.method import RelaxationMethod
from isampler.methods.truncated.method import TruncatedMethod

# Where no method gives a guarantee, the unproven candidates run in this order.
METHODS: list[Method] = [
    CliqueMethod(),
    ExactMethod(),
    TruncatedMethod(),
    RelaxationMethod(),
    AnnealingMethod(),
    CftpMethod(),
]
RESERVED_NAMES = ("auto", "edges")


def register_method(method: Method) -> Callable[[], None]:
    """Add a method, which `method="auto"` then considers and which its name selects.

    Parameters
    ----------
    method : Method
        The method to add.

    Returns
    -------
    callable
        A function without arguments that removes the method again.

    Raises
    ------
    InputError
        If the method's name is in use.

    Examples
    --------
    >>> class TreeMethod(isampler.Method):
    ...     name, goals = "tree", {}
    >>> unregister = isampler.register_method(TreeMethod())
    >>> unregister()
    """
    if method.name in (*RESERVED_NAMES, *(registered.name for registered in METHODS)):
        raise InputError(f"`method` must have a name that is not in use, got {method.name!r}")
    METHODS.append(method)
    return partial(METHODS.remove, method)
