"""`fastsvm linear`: the options and output of LIBLINEAR's train."""

import math
import os
from argparse import ArgumentTypeError, Namespace

import numpy as np
import scipy.sparse as sp

from fastsvm._common.arguments import NON_NEGATIVE, POSITIVE, integer, real
from fastsvm._common.arrays import Floats, Indices, Matrix, canonical, narrowed
from fastsvm._common.folds import FoldModel
from fastsvm._solvers.linear.problem import MOST_ITERATIONS, check_magnitude
from fastsvm.cli._folds import SCORING, check_scoring
from fastsvm.cli._inputs import check_first_index, read_rows
from fastsvm.cli._linear_models import Trainer, check_model_size
from fastsvm.cli._options import NUMBER, THREADS, Option, Parser, number, require
from fastsvm.cli._outputs import MODEL, check_output
from fastsvm.cli._reports import warn
from fastsvm.cli._training import check_classes, class_factors
from fastsvm.io._text.linear_format import ONE_CLASS, SOLVER_TYPES, LiblinearModel, SolverType

# LIBLINEAR's -e bounds a gradient, loosely. A certified gap of this share of it ends as near the
# optimum, but is not asked below what float64 can show.
_GAP_SHARE, _SMALLEST_GAP = 1e-3, 1e-11
# As in LIBLINEAR, the search has this many tubes and folds, and C ends at these powers of 2.
_N_TUBES, _N_FOLDS = 20, 5
_LAST_POWER, _LAST_REGRESSION_POWER = 10, 20
# A regression's first C lowers the loss of zero weights by at most this share.
_NEGLIGIBLE_GAIN = 0.1
# Rows this full take no more memory as an array, on which the solvers are faster.
_DENSE_SHARE = 2 / 3


def _solver_type(text: str) -> SolverType:
    for solver in SOLVER_TYPES.values():
        if text.upper() in (str(solver.number), solver.name):
            return solver
    raise ArgumentTypeError(
        f"must be 0 to 7, 11 to 13, 21, or the name of one; got {text.strip()!r}"
    )


_LISTED = ", ".join(f"{solver.number} or {name}" for name, solver in SOLVER_TYPES.items())
_OPTIONS: list[Option] = [
    ("-s --solver", "TYPE", _solver_type, None, f"{_LISTED} (default: 1, or 2 with -C)"),
    ("-c --cost", "X", NUMBER, None, "C (default: 1); with -C, the first to try"),
    ("-p --epsilon", "X", NUMBER, None, "half-width of the tube (default: 0.1)"),
    ("-n --nu", "X", NUMBER, 0.5, "the largest share of outliers in -s 21"),
    ("-e --tolerance", "X", number(POSITIVE), None, "stop at a gap of X/1000 (default: by solver)"),
    ("-B --bias", "X", number(real()), -1, "a further feature of this value, unless negative"),
    ("-v --folds", "N", number(integer(2), int), None, "cross-validate, and write no model"),
    SCORING,
    ("--max-iter", "N", number(integer(1), int), 1000, "stop each fit after N steps, and warn"),
    ("--max-time", "SECONDS", number(POSITIVE), None, "stop each fit after this long, and warn"),
    THREADS,
]


def declare(parser: Parser) -> None:
    parser.add_options(_OPTIONS)
    parser.add_argument(
        "-C",
        "--search",
        action="store_true",
        help="choose C, and a regression's -p, by cross-validation; MODEL has no default",
    )
    parser.add_weights("multiply C by X for one class")
    parser.add_quiet_and_data()
    parser.add_argument("model", metavar="MODEL", nargs="?", help="default: DATA's name + .model")


def run(options: Namespace) -> None:
    options.solver = options.solver or _solver_type("2" if options.search else "1")
    _check(options)
    check_scoring(options)
    options.max_iter, path = min(options.max_iter, MOST_ITERATIONS), options.model
    if not options.search:
        path = None if options.folds else path or os.path.basename(options.data) + ".model"
    if path is not None:
        check_output(path, MODEL, options.data)
    if options.solver is ONE_CLASS:
        from fastsvm.cli._linear_one_class import run_one_class  # Other types start without it.

        run_one_class(options, path)
        return
    given = options.tolerance or options.solver.tolerance
    options.tolerance = max(given * _GAP_SHARE, min(given, _SMALLEST_GAP))
    trainer, lines, n_lines = _read(options, to_write=path is not None)
    C, epsilon = options.cost or 1.0, 0.1 if options.epsilon is None else options.epsilon
    if options.search:
        C, epsilon = _search(trainer)
    elif options.folds:
        validation = trainer.cross_validation({epsilon: [C]}, options.folds)
        print(validation.report(options.solver.regresses))
    if path is None:
        return
    rows = np.arange(len(trainer.y))
    (solution,) = trainer.path(rows, [C], epsilon)
    trainer.certify(solution)
    weights = np.zeros((n_lines, len(solution.models)))
    weights[lines] = solution.models.T[: len(lines)]
    LiblinearModel(options.solver, trainer.labels(rows), weights, options.bias).write(path)
    if not options.quiet and not options.search:
        print("\n".join(f"Objective value = {value:f}" for value in solution.objective))
        print(f"Optimality gap = {solution.gap.max():g} (tolerance {options.tolerance:g})")


def _check(options: Namespace) -> None:
    """Check -c and -p where the chosen type reads them."""
    if options.solver is not ONE_CLASS and options.cost is not None:
        require("-c/--cost", options.cost, POSITIVE)
    if options.solver.regresses and options.epsilon is not None:
        require("-p/--epsilon", options.epsilon, NON_NEGATIVE)


def _read(options: Namespace, to_write: bool) -> tuple[Trainer, Indices, int]:
    """Return the file's trainer, each column's line among the model's weights, and their number."""
    solver, factors = options.solver, {}
    X, y = read_rows(options.data)
    check_first_index(X, options.data)
    if not solver.regresses:
        check_classes(y, options.data, "-s 11")
        factors = class_factors(options.weight, y)
    elif options.weight:
        warn("-w applies to classes only; regression ignores it.")

    n_lines = max(X.shape[1] - 1, 0) + (options.bias >= 0)
    if to_write:
        n_columns = 1 if solver.regresses else solver.n_columns(len(factors))
        check_model_size(n_lines * n_columns, X, options.data)
    # A file without features gets the empty index 0, so that there is a column.
    indices = np.unique(X.indices).astype(np.int64) if X.nnz else np.zeros(1, np.int64)
    X, lines = narrowed(X, indices), indices[indices > 0] - 1
    if options.bias >= 0:
        bias = sp.csr_array(np.full((len(y), 1), float(options.bias)))
        X, lines = sp.hstack([X[:, : len(lines)], bias], "csr"), np.append(lines, n_lines - 1)
    check_magnitude(f"A value in {options.data}, or -B,", abs(X.data).max(initial=0))
    X = X.toarray() if X.nnz >= _DENSE_SHARE * math.prod(X.shape) else canonical(X)
    return Trainer(options, X, y, factors), lines, n_lines


def _search(trainer: Trainer) -> tuple[float, float]:
    """Print the held-out score of each C and tube, and return the first of the best."""
    options, y = trainer.options, trainer.y
    regresses, grid = options.solver.regresses, _search_grid(options, trainer.X, y)
    validation = trainer.cross_validation(grid, options.folds or _N_FOLDS)

    def loss(model: FoldModel, X: Matrix, y: Floats) -> float:
        found = model.predict(X)
        return float(np.sum((found - y) ** 2 if regresses else found != y))

    if options.scoring:
        scores = np.mean(validation.values(options.scoring), axis=0)
        best, name, unit = scores.argmax(), options.scoring.name, ""
        heading = name
    else:
        errors = np.sum(validation.values(loss), axis=0)
        scores = errors / len(y) if regresses else 100 * (len(y) - errors) / len(y)
        best, (name, unit) = errors.argmin(), ("MSE", "") if regresses else ("accuracy", "%")
        heading = "Mean squared error"
    cells = [(epsilon, C) for epsilon, Cs in grid.items() for C in Cs]
    for (epsilon, C), score in () if options.quiet else zip(cells, scores, strict=True):
        rest = f"p={epsilon:7.2f}\t{heading}" if regresses else "rate"
        print(f"log2c={math.log2(C):7.2f}\t{rest}={score:g}")
    epsilon, C = cells[best]
    tube = f" Best p = {epsilon:g}" if regresses else ""
    print(f"Best C = {C:g}{tube}  CV {name} = {scores[best]:g}{unit}")
    return C, epsilon


def _search_grid(options: Namespace, X: Matrix, y: Floats) -> dict[float, list[float]]:
    """Return the tubes from the widest down, each with the values of C to try."""
    solver, epsilons, last = options.solver, [0.0], _LAST_POWER
    if solver.regresses:
        widths = np.unique(abs(y).max() * np.arange(_N_TUBES) / _N_TUBES)[::-1]
        widest = math.inf if options.epsilon is None else options.epsilon
        epsilons, last = widths[widths <= widest].tolist(), _LAST_REGRESSION_POWER
    squared_norm, grid = float((X * X).sum(axis=1).max()), {}
    for epsilon in epsilons:
        first = options.cost
        if first is None:
            bound = min(_negligible_cost(solver, y, epsilon, squared_norm), 2.0**last)
            first = 2.0 ** math.floor(math.log2(bound))
        count = max(0, int(last - math.log2(first))) + 1
        grid[epsilon] = [math.ldexp(first, n) for n in range(count)]
    return grid


def _negligible_cost(solver: SolverType, y: Floats, epsilon: float, squared_norm: float) -> float:
    """Return a C below which the model is too small to matter, given the longest row's ‖x‖².

    There the penalty outweighs the loss's curvature. LIBLINEAR's search starts at the same C.
    """
    if not squared_norm or (solver.regresses and not y.any()):
        return math.inf
    if not solver.regresses:
        return 1 / ((1 if solver.loss == "logistic" else 2) * len(y) * squared_norm)
    relative_loss = np.sum(((abs(y) - epsilon).clip(0) / abs(y).sum()) ** 2)
    return float(_NEGLIGIBLE_GAIN**2 * relative_loss / (8 * squared_norm))
