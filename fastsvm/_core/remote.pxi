# Bindings of the two ends of block SMO on a cluster. Extremes travel as (top, bottom).

from libcpp.memory cimport make_unique


cdef extern from "smo/remote.hpp" namespace "fastsvm" nogil:
    const Index kMostVariables "fastsvm::BlockSolver<float>::kMostVariables"

    cdef cppclass Team:
        Team(const Limits&) except +

    cdef cppclass Extremes:
        double top[2]
        double bottom[2]

    cdef cppclass Totals:
        double quadratic, linear, support, squared_blur, sum, size
        double free_slope[2]
        double free_count[2]

    cdef cppclass Shard:
        Extremes extremes()
        Extremes certain_extremes()
        Extremes possible_extremes()
        Totals totals() except +
        void refresh(const Extremes&, bool) except +

    cdef cppclass Gradient:
        double squared_norm()
        double seconds_to_wake()
        Index active_count "active().size"()
        void wake() except +
        void promote() except +

    cdef enum class Action:
        pass

    cdef cppclass Report:
        Extremes extremes, possible
        double squared_norm, spare_seconds
        Totals totals

    cdef cppclass Schedule:
        Action next(const Report&)
        void resume()
        Outcome outcome(const Totals&)
        bool single()
        Index block_size()

    cdef cppclass BlockArrays:
        IndexSpan sources
        const double* slope
        const double* lower
        const double* upper
        double* beta

    cdef cppclass CoreShard "fastsvm::RemoteShard":
        CoreShard(
            Space&, Matrix&, IndexSpan, Problem&, Iterate, Index, SmoOptions&, Team&
        ) except +
        Shard& shard()
        Gradient& gradient()
        bool has_single()
        void add_sources(const Matrix&) except +
        void apply(IndexSpan, IndexSpan, const double*) except +
        void shrink(const Extremes&, Index) except +
        void offer(const Extremes&, Index, vector[Index]&) except +

    cdef cppclass CoreCoordinator "fastsvm::Coordinator":
        CoreCoordinator(Space&, Matrix&, bool, Index, SmoOptions&, Team&) except +
        Schedule& schedule()
        void set_sources(const Matrix&, Index) except +
        void solve(BlockArrays, Index) except +


MOST_BLOCK_VARIABLES = kMostVariables


cdef Extremes extremes_of(pair) except *:
    cdef Extremes extremes
    extremes.top[0], extremes.bottom[0] = pair
    return extremes


cdef Totals totals_of(values) except *:
    cdef Totals t
    t.quadratic, t.linear, t.free_slope[0], t.free_count[0] = values[:4]
    t.support, t.squared_blur, t.sum, t.size = values[4:]
    return t


cdef SmoOptions options_of(plan) except *:
    cdef SmoOptions options = smo_options(plan.settings)
    options.tol = plan.tol
    return options


cdef IndexSpan span_of(indices, Loans loans) except *:
    return IndexSpan(loans.indices(indices, len(indices)), len(indices))


cdef class SharedTeam:
    """The threads of a whole fit, for compiled objects that outlive a call and take turns."""

    cdef unique_ptr[Team] team
    cdef object control

    def __cinit__(self, control):
        self.control = control
        self.team = make_unique[Team](limits_of(control))


cdef class RemoteShard:
    """Some rows of X in one problem. It keeps `iterate`, which starts at zero, up to date."""

    cdef unique_ptr[CoreShard] core
    cdef Loans loans
    cdef SharedTeam team

    def __cinit__(self, X, problems, iterate, Index all_rows, plan, SharedTeam team not None):
        self.loans, self.team = Loans(), team
        cdef Space space
        read_space(&space, plan.function, plan.frame, self.loans)
        cdef Batch own = batch_of(problems, iterate, plan.settings, self.loans)
        cdef Matrix matrix = self.loans.matrix(X)
        cdef IndexSpan rows = span_of(problems.rows, self.loans)
        cdef SmoOptions options = options_of(plan)
        with nogil:
            self.core.reset(new CoreShard(
                space, matrix, rows, own.all, own.iterate, all_rows, options, team.team.get()[0]
            ))

    def has_single(self):
        return self.core.get().has_single()

    def summary(self):
        """Return the extremes, ‖c‖², the active rows and the seconds that waking would take."""
        cdef Extremes found = self.core.get().shard().extremes()
        cdef Gradient* gradient = &self.core.get().gradient()
        return (
            found.top[0], found.bottom[0], gradient.squared_norm(), gradient.active_count(),
            gradient.seconds_to_wake(),
        )

    def stock(self):
        """Return the certain extremes, the possible ones, and the totals."""
        cdef Shard* shard = &self.core.get().shard()
        cdef Extremes certain = shard.certain_extremes(), possible = shard.possible_extremes()
        cdef Totals t = shard.totals()
        return (certain.top[0], certain.bottom[0]), (possible.top[0], possible.bottom[0]), (
            t.quadratic, t.linear, t.free_slope[0], t.free_count[0],
            t.support, t.squared_blur, t.sum, t.size,
        )

    def add_sources(self, X):
        cdef Loans loans = Loans()
        cdef Matrix matrix = loans.matrix(X)
        with nogil:
            self.core.get().add_sources(matrix)

    def apply(self, sources, variables, coefficients):
        cdef Loans loans = Loans()
        cdef IndexSpan moved = span_of(sources, loans)
        cdef IndexSpan own = IndexSpan(loans.indices(variables, len(sources)), len(sources))
        cdef const double* values = loans.reals(coefficients, len(sources))
        with nogil:
            self.core.get().apply(moved, own, values)

    def shrink(self, extremes, Index block_size):
        self.core.get().shrink(extremes_of(extremes), block_size)

    def offer(self, extremes, Index size, vector[Index] chosen):
        self.core.get().offer(extremes_of(extremes), size, chosen)
        return chosen

    def wake(self):
        with nogil:
            self.core.get().gradient().wake()

    def refresh(self, certain, bint support):
        cdef Extremes extremes = extremes_of(certain)
        with nogil:
            self.core.get().shard().refresh(extremes, support)

    def promote(self):
        self.core.get().gradient().promote()


cdef class Coordinator:
    """Solves one problem's blocks, and holds its `Schedule`: see csrc/smo/schedule.hpp."""

    cdef unique_ptr[CoreCoordinator] core
    cdef Schedule* schedule
    cdef SharedTeam team

    def __cinit__(self, X, bint has_single, Index all_rows, plan, SharedTeam team not None):
        self.team = team
        cdef Space space
        cdef Loans loans = Loans()
        read_space(&space, plan.function, plan.frame, loans)
        cdef Matrix matrix = loans.matrix(X)
        cdef SmoOptions options = options_of(plan)
        self.core.reset(
            new CoreCoordinator(space, matrix, has_single, all_rows, options, team.team.get()[0])
        )
        self.schedule = &self.core.get().schedule()

    def set_sources(self, X, Index kept):
        cdef Loans loans = Loans()
        cdef Matrix matrix = loans.matrix(X)
        with nogil:
            self.core.get().set_sources(matrix, kept)

    def solve(self, sources, block, beta, Index active):
        """Move `beta`, which starts as the block's. `sources` has each variable's row."""
        cdef Loans loans = Loans()
        cdef BlockArrays arrays
        arrays.sources = span_of(sources, loans)
        arrays.slope = loans.reals(block.slope, len(sources))
        arrays.lower = loans.reals(block.lower, len(sources))
        arrays.upper = loans.reals(block.upper, len(sources))
        arrays.beta = loans.out_reals(beta, len(sources))
        with nogil:
            self.core.get().solve(arrays, active)

    def next(self, extremes, double squared_norm, double spare_seconds, possible, totals):
        cdef Report report
        report.extremes, report.totals = extremes_of(extremes), totals_of(totals)
        report.possible = extremes_of(possible)
        report.squared_norm, report.spare_seconds = squared_norm, spare_seconds
        return <int>self.schedule.next(report)

    def resume(self):
        """Start again with new shards. Return whether they are to work in float32."""
        self.schedule.resume()
        return self.schedule.single()

    def outcome(self, totals):
        return results_of(vector[Outcome](1, self.schedule.outcome(totals_of(totals))))

    def block_size(self):
        return self.schedule.block_size()
