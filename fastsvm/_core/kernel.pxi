# Bindings of the kernel solver.

from libc.stdint cimport uint8_t
from libcpp.memory cimport unique_ptr
from libcpp.vector cimport vector


cdef extern from "kernel/training_kernels.hpp" namespace "fastsvm" nogil:
    cdef cppclass IndexSpan "fastsvm::Span<const fastsvm::Index>":
        IndexSpan()
        IndexSpan(const Index*, Index)

    cdef enum class KernelKind:
        pass

    cdef struct RowSize:
        double norm, terms

    cdef cppclass Space:
        KernelKind kind
        double gamma, coef0
        int degree
        vector[Index] shifted
        vector[double] shift
        bool sparse
        RowSize typical

    cdef cppclass KernelTraits "fastsvm::Kernel::Traits":
        double typical

    cdef cppclass Kernel:
        KernelTraits traits()

    unique_ptr[Kernel] feature_kernel(const Space&, const Matrix&, IndexSpan, Limits) except +
    unique_ptr[Kernel] gram_kernel(const Matrix&, IndexSpan) except +


cdef extern from "kernel/frame.hpp" namespace "fastsvm" nogil:
    cdef struct EntryMoments:
        double count, first, second

    void choose_frame(const Matrix&, IndexSpan, bool, Space&) except +
    double origin_of "fastsvm::entry_origin"(const Matrix&, const double*) except +
    EntryMoments moments_of "fastsvm::entry_moments"(
        Matrix&, const double*, double, Limits
    ) except +


cdef extern from "kernel/stored_kernel.hpp" namespace "fastsvm" nogil:
    Index store_values(unique_ptr[Kernel]&, Index, Limits) except +


cdef extern from "kernel/measured_kernel.hpp" namespace "fastsvm" nogil:
    cdef cppclass Measures:
        Space space
        const double* values
        Index size

    cdef cppclass Machines:
        Index count, outputs
        const double* gammas
        const Index* starts
        const Index* rows
        const double* coefficients
        const Index* target_starts
        const Index* targets

    unique_ptr[Kernel] measured_kernel(const Measures&, double) except +
    void measured_sums(const Measures&, const Machines&, Limits, double*) except +


cdef extern from "smo/batch.hpp" namespace "fastsvm" nogil:
    cdef cppclass Problem:
        Index rows
        int sides
        const double* linear
        const double* lower
        const double* upper
        const uint8_t* groups
        bool equalities

    cdef cppclass Sums:
        double* value
        double* error

    cdef cppclass Iterate:
        double* beta
        Sums sums
        const double* basis

    cdef cppclass SmoOptions:
        double tol
        Index max_updates, cache_bytes
        bool shrinking, exact_objective, exact_gap

    cdef cppclass Outcome:
        double multipliers[2]
        double gap, quadratic, objective
        Index updates, rounds, neighbourhoods
        int status, reuse
        bool single

    cdef cppclass Batch:
        Index count
        const Index* starts
        const Index* rows
        Problem all
        Iterate iterate
        const double* totals
        const double* tols
        const double* margin_floors
        Index cache_bytes
        const Measures* measures
        const double* gammas

    void solve_batch(const Kernel&, const Batch&, const SmoOptions&, Limits, Outcome*) except +

    cdef cppclass RealSpan "fastsvm::Span<const double>":
        RealSpan()
        RealSpan(const double*, Index)

    cdef cppclass Path:
        RealSpan scales
        double solved_scale
        bool reuse_values

    cdef cppclass Trail:
        double* beta
        Sums sums
        Index row_stride, outcome_stride
        Outcome* outcomes

    bool reuse_pays(const Kernel&, Index, Index)
    void follow_batch(const Kernel&, const Batch&, const Path&, SmoOptions&, Limits, Trail) except +


cdef extern from "smo/early_stop.hpp" namespace "fastsvm" nogil:
    cdef struct Keyed:
        double key, lower, upper

    double level_of "fastsvm::balancing_level"(vector[Keyed], double) except +


def balancing_level(sketch):
    """Take a row of key, lower and upper for each of some variables that sum to zero."""
    cdef Loans loans = Loans()
    cdef Keyed* first = <Keyed*>loans.reals(sketch, 3 * len(sketch))
    cdef vector[Keyed] variables
    variables.assign(first, first + <Index>len(sketch))
    return level_of(variables, 0) if len(sketch) else 0.0


cdef int read_space(Space* space, function, frame, Loans loans) except -1:
    _, space.gamma, space.coef0, space.degree = function
    space.kind = <KernelKind><int>function.kind.code
    if frame is None:
        return 0
    cdef Index count = len(frame.columns)
    cdef const Index* columns = loans.indices(frame.columns, count)
    cdef const double* shift = loans.reals(frame.shift, count)
    space.shifted.assign(columns, columns + count)
    space.shift.assign(shift, shift + count)
    space.sparse = frame.sparse
    space.typical.norm = frame.typical_norm
    space.typical.terms = frame.typical_terms
    return 0


def frame_of(X, rows, function, bint centred):
    """Return the fields of a `Frame`, with the bytes of its two arrays."""
    cdef Loans loans = Loans()
    cdef Space space
    read_space(&space, function, None, loans)
    cdef IndexSpan span = IndexSpan(loans.indices(rows, len(rows)), len(rows))
    choose_frame(loans.matrix(X), span, centred, space)
    cdef Index size = 8 * space.shift.size()
    columns, shift = (<char*>space.shifted.data())[:size], (<char*>space.shift.data())[:size]
    return columns, shift, space.sparse, space.typical.norm, space.typical.terms


def entry_origin(X, weights):
    cdef Loans loans = Loans()
    return origin_of(loans.matrix(X), loans.reals(weights, X.shape[0]))


def entry_moments(X, weights, double origin, control):
    cdef Loans loans = Loans()
    cdef Matrix matrix = loans.matrix(X)
    cdef const double* factors = loans.reals(weights, matrix.rows)
    cdef Limits limits = limits_of(control)
    cdef EntryMoments sums
    with nogil:
        sums = moments_of(matrix, factors, origin, limits)
    return sums.count, sums.first, sums.second


cdef Problem problem_of(problems, Loans loans) except *:
    cdef Problem problem
    problem.rows, problem.sides = problems.linear.shape
    cdef Index size = problem.rows * problem.sides
    problem.linear = loans.reals(problems.linear, size)
    problem.lower = loans.reals(problems.lower, size)
    problem.upper = loans.reals(problems.upper, size)
    problem.groups = <const uint8_t*>loans.flat(problems.groups, False, 1, size, False)
    problem.equalities = problems.equalities
    return problem


cdef Batch batch_of(problems, iterate, settings, Loans loans) except *:
    cdef Batch batch
    batch.all = problem_of(problems, loans)
    cdef Index rows = batch.all.rows
    batch.count = len(problems.starts) - 1
    batch.starts = loans.indices(problems.starts, batch.count + 1)
    batch.rows = loans.indices(problems.rows, rows)
    batch.totals = loans.reals(problems.totals, 2 * batch.count)
    batch.tols = loans.reals(problems.tols, batch.count)
    batch.margin_floors = loans.reals(problems.margin_floors, batch.count)
    batch.iterate.beta = loans.out_reals(iterate.beta, rows * batch.all.sides)
    batch.iterate.sums.value = loans.out_reals(iterate.values, rows)
    batch.iterate.sums.error = loans.out_reals(iterate.errors, rows)
    batch.iterate.basis = loans.reals(iterate.basis, rows)
    batch.cache_bytes = settings.cache_bytes
    return batch


cdef SmoOptions smo_options(settings) except *:
    cdef SmoOptions options
    options.max_updates = settings.max_updates
    options.shrinking = settings.shrinking
    options.exact_objective = settings.exact_objective
    options.exact_gap = settings.exact_gap
    options.cache_bytes = settings.assumed_cache_bytes
    return options


cdef bytearray results_of(vector[Outcome]& outcomes):
    """Return a row of float64 for each: both multipliers, then `Outcomes` from the gap on."""
    cdef bytearray results = bytearray(outcomes.size() * 11 * sizeof(double))
    cdef double* row = <double*><char*>results
    cdef Outcome o
    for o in outcomes:
        row[:5] = [o.multipliers[0], o.multipliers[1], o.gap, o.quadratic, o.objective]
        row[5:10] = [o.updates, <int>o.status, <int>o.reuse, o.single, o.rounds]
        row[10] = o.neighbourhoods
        row += 11
    return results


cdef class TrainingKernel:
    """The kernel among some rows of X, or of a Gram matrix if there is no `frame`."""

    cdef unique_ptr[Kernel] kernel
    cdef Loans loans

    def __cinit__(self, X, rows, function, frame, control):
        self.loans = Loans()
        cdef Matrix matrix = self.loans.matrix(X)
        cdef IndexSpan span = IndexSpan(self.loans.indices(rows, len(rows)), len(rows))
        cdef Limits limits = limits_of(control)
        cdef Space space
        if frame is None:
            self.kernel = gram_kernel(matrix, span)
            return
        read_space(&space, function, frame, self.loans)
        with nogil:
            self.kernel = feature_kernel(space, matrix, span, limits)

    def store_values(self, Index size, control):
        """Compute all values now, if they are costly and fit in `size`. Return the bytes taken."""
        cdef Limits limits = limits_of(control)
        with nogil:
            size = store_values(self.kernel, size, limits)
        return size

    def typical_diagonal(self):
        return self.kernel.get().traits().typical

    def reuse_pays(self, Index rows, Index cache_bytes):
        return reuse_pays(self.kernel.get()[0], rows, cache_bytes)

    def solve(self, problems, iterate, settings, control):
        """Move `iterate` to the solutions; return the results of each problem."""
        cdef Loans loans = Loans()
        cdef Batch batch = batch_of(problems, iterate, settings, loans)
        cdef SmoOptions options = smo_options(settings)
        cdef Limits limits = limits_of(control)
        cdef vector[Outcome] outcomes
        outcomes.resize(batch.count)
        with nogil:
            solve_batch(self.kernel.get()[0], batch, options, limits, outcomes.data())
        return results_of(outcomes)

    def follow(self, problems, iterate, leg, betas, sums, settings, control):
        """Solve with the bounds times each of the leg's scales; return the results step by step.

        `betas` receives each step's β, and `sums` each step's Kc, then each one's error bound.
        """
        cdef Loans loans = Loans()
        cdef Batch batch = batch_of(problems, iterate, settings, loans)
        cdef Path path
        cdef Index steps = len(leg.scales), size = steps * batch.all.rows
        path.scales = RealSpan(loans.reals(leg.scales, steps), steps)
        path.solved_scale, path.reuse_values = leg.solved_scale, leg.reuse_values
        cdef SmoOptions options = smo_options(settings)
        cdef Limits limits = limits_of(control)
        cdef vector[Outcome] outcomes
        outcomes.resize(steps * batch.count)
        cdef Trail trail
        trail.beta = loans.out_reals(betas, size * batch.all.sides)
        trail.sums.value = loans.out_reals(sums, 2 * size)
        trail.sums.error = trail.sums.value + size
        trail.outcomes = outcomes.data()
        trail.row_stride, trail.outcome_stride = batch.all.rows, batch.count
        with nogil:
            follow_batch(self.kernel.get()[0], batch, path, options, limits, trail)
        return results_of(outcomes)


cdef class MeasuredKernels:
    """The kernels of every gamma over a square matrix of products or distances."""

    cdef Measures measures
    cdef unique_ptr[Kernel] kernel
    cdef Loans loans

    def __cinit__(self, values, function):
        self.loans = Loans()
        read_space(&self.measures.space, function, None, self.loans)
        self.measures.size = len(values)
        self.measures.values = self.loans.reals(values, len(values) * len(values))
        self.kernel = measured_kernel(self.measures, self.measures.space.gamma)

    def typical_diagonal(self):
        return self.kernel.get().traits().typical

    def solve(self, problems, gammas, iterate, settings, control):
        """Do as `TrainingKernel.solve`, with a gamma for each problem."""
        cdef Loans loans = Loans()
        cdef Batch batch = batch_of(problems, iterate, settings, loans)
        batch.measures, batch.gammas = &self.measures, loans.reals(gammas, batch.count)
        cdef SmoOptions options = smo_options(settings)
        cdef Limits limits = limits_of(control)
        cdef vector[Outcome] outcomes
        outcomes.resize(batch.count)
        with nogil:
            solve_batch(self.kernel.get()[0], batch, options, limits, outcomes.data())
        return results_of(outcomes)

    def sums(self, terms, gammas, target_starts, targets, out, control):
        """Write each machine's sums at its targets. `terms` has starts, rows and coefficients."""
        cdef Loans loans = Loans()
        cdef Machines machines
        starts, rows, coefficients = terms
        machines.count, machines.outputs = len(gammas), out.shape[1]
        machines.gammas = loans.reals(gammas, machines.count)
        machines.starts = loans.indices(starts, machines.count * machines.outputs + 1)
        machines.rows = loans.indices(rows, len(rows))
        machines.coefficients = loans.reals(coefficients, len(rows))
        machines.target_starts = loans.indices(target_starts, machines.count + 1)
        machines.targets = loans.indices(targets, len(targets))
        cdef double* first = loans.out_reals(out, len(targets) * machines.outputs)
        cdef Limits limits = limits_of(control)
        with nogil:
            measured_sums(self.measures, machines, limits, first)
