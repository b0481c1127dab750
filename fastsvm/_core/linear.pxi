# The linear solvers: passes over a shard of rows, and whole fits.

from libc.stdint cimport int32_t, uint64_t
from libcpp.memory cimport make_unique, unique_ptr


cdef extern from "base/team.hpp" nogil:
    cdef cppclass LinearTeam "fastsvm::Team":
        pass


cdef extern from "simd/linear_ops.hpp" namespace "fastsvm::simd" nogil:
    cdef cppclass Smoothing:
        const double* target
        const double* cost
        const double* anchor
        const double* change
        double* residual
        double sigma, epsilon
        bool two_sided, capped

    cdef cppclass Duals:
        double* beta
        double* curvature
        double* surprise
        bool foreseen


cdef extern from "linear/passes.hpp" namespace "fastsvm::linear" nogil:
    cdef cppclass LinearData "fastsvm::linear::Data":
        Matrix matrix
        const double* centre

    cdef cppclass LinearLoss "fastsvm::linear::Loss":
        const double* target
        const double* cost
        double epsilon
        bool two_sided, squared

    void column_ranges(const Matrix&, double*, double*, LinearTeam&) except +
    void multiply(const LinearData&, const double*, const double*, double*, LinearTeam&) except +
    void sum_rows(const LinearData&, const double*, double*, LinearTeam&) except +
    void sum_outer_products(const LinearData&, const double*, double*, LinearTeam&) except +
    void sum_squares(const LinearData&, const double*, double*, LinearTeam&) except +
    void sum_projections(
        const LinearData&, const double*, const double*, double*, LinearTeam&
    ) except +
    void probe(const Smoothing&, Index, double, double*, LinearTeam&) except +
    void advance(const Smoothing&, Index, double, const Duals&, LinearTeam&) except +
    void assess(
        const LinearLoss&, Index, const double*, const double*, double*, LinearTeam&
    ) except +


cdef extern from "linear/fit.hpp" namespace "fastsvm::linear" nogil:
    cdef cppclass LinearProblems "fastsvm::linear::Problems":
        LinearLoss loss
        Index count
        const Index* codes
        const double* class_weight
        double intercept_scaling
        bool l1, joint

    cdef cppclass LinearOptions "fastsvm::linear::Options":
        double tol
        Index max_passes
        uint64_t seed

    cdef cppclass LinearSolutions "fastsvm::linear::Solutions":
        double* models
        double* duals
        double* objective
        double* gap
        Index* passes
        Index* status

    cdef cppclass LinearPlan "fastsvm::linear::Plan":
        Index descent_passes
        double largest_allowed

    cdef cppclass LinearReport "fastsvm::linear::Report":
        double largest
        bool newton, finite

    LinearReport fit_linear "fastsvm::linear::fit"(
        const Matrix&, const LinearProblems&, const LinearOptions&, const LinearPlan&,
        const LinearSolutions&, LinearTeam&
    ) except +


cdef extern from "linear/columns.hpp" namespace "fastsvm::linear" nogil:
    Index number_used_columns(const Matrix&, Index*, int32_t*) except +


cdef class LinearCall(Loans):
    """The borrowed arrays and the threads of one call."""

    cdef unique_ptr[LinearTeam] team

    def __cinit__(self, control):
        self.team = make_unique[LinearTeam](limits_of(control))

    cdef LinearData data(self, X, centre) except *:
        cdef LinearData data
        data.matrix = self.matrix(X)
        data.centre = self.reals(centre, data.matrix.cols)
        return data

    cdef LinearLoss loss(self, loss, Index rows) except *:
        cdef LinearLoss core
        core.target = self.reals(loss.target, rows)
        core.cost = self.reals(loss.cost, rows)
        core.epsilon = loss.epsilon or 0.0
        core.two_sided = loss.epsilon is not None
        core.squared = loss.squared
        return core

    cdef Smoothing smoothing(self, shard, Index rows, double sigma) except *:
        cdef LinearLoss loss = self.loss(shard.loss, rows)
        cdef Smoothing core
        core.target, core.cost, core.epsilon = loss.target, loss.cost, loss.epsilon
        core.two_sided, core.capped, core.sigma = loss.two_sided, not loss.squared, sigma
        core.anchor = self.reals(shard.anchor, rows)
        core.change = self.reals(shard.change, rows)
        core.residual = self.out_reals(shard.residual, rows)
        return core


def linear_column_ranges(X, low, high, control):
    cdef LinearCall call = LinearCall(control)
    cdef Matrix matrix = call.matrix(X)
    cdef double* least = call.out_reals(low, matrix.cols)
    cdef double* greatest = call.out_reals(high, matrix.cols)
    with nogil:
        column_ranges(matrix, least, greatest, call.team.get()[0])


def linear_multiply(X, centre, model, wanted, out, control):
    cdef LinearCall call = LinearCall(control)
    cdef LinearData data = call.data(X, centre)
    cdef const double* factors = call.reals(model, data.matrix.cols + 1)
    cdef const double* chosen = call.reals(wanted, data.matrix.rows)
    cdef double* products = call.out_reals(out, data.matrix.rows)
    with nogil:
        multiply(data, factors, chosen, products, call.team.get()[0])


def linear_sum_rows(X, centre, weight, out, control):
    cdef LinearCall call = LinearCall(control)
    cdef LinearData data = call.data(X, centre)
    cdef const double* weights = call.reals(weight, data.matrix.rows)
    cdef double* sums = call.out_reals(out, data.matrix.cols + 1)
    with nogil:
        sum_rows(data, weights, sums, call.team.get()[0])


def linear_sum_squares(X, centre, weight, out, control):
    cdef LinearCall call = LinearCall(control)
    cdef LinearData data = call.data(X, centre)
    cdef const double* weights = call.reals(weight, data.matrix.rows)
    cdef double* sums = call.out_reals(out, data.matrix.cols + 1)
    with nogil:
        sum_squares(data, weights, sums, call.team.get()[0])


def linear_sum_outer_products(X, centre, weight, out, control):
    cdef LinearCall call = LinearCall(control)
    cdef LinearData data = call.data(X, centre)
    cdef const double* weights = call.reals(weight, data.matrix.rows)
    cdef double* sums = call.out_reals(out, (data.matrix.cols + 1) * (data.matrix.cols + 1))
    with nogil:
        sum_outer_products(data, weights, sums, call.team.get()[0])


def linear_sum_projections(X, centre, weight, model, out, control):
    cdef LinearCall call = LinearCall(control)
    cdef LinearData data = call.data(X, centre)
    cdef const double* weights = call.reals(weight, data.matrix.rows)
    cdef const double* factors = call.reals(model, data.matrix.cols + 1)
    cdef double* sums = call.out_reals(out, data.matrix.cols + 1)
    with nogil:
        sum_projections(data, weights, factors, sums, call.team.get()[0])


def linear_probe(shard, double sigma, double step, control):
    cdef LinearCall call = LinearCall(control)
    cdef Index rows = len(shard.residual)
    cdef Smoothing smoothing = call.smoothing(shard, rows, sigma)
    cdef double sums[2]
    with nogil:
        probe(smoothing, rows, step, sums, call.team.get()[0])
    return sums[0], sums[1]


def linear_advance(shard, double sigma, double step, bint foreseen, control):
    cdef LinearCall call = LinearCall(control)
    cdef Index rows = len(shard.residual)
    cdef Smoothing smoothing = call.smoothing(shard, rows, sigma)
    cdef Duals duals
    duals.beta = call.out_reals(shard.beta, rows)
    duals.curvature = call.out_reals(shard.curvature, rows)
    duals.surprise = call.out_reals(shard.surprise, rows)
    duals.foreseen = foreseen
    with nogil:
        advance(smoothing, rows, step, duals, call.team.get()[0])


def linear_assess(loss, residual, beta, control):
    cdef LinearCall call = LinearCall(control)
    cdef Index rows = len(residual)
    cdef LinearLoss core = call.loss(loss, rows)
    cdef const double* residuals = call.reals(residual, rows)
    cdef const double* duals = call.reals(beta, rows)
    cdef double sums[2]
    with nogil:
        assess(core, rows, residuals, duals, sums, call.team.get()[0])
    return sums[0], sums[1]


def linear_used_columns(X, columns, int32_t[::1] places):
    """List the columns that CSR `X` uses, and each entry's place among them. Return their count."""
    cdef Loans loans = Loans()
    cdef Matrix matrix = loans.matrix(X)
    cdef Index count = X.nnz
    cdef Index* used = loans.out_indices(columns, count)
    cdef int32_t* first = &places[0]
    if places.shape[0] != count:
        raise ValueError("There must be one place for each stored entry.")
    with nogil:
        count = number_used_columns(matrix, used, first)
    return count


def linear_fit(X, problem, options, Index passes, double largest_allowed, solution, control):
    """Improve `solution` in place. Return the fields of `Report` in csrc/linear/fit.hpp."""
    cdef LinearCall call = LinearCall(control)
    cdef Matrix matrix = call.matrix(X)
    cdef Index rows = matrix.rows, cols = matrix.cols

    cdef LinearProblems problems
    problems.loss = call.loss(problem.loss, rows)
    problems.count = problem.n_models
    problems.codes = call.indices(problem.codes, rows)
    problems.class_weight = call.reals(problem.class_weight, problems.count)
    problems.intercept_scaling = problem.intercept_scaling
    problems.l1, problems.joint = problem.l1, problem.crammer_singer

    cdef LinearOptions stop
    stop.tol, stop.max_passes, stop.seed = options.tol, options.max_iter, options.seed

    cdef Index results = 1 if problems.joint else problems.count
    cdef LinearSolutions out
    out.models = call.out_reals(solution.models, problems.count * (cols + 1))
    out.duals = call.out_reals(solution.duals, problems.count * rows)
    out.objective = call.out_reals(solution.objective, results)
    out.gap = call.out_reals(solution.gap, results)
    out.passes = call.out_indices(solution.n_iter, results)
    out.status = call.out_indices(solution.status, results)

    cdef LinearPlan plan
    plan.descent_passes, plan.largest_allowed = passes, largest_allowed
    cdef LinearReport report
    with nogil:
        report = fit_linear(matrix, problems, stop, plan, out, call.team.get()[0])
    return report.largest, report.newton, report.finite
