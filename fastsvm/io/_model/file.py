"""fastsvm's own model file."""

import tokenize
import zipfile
from typing import Any

from sklearn.utils.validation import check_is_fitted

from fastsvm._estimator import state as _state
from fastsvm._estimator.validation import check_state
from fastsvm._version import __version__
from fastsvm.io._files import File, name_of, read_bytes, replacing
from fastsvm.io._model.archive import pack_archive, unpack_archive
from fastsvm.io._model.codec import ESTIMATORS, Encoder, decode

# How zipfile, json, NumPy and SciPy object to a file with a valid seal and a wrong structure.
_MALFORMED = (
    *(AttributeError, EOFError, LookupError, OverflowError, RuntimeError, SyntaxError, TypeError),
    *(tokenize.TokenError, zipfile.BadZipFile),
)


def save(model: Any, path: File) -> None:
    """Write a fitted estimator to a file that every later release of fastsvm can load.

    The file holds NumPy arrays and JSON, and no pickle. It is replaced whole or not at all.

    Parameters
    ----------
    model : estimator
        A fitted fastsvm estimator. Use pickle or joblib for a pipeline or a subclass.
    path : str, path or open binary file
        The file, with any extension.

    Raises
    ------
    ValueError
        If an argument of the model is code, such as a callable kernel.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import fastsvm, fastsvm.io
    >>> model = fastsvm.SVC().fit([[0], [1]], ["no", "yes"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "model.fastsvm")
    ...     fastsvm.io.save(model, path)
    ...     fastsvm.io.load(path).predict([[0.9]]).tolist()
    ['yes']
    """
    if type(model) not in ESTIMATORS.values():
        remedy = "Call to_local() first" if hasattr(model, "to_local") else "Use pickle or joblib"
        raise TypeError(
            f"A model file holds one of fastsvm's own estimators, not a {type(model).__name__}. "
            f"{remedy}."
        )
    check_is_fitted(model)
    encoder = Encoder()
    document = {
        "format": _state.FORMAT_VERSION,
        "written_by": __version__,
        "model": encoder.encode(model, "model"),
    }
    try:
        check_state(type(model), vars(model), strict=True)
    except ValueError as error:
        raise ValueError(f"Cannot save a model that would not load: {error}") from None
    content = pack_archive(document, encoder.arrays)
    with replacing(path) as file:
        file.write(content)


def load(path: File) -> Any:
    """Read an estimator that `save` wrote. It predicts the same bits as the original.

    Loading runs no code from the file, and checks every shape and index.

    Parameters
    ----------
    path : str, path or open binary file
        The file.

    Returns
    -------
    estimator

    Raises
    ------
    ValueError
        If the file is truncated, altered, or in the format of a newer release.
    """
    content = read_bytes(path)
    try:
        return _model_from(content)
    except ValueError as error:
        raise ValueError(f"Cannot load {name_of(path)}: {str(error).rstrip('.')}.") from None
    except _MALFORMED as error:
        raise ValueError(f"Cannot load {name_of(path)}: it is malformed ({error!r}).") from error


def _model_from(content: bytes) -> Any:
    document, arrays = unpack_archive(content)
    if document["format"] > _state.FORMAT_VERSION:
        raise ValueError(
            f"it was saved by a newer fastsvm ({document['written_by']}), in format "
            f"{document['format']}; this release reads formats up to {_state.FORMAT_VERSION}. "
            "Upgrade fastsvm"
        )
    model = decode(document["model"], arrays)
    if type(model) not in ESTIMATORS.values():
        raise ValueError("it holds no estimator")
    return model
