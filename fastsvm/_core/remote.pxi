# Bindings of the two ends of block SMO on a cluster. A problem there has one group.

from libcpp.memory cimport make_unique


cdef extern from "smo/remote.hpp" namespace "fastsvm" nogil:
    const Index kMostVariables "fastsvm::BlockSolver<float>::kMostVariables"

    cdef cppclass Team:
        Team(const Limits&) except +

    cdef cppclass Extremes:
        double gap()

    cdef cppclass ShardReport:
        Extremes extremes

    cdef struct Keyed:
        double key, lower, upper

    cpdef enum Action:
        ROUND "fastsvm::Action::kRound"
        UNSHRINK "fastsvm::Action::kUnshrink"
        RECOMPUTE "fastsvm::Action::kRecompute"
        RECOMPUTE_SUPPORT "fastsvm::Action::kRecomputeSupport"
        PROMOTE "fastsvm::Action::kPromote"
        STOP "fastsvm::Action::kStop"

    cdef cppclass Schedule:
        void resume()
        bool single()
        Index block_size()

    cdef cppclass BlockArrays:
        IndexSpan sources
        const double* neg_grad
        const double* lower
        const double* upper
        double* beta

    cdef cppclass CoreShard "fastsvm::RemoteShard":
        CoreShard(
            KernelFunction&, Matrix&, IndexSpan, Problem&, Iterate, Index, SmoOptions&, Team&
        ) except +
        bool has_single()
        void add_sources(const Matrix&) except +
        void apply(IndexSpan, IndexSpan, const double*) except +
        void shrink_if_it_pays(const ShardReport&, Index) except +
        void select_working_set(const ShardReport&, Index, vector[Index]&) except +
        ShardReport report() except +
        ShardReport audit(Action, const ShardReport&) except +

    cdef cppclass CoreCoordinator "fastsvm::Coordinator":
        CoreCoordinator(KernelFunction&, Matrix&, bool, Index, SmoOptions&, Team&) except +
        Schedule& schedule()
        void set_sources(const Matrix&, Index) except +
        void solve(BlockArrays) except +
        ShardReport observe(const vector[ShardReport]&)
        Action next(double)
        SmoOutcome outcome(const vector[Keyed]&) except +


MOST_BLOCK_VARIABLES = kMostVariables


cdef bytes packed(ShardReport report):
    return (<char*>&report)[:sizeof(report)]


cdef ShardReport unpacked(bytes message) except *:
    cdef ShardReport report
    if len(message) != sizeof(report):
        raise ValueError("The client and the workers must have the same version of fastsvm.")
    memcpy(<void*>&report, <char*>message, sizeof(report))
    return report


cdef SmoOptions options_of(plan) except *:
    cdef SmoOptions options = smo_options(plan.settings)
    options.tol = plan.tol
    return options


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
        cdef KernelFunction function = function_of(plan.function, plan.frame)
        cdef Batch own = batch_of(problems, iterate, plan.settings, self.loans)
        cdef Matrix matrix = self.loans.matrix(X)
        cdef IndexSpan rows = span_of(problems.rows, self.loans)
        cdef SmoOptions options = options_of(plan)
        with nogil:
            self.core.reset(new CoreShard(
                function, matrix, rows, own.all, own.iterate, all_rows, options, team.team.get()[0]
            ))

    def has_single(self):
        return self.core.get().has_single()

    def report(self):
        return packed(self.core.get().report())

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

    def shrink_if_it_pays(self, whole, Index block_size):
        self.core.get().shrink_if_it_pays(unpacked(whole), block_size)

    def select_working_set(self, stale, Index size, vector[Index] chosen):
        self.core.get().select_working_set(unpacked(stale), size, chosen)
        return chosen

    def audit(self, int action, whole):
        cdef ShardReport report = unpacked(whole)
        with nogil:
            report = self.core.get().audit(<Action>action, report)
        return packed(report)


cdef class Coordinator:
    """Solves one problem's blocks, and holds its `Schedule`: see csrc/smo/schedule.hpp."""

    cdef unique_ptr[CoreCoordinator] core
    cdef SharedTeam team

    def __cinit__(self, X, bint has_single, Index all_rows, plan, SharedTeam team not None):
        self.team = team
        cdef KernelFunction function = function_of(plan.function, plan.frame)
        cdef Loans loans = Loans()
        cdef Matrix matrix = loans.matrix(X)
        cdef SmoOptions options = options_of(plan)
        self.core.reset(
            new CoreCoordinator(function, matrix, has_single, all_rows, options, team.team.get()[0])
        )

    def set_sources(self, X, Index kept):
        cdef Loans loans = Loans()
        cdef Matrix matrix = loans.matrix(X)
        with nogil:
            self.core.get().set_sources(matrix, kept)

    def solve(self, sources, block, beta):
        """Move `beta`, which starts as the block's. `sources` has each variable's row."""
        cdef Loans loans = Loans()
        cdef BlockArrays arrays
        arrays.sources = span_of(sources, loans)
        arrays.neg_grad = loans.reals(block.neg_grad, len(sources))
        arrays.lower = loans.reals(block.lower, len(sources))
        arrays.upper = loans.reals(block.upper, len(sources))
        arrays.beta = loans.out_reals(beta, len(sources))
        with nogil:
            self.core.get().solve(arrays)

    def observe(self, reports):
        """Take each shard's report. Return that on the whole problem, and its gap."""
        cdef vector[ShardReport] parts
        for report in reports:
            parts.push_back(unpacked(report))
        cdef ShardReport whole = self.core.get().observe(parts)
        return packed(whole), whole.extremes.gap()

    def next(self, double seconds_left):
        return self.core.get().next(seconds_left)

    def resume(self):
        """Start again with new shards. Return whether they are to work in float32."""
        self.core.get().schedule().resume()
        return self.core.get().schedule().single()

    def outcome(self, sketch):
        """`sketch` has a row of key, lower and upper for each of some variables, or none."""
        cdef Loans loans = Loans()
        cdef Keyed* first = <Keyed*>loans.reals(sketch, 3 * len(sketch))
        cdef vector[Keyed] variables
        variables.assign(first, first + <Index>len(sketch))
        return records_of(vector[SmoOutcome](1, self.core.get().outcome(variables)))

    def block_size(self):
        return self.core.get().schedule().block_size()
