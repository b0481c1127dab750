"""`fastsvm linear -s 21`. LIBLINEAR's one-class problem is LIBSVM's with a linear kernel."""

from argparse import Namespace

import numpy as np

from fastsvm._common.arrays import narrowed
from fastsvm._solvers.kernel.frame import used_columns
from fastsvm.cli import _train
from fastsvm.cli._inputs import check_first_index, read_rows
from fastsvm.cli._linear_models import check_model_size
from fastsvm.cli._machines import Machine
from fastsvm.cli._options import UsageError, defaults, require
from fastsvm.cli._reports import warn
from fastsvm.io._text.linear_format import LiblinearModel


def run_one_class(options: Namespace, path: str | None) -> None:
    """Write the model to `path`, or cross-validate if there is none."""
    require("-n/--nu", options.nu, _train.NU)
    if options.search:
        raise UsageError("-C chooses C, which -s 21 does not have; compare values of -n with -v")
    if options.bias >= 0:
        raise UsageError(f"-s 21 has its own intercept, and takes no -B; got {options.bias:g}")
    if options.weight:
        warn("-w applies to classes only; -s 21 ignores it.")
    machine = _machine(options)
    X, y = read_rows(options.data, "unused")
    check_first_index(X, options.data)
    n_features, used = max(X.shape[1] - 1, 0), used_columns(X)
    if path is None:
        validation = machine.cross_validation(narrowed(X, used), y, options.folds)
        print(validation.report(regression=False))
        return
    check_model_size(n_features, X, options.data)
    model, gap = machine.fit(narrowed(X, used), y)
    by_index = np.zeros((n_features + 1, 1))
    by_index[used] = model.vectors.T @ model.coefficients.T
    rho = float(model.rho[0])
    LiblinearModel(options.solver, None, by_index[1:], -1.0, rho).write(path)
    if not options.quiet:
        print(f"Objective value = {np.sum(by_index**2) / 2:f}")
        print(f"Optimality gap = {gap:g} (tolerance {machine.options.tolerance:g})")


def _machine(options: Namespace) -> Machine:
    return Machine(defaults(_train.OPTIONS), {}).changed(
        svm_type="one_class",
        kernel="linear",
        nu=options.nu,
        # Here LIBLINEAR's -e bounds the same gap as LIBSVM's.
        tolerance=options.tolerance or options.solver.tolerance,
        max_time=options.max_time,
        threads=options.threads,
        quiet=options.quiet,
        scoring=options.scoring,
    )
