"""`fastsvm grid`: the options and the last line of LIBSVM's grid.py."""

import argparse
import itertools
import math
import os
from argparse import Namespace
from dataclasses import dataclass, replace

import numpy as np

from fastsvm._common.arguments import POSITIVE, integer
from fastsvm._common.arrays import Floats
from fastsvm._estimator.folds import cells_of
from fastsvm._estimator.search import best_at_edges
from fastsvm.cli import _train
from fastsvm.cli._cells import cross_validate
from fastsvm.cli._heat_map import check_heat_map, save_heat_map
from fastsvm.cli._options import Option, Parser, UsageError, number
from fastsvm.cli._outputs import MODEL, SCORES, check_output
from fastsvm.cli._reports import warn
from fastsvm.io._files import writing_text
from fastsvm.io._text.model_format import REGRESSOR_TYPES

_LARGEST_EXPONENT, _MOST_VALUES = 1000, 100


@dataclass(frozen=True)
class _Axis:
    name: str  # In the search.
    option: str  # In train.
    letter: str
    span: str | None  # Searched unless the options say otherwise.


_C = _Axis("C", "cost", "c", "-5,15,2")
_GAMMA = _Axis("gamma", "gamma", "g", "3,-15,-2")
_EPSILON = _Axis("epsilon", "epsilon", "p", None)
_SHOWN, _SEARCHED = (_C, _GAMMA, _EPSILON), (_C, _EPSILON, _GAMMA)


def _exponents(text: str) -> list[float]:
    """Parse BEGIN,END,STEP into ascending exponents. "null" has none."""
    text = text.strip()
    if text == "null":
        return []
    try:
        begin, end, step = map(float, text.split(","))
        steps = (end - begin) / step + 1e-9 if end != begin else 0.0
    except (ValueError, ZeroDivisionError):
        steps = math.nan
    if not (steps >= 0 and math.isfinite(step)):
        raise argparse.ArgumentTypeError(
            f"must be null or BEGIN,END,STEP, with a step that leads to END; got {text!r}"
        )
    if steps >= _MOST_VALUES or not (abs(begin) <= _LARGEST_EXPONENT >= abs(end)):
        raise argparse.ArgumentTypeError(
            f"takes at most {_MOST_VALUES} exponents, within ±{_LARGEST_EXPONENT}; got {text!r}"
        )
    return sorted(round(begin + k * step, 12) + 0.0 for k in range(int(steps) + 1))


def _file(text: str) -> str | None:
    return None if text == "null" else text


_OPTIONS: list[Option] = [
    *(
        (
            f"-log2{axis.letter} --log2{axis.letter}",
            "BEGIN,END,STEP",
            _exponents,
            None,
            f"powers of two to try for {axis.name}, or null (default: {axis.span or 'null'})",
        )
        for axis in _SHOWN
    ),
    ("-v --folds", "N", number(integer(2), int), 5, "folds of the cross-validation"),
    ("--max-time", "SECONDS", number(POSITIVE), None, "stop the search after this long, and warn"),
    ("-out --scores", "FILE", _file, None, "write every cell's score"),
    ("-png --plot", "FILE", _file, None, "save the heat map, in the format of FILE's extension"),
    ("-svmtrain", "PATH", str, None, "ignored"),
    ("-gnuplot", "PATH", str, None, "ignored"),
]


def declare(parser: Parser) -> None:
    own = {flags for flags, *_ in _OPTIONS}
    parser.add_options([*_OPTIONS, *(option for option in _train.OPTIONS if option[0] not in own)])
    parser.add_weights(_train.WEIGHTS)
    parser.add_quiet_and_data()
    parser.add_argument("model", metavar="MODEL", nargs="?", help="gets the best cell's model")
    # None tells that an argument was not given, and so may be searched.
    usual = {axis.option: parser.get_default(axis.option) for axis in _SHOWN}
    parser.set_defaults(usual=usual, **dict.fromkeys(usual))


def run(options: Namespace) -> None:
    spans = {axis: span for axis in _SHOWN if (span := _span(axis, options))}
    _check_outputs(options)
    unset = {name: value for name, value in options.usual.items() if vars(options)[name] is None}
    job = _train.Job.read(Namespace(**vars(options) | unset))
    fixed = vars(job.machine.options)
    grid = {
        axis.name: np.exp2(spans[axis]) if axis in spans else np.array([fixed[axis.option]], float)
        for axis in _SEARCHED
    }
    scores = cross_validate(job, grid)
    _check_scores(scores, grid)
    best = int(np.nanargmax(scores))  # Of equal cells, that of the smallest C and gamma.
    chosen = cells_of(grid)[best]

    rates = abs(scores) if options.svm_type in REGRESSOR_TYPES else 100 * scores
    rates = scores if options.scoring else rates
    table = _table(spans, rates)
    if not options.quiet:
        print(table, end="")
    if options.scores:
        with writing_text(options.scores) as file:
            file.write(table.encode())
    if options.plot:
        save_heat_map(options.plot, grid, scores, best, _EPSILON in spans)
    if options.model:
        machine = job.machine.changed(**{axis.option: chosen[axis.name] for axis in _SHOWN})
        replace(job, machine=machine).write_model(options.model)
    # Scripts unpack this line, so only "null" shortens it.
    named = [a for a in _SHOWN if a in spans or (a.span and _given(a, options) != [])]
    print(*(chosen[axis.name] for axis in named), f"{rates.flat[best]:g}")


def _given(axis: _Axis, options: Namespace) -> list[float] | None:
    exponents: list[float] | None = vars(options)[f"log2{axis.letter}"]
    return exponents


def _span(axis: _Axis, options: Namespace) -> list[float]:
    """Return the exponents to search: none for an argument that is fixed or has no effect."""
    given, fixed = _given(axis, options), vars(options)[axis.option] is not None
    if given and fixed:
        raise UsageError(f"-{axis.letter} fixes {axis.name}, which -log2{axis.letter} would search")
    owner = options.kernel if axis is _GAMMA else options.svm_type
    used = axis.option in _train.options_read(options)
    if given and not used:
        warn(f"-log2{axis.letter} is ignored: {owner} has no {axis.name}.")
    if fixed or not used:
        return []
    return _exponents(axis.span or "null") if given is None else given


def _check_outputs(options: Namespace) -> None:
    outputs = [path for path in (options.scores, options.plot, options.model) if path]
    if len(set(map(os.path.realpath, outputs))) < len(outputs):
        raise UsageError("MODEL, -out and -png must name different files")
    if options.model:
        check_output(options.model, MODEL, options.data)
    if options.scores:
        check_output(options.scores, SCORES, options.data)
    if options.plot:
        check_heat_map(options.plot, options.data)


def _check_scores(scores: Floats, grid: dict[str, Floats]) -> None:
    if (missing := np.count_nonzero(np.isnan(scores))) == scores.size:
        raise ValueError("--max-time ended the search before any cell had a score.")
    if missing:
        warn(f"--max-time left {missing} of {scores.size} cells without a score.")
        return
    edges = best_at_edges(grid, scores)
    for axis in (axis for axis in _SHOWN if axis.name in edges):
        warn(f"the best {axis.name} is at the edge of the grid. Widen -log2{axis.letter}.")


def _table(spans: dict[_Axis, list[float]], rates: Floats) -> str:
    """Return a line for each cell that has a score, as in grid.py's output file."""
    names = [[f"log2{a.letter}={e:g} " for e in spans.get(a, [])] or [""] for a in _SHOWN]
    ordered = rates.transpose([_SEARCHED.index(axis) for axis in _SHOWN])
    cells = zip(itertools.product(*names), ordered.flat, strict=True)
    return "".join(f"{''.join(cell)}rate={rate:g}\n" for cell, rate in cells if not np.isnan(rate))
