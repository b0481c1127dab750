# Logistic regression by Newton's method, or by coordinate descent inside it.

cdef extern from "logistic/solve.hpp" namespace "fastsvm::logistic" nogil:
    cdef cppclass LogisticProblem "fastsvm::logistic::Problem":
        const Index* codes
        const double* shares
        Index scores
        double l2, l1
        bool fit_intercept

    cdef cppclass LogisticOptions "fastsvm::logistic::Options":
        double tol
        Index max_iter
        bool warm

    cdef cppclass LogisticModel "fastsvm::logistic::Model":
        double* coef
        double* intercept

    cdef struct LogisticRoute "fastsvm::logistic::Route":
        bool span, columns
        Index features, hessians, inner

    cdef cppclass LogisticOutcome "fastsvm::logistic::Outcome":
        double value, gap
        Index iterations
        int status
        bool separable
        LogisticRoute route

    LogisticOutcome solve_logistic "fastsvm::logistic::solve"(
        const Matrix&, const LogisticProblem&, const LogisticOptions&, const LogisticModel&,
        const Limits&
    ) except +


def logistic_solve(rows, problem, model, options, control):
    cdef Loans loans = Loans()
    cdef Matrix matrix = loans.matrix(rows.X)
    cdef LogisticProblem core
    cdef LogisticOptions stop
    cdef LogisticModel out
    cdef LogisticOutcome found
    cdef Limits limits = limits_of(control)
    cdef double total = problem.total
    core.codes = loans.indices(rows.codes, matrix.rows)
    core.shares = loans.reals(rows.weights / total, matrix.rows)
    core.scores, core.fit_intercept = problem.n_scores, problem.fit_intercept
    core.l2, core.l1 = problem.l2 / total, problem.l1 / total
    stop.tol, stop.max_iter, stop.warm = options
    out.coef = loans.out_reals(model[0], core.scores * matrix.cols)
    out.intercept = loans.out_reals(model[1], core.scores)
    with nogil:
        found = solve_logistic(matrix, core, stop, out, limits)
    return (
        found.value * total, found.gap, found.iterations, <int>found.status, found.separable,
        found.route,
    )
