# The linear SVMs' solvers: whole fits, and Newton's method over shards.

from libc.stdint cimport int32_t, uint64_t
from libcpp cimport nullptr, nullptr_t
from libcpp.memory cimport make_unique, unique_ptr
from libcpp.vector cimport vector


cdef extern from "base/team.hpp" nogil:
    cdef cppclass LinearTeam "fastsvm::Team":
        pass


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
        double* sigma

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


cdef extern from "linear/remote.hpp" namespace "fastsvm::linear" nogil:
    const Index kMostFactorised

    cdef cppclass CoreLinearShard "fastsvm::linear::Shard":
        CoreLinearShard(
            const LinearData&, const LinearLoss&, nullptr_t, nullptr_t, LinearTeam&
        ) except +

    cdef cppclass Single:
        Index cols
        const double* centre
        double intercept_scaling
        bool squared

    cdef cppclass LinearOutcome "fastsvm::linear::Outcome":
        double objective, gap
        int status

    vector[double] answer_request "fastsvm::linear::answer"(
        CoreLinearShard&, const vector[double]&, LinearTeam&
    ) except +
    LinearOutcome newton_remote(
        int (*)(void*, const double*, Index, double*, Index) except -1 nogil, void*, const Single&,
        const LinearOptions&, double*, Index*, LinearTeam&
    ) except +


cdef extern from "linear/columns.hpp" namespace "fastsvm::linear" nogil:
    Index number_used_columns(const Matrix&, Index*, int32_t*) except +


MOST_FACTORISED = kMostFactorised


cdef class LinearCall(Loans):
    """The borrowed arrays and the threads of one call."""

    cdef unique_ptr[LinearTeam] team

    def __cinit__(self, control):
        self.team = make_unique[LinearTeam](limits_of(control))


cdef LinearLoss loss_of(loss, Index rows, Loans loans) except *:
    cdef LinearLoss core
    core.target = loans.reals(loss.target, rows)
    core.cost = loans.reals(loss.cost, rows)
    core.epsilon = loss.epsilon or 0.0
    core.two_sided = loss.epsilon is not None
    core.squared = loss.squared
    return core


def linear_column_ranges(X, low, high, control):
    cdef LinearCall call = LinearCall(control)
    cdef Matrix matrix = call.matrix(X)
    cdef double* least = call.out_reals(low, matrix.cols)
    cdef double* greatest = call.out_reals(high, matrix.cols)
    with nogil:
        column_ranges(matrix, least, greatest, call.team.get()[0])


cdef class LinearShard(Loans):
    """Some rows with their loss, which answer the requests of `linear_newton`."""

    cdef unique_ptr[CoreLinearShard] shard
    cdef object control

    def __init__(self, X, centre, loss, control):
        cdef LinearCall call = LinearCall(control)
        cdef LinearData data
        data.matrix = self.matrix(X)
        data.centre = self.reals(centre, data.matrix.cols)
        cdef LinearLoss own = loss_of(loss, data.matrix.rows, self)
        self.shard.reset(new CoreLinearShard(data, own, nullptr, nullptr, call.team.get()[0]))
        self.control = control

    def answer(self, vector[double] request):
        cdef LinearCall call = LinearCall(self.control)
        cdef vector[double] values
        with nogil:
            values = answer_request(self.shard.get()[0], request, call.team.get()[0])
        return (<char*>values.data())[: values.size() * sizeof(double)]


cdef int ask_host(
    void* ask, const double* request, Index size, double* total, Index count
) except -1 with gil:
    cdef Index k
    cdef Loans loans = Loans()
    cdef const double* sums = loans.reals((<object>ask)([request[k] for k in range(size)]), count)
    for k in range(count):
        total[k] = sums[k]
    return 0


def linear_newton(ask, centre, problem, options, model, steps, control):
    """Improve `model`, and count its steps, even if `ask` raises. Return objective, gap, status."""
    cdef LinearCall call = LinearCall(control)
    cdef Single single
    single.cols = len(model) - 1
    single.centre = call.reals(centre, single.cols)
    single.intercept_scaling, single.squared = problem.intercept_scaling, problem.loss.squared
    cdef double* weights = call.out_reals(model, single.cols + 1)
    cdef Index* taken = call.out_indices(steps, 1)
    cdef LinearOptions stop
    stop.tol, stop.max_passes = options.tol, options.max_iter - taken[0]
    cdef LinearOutcome outcome
    with nogil:
        outcome = newton_remote(
            ask_host, <void*>ask, single, stop, weights, taken, call.team.get()[0]
        )
    return outcome.objective, outcome.gap, <int>outcome.status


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
    problems.loss = loss_of(problem.loss, rows, call)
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
    out.sigma = call.out_reals(solution.sigma, results)

    cdef LinearPlan plan
    plan.descent_passes, plan.largest_allowed = passes, largest_allowed
    cdef LinearReport report
    with nogil:
        report = fit_linear(matrix, problems, stop, plan, out, call.team.get()[0])
    return report.largest, report.newton, report.finite
