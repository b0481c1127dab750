# Bindings of the kernel solver.

from cpython.bytearray cimport PyByteArray_FromStringAndSize
from libc.stdint cimport uint8_t
from libcpp.memory cimport unique_ptr
from libcpp.vector cimport vector


# Take a C++ enum class from Python as an int. Outside the limited API, as in a free-threaded
# build, Cython's own conversion does not compile.
cdef extern from "kernel/route.hpp" namespace "fastsvm" nogil:
    cpdef enum Route:
        AUTO "fastsvm::Route::kAuto"
        SMALL "fastsvm::Route::kSmall"
        BLOCKS "fastsvm::Route::kBlocks"
        CACHED "fastsvm::Route::kCached"
        NARROW "fastsvm::Route::kNarrow"
        KEPT_BLOCK "fastsvm::Route::kKeptBlock"
        KEPT_ROWS "fastsvm::Route::kKeptRows"
        STORED "fastsvm::Route::kStored"
        HOSTED "fastsvm::Route::kHosted"
        DIRECT "fastsvm::Route::kDirect"
        TILED "fastsvm::Route::kTiled"
        NEARBY "fastsvm::Route::kNearby"
        DEVICE "fastsvm::Route::kDevice"


cdef extern from "kernel/point_kernel.hpp" namespace "fastsvm" nogil:
    const double kFarExponent "fastsvm::KernelFunction::kFarExponent"

    cdef cppclass IndexSpan "fastsvm::Span<const fastsvm::Index>":
        IndexSpan()
        IndexSpan(const Index*, Index)
        const Index* data()
        Index size()

    cpdef enum KernelKind:
        LINEAR "fastsvm::KernelKind::kLinear"
        POLY "fastsvm::KernelKind::kPoly"
        RBF "fastsvm::KernelKind::kRbf"
        SIGMOID "fastsvm::KernelKind::kSigmoid"
        LAPLACIAN "fastsvm::KernelKind::kLaplacian"
        TANIMOTO "fastsvm::KernelKind::kTanimoto"
        CHI2 "fastsvm::KernelKind::kChi2"

    cdef struct RowSize:
        double norm, terms

    cdef cppclass Frame:
        vector[Index] columns
        vector[double] shift
        bool sparse
        RowSize typical

    cdef cppclass KernelFunction:
        KernelKind kind
        double gamma, coef0
        int degree
        Frame frame
        bool by_distance()
        bool from_dots()

    cdef cppclass KernelTraits:
        double typical

    cdef cppclass Kernel:
        KernelTraits traits()
        bool has_single() except +

    unique_ptr[Kernel] feature_kernel(KernelFunction&, const Matrix&, IndexSpan, Limits) except +


cdef extern from "kernel/frame.hpp" namespace "fastsvm" nogil:
    cdef struct EntryMoments:
        double count, first, second

    void choose_frame(const Matrix&, IndexSpan, bool, KernelFunction&) except +
    void to_unit "fastsvm::scale_to_unit"(const Matrix&, double*)
    double origin_of "fastsvm::entry_origin"(const Matrix&, const double*) except +
    EntryMoments moments_of "fastsvm::entry_moments"(
        Matrix&, const double*, double, Limits
    ) except +


cdef extern from "predict/stored.hpp" namespace "fastsvm" nogil:
    cdef cppclass StoredMatrix:
        Matrix matrix
        IndexSpan rows
        KernelFunction function

    cdef cppclass Machines:
        Index count, outputs
        const double* gammas
        const Index* starts
        const Index* rows
        const double* coefficients
        const Index* target_starts
        const Index* targets

    unique_ptr[Kernel] stored_kernel(const StoredMatrix&) except +
    Index store_values(unique_ptr[Kernel]&, Index, bool, Limits) except +
    void kernel_values(const Kernel&, IndexSpan, IndexSpan, Limits, double*) except +
    void stored_sums(const StoredMatrix&, const Machines&, Limits, double*) except +
    void among "fastsvm::metrics_among"(KernelFunction&, Matrix&, Limits, double*) except +
    void from_dots "fastsvm::metrics_from_dots"(KernelFunction&, Index, double*) except +


cdef extern from "smo/batch.hpp" namespace "fastsvm" nogil:
    cdef cppclass Problem:
        Index rows
        int variables_per_row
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
        const double* evaluated_at

    cdef cppclass SmoOptions:
        double tol
        Index max_updates, assumed_cache_bytes
        bool shrinking, exact_objective, exact_gap
        Route route

    cdef cppclass SmoOutcome:
        double multipliers[2]
        double gap, quadratic, objective
        Index updates, rounds
        Status status
        Route route
        bool single

    cdef cppclass Batch:
        Index count
        const Index* starts
        const Index* rows
        Problem all
        Iterate iterate
        const double* group_sums
        const double* tols
        const double* margin_floors
        Index cache_bytes
        const StoredMatrix* stored
        const double* gammas

    void solve_batch(const Kernel&, const Batch&, const SmoOptions&, Limits, SmoOutcome*) except +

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
        SmoOutcome* outcomes

    bool reuse_pays(const Kernel&, Index, Index)
    void follow_batch(const Kernel&, const Batch&, const Path&, SmoOptions&, Limits, Trail) except +


FAR_EXPONENT = kFarExponent


cdef IndexSpan span_of(indices, Loans loans) except *:
    return IndexSpan(loans.indices(indices, len(indices)), len(indices))


cdef KernelFunction function_of(function, frame) except *:
    """Values that are supplied, and not computed, count as the dot products of a linear kernel."""
    cdef KernelFunction out
    out.gamma, out.coef0, out.degree = function.gamma, function.coef0, function.degree
    code = function.kind.code
    out.kind = KernelKind.LINEAR if code is None else <KernelKind><int>code
    if frame is None:
        return out
    cdef Loans loans = Loans()
    cdef Index count = len(frame.columns)
    cdef const Index* columns = loans.indices(frame.columns, count)
    cdef const double* shift = loans.reals(frame.shift, count)
    out.frame.columns.assign(columns, columns + count)
    out.frame.shift.assign(shift, shift + count)
    out.frame.sparse = frame.sparse
    out.frame.typical.norm = frame.typical_norm
    out.frame.typical.terms = frame.typical_terms
    return out


def describe_metric(int kind):
    """Say what a kernel is a function of. See `KernelFunction` in csrc/kernel/function.hpp."""
    cdef KernelFunction core
    core.kind = <KernelKind>kind
    return {"by_distance": core.by_distance(), "from_dots": core.from_dots()}


def metrics_among(X, function, out, control):
    """Fill `out` with the kernel's metric between all rows of X, a contiguous float64 array."""
    cdef Loans loans = Loans()
    cdef KernelFunction core = function_of(function, None)
    cdef Matrix matrix = loans.matrix(X)
    loans.reals(X, matrix.rows * matrix.cols)
    cdef double* values = loans.out_reals(out, matrix.rows * matrix.rows)
    cdef Limits limits = limits_of(control)
    with nogil:
        among(core, matrix, limits, values)


def metrics_from_dots(dots, function):
    """Turn a square matrix of dot products into the kernel's metric, in place."""
    cdef Loans loans = Loans()
    cdef KernelFunction core = function_of(function, None)
    cdef Index size = len(dots)
    cdef double* values = loans.out_reals(dots, size * size)
    with nogil:
        from_dots(core, size, values)


def frame_of(X, rows, function, bint centred):
    """Return the fields of a `Frame`, with the bytes of its two arrays."""
    cdef Loans loans = Loans()
    cdef KernelFunction core = function_of(function, None)
    choose_frame(loans.matrix(X), span_of(rows, loans), centred, core)
    cdef Index size = 8 * core.frame.shift.size()
    return {
        "columns": (<char*>core.frame.columns.data())[:size],
        "shift": (<char*>core.frame.shift.data())[:size],
        "sparse": core.frame.sparse,
        "typical_norm": core.frame.typical.norm,
        "typical_terms": core.frame.typical.terms,
    }


def scale_to_unit(X, out):
    """Fill `out` with the stored entries of X, each over the length of its row."""
    cdef Loans loans = Loans()
    cdef Matrix matrix = loans.matrix(X)
    cdef double* values = loans.out_reals(out, X.size)
    with nogil:
        to_unit(matrix, values)


def entry_origin(X, weights):
    cdef Loans loans = Loans()
    return origin_of(loans.matrix(X), loans.reals(weights, X.shape[0]))


def entry_moments(X, weights, double origin, control):
    """Return the weighted sums of 1, x − origin and (x − origin)² over all entries."""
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
    problem.rows, problem.variables_per_row = problems.linear.shape
    cdef Index size = problem.rows * problem.variables_per_row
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
    batch.group_sums = loans.reals(problems.group_sums, 2 * batch.count)
    batch.tols = loans.reals(problems.tols, batch.count)
    batch.margin_floors = loans.reals(problems.margin_floors, batch.count)
    batch.iterate.beta = loans.out_reals(iterate.beta, rows * batch.all.variables_per_row)
    batch.iterate.sums.value = loans.out_reals(iterate.values, rows)
    batch.iterate.sums.error = loans.out_reals(iterate.errors, rows)
    batch.iterate.evaluated_at = loans.reals(iterate.evaluated_at, rows)
    batch.cache_bytes = settings.cache_bytes
    return batch


cdef SmoOptions smo_options(settings) except *:
    cdef SmoOptions options
    options.max_updates = settings.max_updates
    options.shrinking = settings.shrinking
    options.exact_objective = settings.exact_objective
    options.exact_gap = settings.exact_gap
    options.assumed_cache_bytes = settings.assumed_cache_bytes
    options.route = <Route><int>settings.route
    return options


def outcome_layout():
    """Describe `SmoOutcome` as a structured type of NumPy's."""
    cdef SmoOutcome o
    cdef char* start = <char*>&o
    fields = {
        "multipliers": ("2f8", <char*>&o.multipliers[0] - start),
        "gap": ("f8", <char*>&o.gap - start),
        "quadratic": ("f8", <char*>&o.quadratic - start),
        "objective": ("f8", <char*>&o.objective - start),
        "updates": ("i8", <char*>&o.updates - start),
        "status": ("i4", <char*>&o.status - start),
        "route": ("i4", <char*>&o.route - start),
        "single": ("?", <char*>&o.single - start),
        "rounds": ("i8", <char*>&o.rounds - start),
    }
    formats, offsets = zip(*fields.values())
    return {"names": [*fields], "formats": formats, "offsets": offsets, "itemsize": sizeof(o)}


cdef bytearray records_of(vector[SmoOutcome]& outcomes):
    return <bytearray>PyByteArray_FromStringAndSize(
        <char*>outcomes.data(), outcomes.size() * sizeof(SmoOutcome)
    )


cdef class TrainingKernel:
    """The core's `Kernel` among some rows of X.

    With a `frame`, X holds features. Without one, it holds kernel values or the kernel's metric.
    """

    cdef unique_ptr[Kernel] kernel
    cdef StoredMatrix stored
    cdef Loans loans

    def __init__(self, X, rows, function, frame, control):
        self.loans = Loans()
        cdef StoredMatrix* given = &self.stored
        given.matrix = self.loans.matrix(X)
        given.rows = span_of(rows, self.loans)
        given.function = function_of(function, frame)
        if frame is None:
            self.kernel = stored_kernel(self.stored)
            return
        cdef Limits limits = limits_of(control)
        with nogil:
            self.kernel = feature_kernel(given.function, given.matrix, given.rows, limits)

    def store_values(self, Index size, bint forced, control):
        cdef Limits limits = limits_of(control)
        with nogil:
            size = store_values(self.kernel, size, forced, limits)
        return size

    def values(self, sources, targets, out, control):
        """Fill `out` with K(target, source) in float64, a row for each source."""
        cdef Loans loans = Loans()
        cdef IndexSpan rows = span_of(sources, loans), columns = span_of(targets, loans)
        cdef double* first = loans.out_reals(out, rows.size() * columns.size())
        cdef Limits limits = limits_of(control)
        with nogil:
            kernel_values(self.kernel.get()[0], rows, columns, limits, first)

    def typical_diagonal(self):
        return self.kernel.get().traits().typical

    def reuse_pays(self, Index rows, Index cache_bytes):
        return reuse_pays(self.kernel.get()[0], rows, cache_bytes)

    def solve(self, problems, iterate, settings, control, gammas=None):
        """Move `iterate` to the solutions; return each problem's outcome.

        Over a stored metric, each problem may have a gamma of its own.
        """
        cdef Loans loans = Loans()
        cdef Batch batch = batch_of(problems, iterate, settings, loans)
        if gammas is not None:
            batch.stored, batch.gammas = &self.stored, loans.reals(gammas, batch.count)
        cdef SmoOptions options = smo_options(settings)
        cdef Limits limits = limits_of(control)
        cdef vector[SmoOutcome] outcomes
        outcomes.resize(batch.count)
        with nogil:
            solve_batch(self.kernel.get()[0], batch, options, limits, outcomes.data())
        return records_of(outcomes)

    def follow(self, problems, iterate, leg, solutions, settings, control):
        """Solve with the bounds times each of the leg's scales; return the outcomes step by step.

        `solutions` is an `Iterate` whose arrays have a first axis for the steps.
        """
        cdef Loans loans = Loans()
        cdef Batch batch = batch_of(problems, iterate, settings, loans)
        cdef Path path
        cdef Index steps = len(leg.scales), size = steps * batch.all.rows
        path.scales = RealSpan(loans.reals(leg.scales, steps), steps)
        path.solved_scale, path.reuse_values = leg.solved_scale, leg.reuse_values
        cdef SmoOptions options = smo_options(settings)
        cdef Limits limits = limits_of(control)
        cdef vector[SmoOutcome] outcomes
        outcomes.resize(steps * batch.count)
        cdef Trail trail
        trail.beta = loans.out_reals(solutions.beta, size * batch.all.variables_per_row)
        trail.sums.value = loans.out_reals(solutions.values, size)
        trail.sums.error = loans.out_reals(solutions.errors, size)
        trail.outcomes = outcomes.data()
        trail.row_stride, trail.outcome_stride = batch.all.rows, batch.count
        with nogil:
            follow_batch(self.kernel.get()[0], batch, path, options, limits, trail)
        return records_of(outcomes)

    def sums(self, problems, coefficients, gammas, target_starts, targets, out, control):
        """Write each machine's sums at its targets, from a contiguous float64 stored metric.

        `coefficients` has one for each entry of the problems.
        """
        cdef Loans loans = Loans()
        cdef Machines machines
        starts, rows = problems.starts, problems.rows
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
            stored_sums(self.stored, machines, limits, first)
