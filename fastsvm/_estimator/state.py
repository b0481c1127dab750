"""The versioned state of an estimator, which pickles and model files both carry.

The state is the estimator's attributes, private ones too. Fitted values are limited to None,
numbers, strings, NumPy arrays, CSR matrices, fastsvm estimators, and lists, tuples and dicts of
those, so that no stored model names a private class.

To change what an attribute is called or holds, raise `FORMAT_VERSION` and add a migration.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

State = dict[str, Any]

FORMAT_VERSION = 1
VERSION_KEY = "_fastsvm_format"

# _MIGRATIONS[v] turns a state of version v into one of version v + 1, given the class's name.
_MIGRATIONS: dict[int, Callable[[str, State], State]] = {}


def _readable(value: Any) -> Any:
    """Mend what compiled code cannot read: another byte order, or an unaligned pickle buffer."""
    if sp.issparse(value):
        vars(value).update({name: _readable(part) for name, part in vars(value).items()})
    elif isinstance(value, np.ndarray) and not (value.flags.aligned and value.dtype.isnative):
        return value.astype(value.dtype.newbyteorder("="))
    return value


def pack(attributes: State) -> State:
    """Return an estimator's attributes as a state of the current version."""
    return {**attributes, VERSION_KEY: FORMAT_VERSION}


def unpack(class_name: str, state: State) -> State:
    """Return the attributes that this release expects, from a state of any earlier release."""
    attributes = dict(state)
    version = attributes.pop(VERSION_KEY, None)
    if type(version) is not int or version < 1:
        raise ValueError(f"This stored {class_name} has no valid format version; got {version!r}.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This {class_name} was saved by a newer fastsvm, in format {version}; this release "
            f"reads formats up to {FORMAT_VERSION}. Upgrade fastsvm."
        )
    for step in range(version, FORMAT_VERSION):
        attributes = _MIGRATIONS[step](class_name, attributes)
    return {name: _readable(value) for name, value in attributes.items()}
