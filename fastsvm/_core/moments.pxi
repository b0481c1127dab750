# What the models fitted from moments need: small dense algebra, Gaussian classes, and ridge.

cdef extern from "base/types.hpp" nogil:
    cdef cppclass RowSpan "fastsvm::Span<const fastsvm::Index>":
        RowSpan()
        RowSpan(const Index*, Index)


cdef extern from "moments/small_algebra.hpp" namespace "fastsvm::moments" nogil:
    void add_product(const Matrix&, const Matrix&, bool, double*) except +
    void mirror_upper(double*, Index)
    bool invert_root(const double*, Index, double, double*, const Limits&) except +


cdef extern from "moments/gaussian.hpp" namespace "fastsvm::moments" nogil:
    cdef cppclass Members:
        RowSpan rows
        const Index* codes
        const double* weights

    cdef cppclass Gaussians:
        Index classes, features
        const double* means
        const double* bases

    void centre_members(const Matrix&, const Members&, double*, double*, double*) except +
    double add_sparse_class(const Matrix&, RowSpan, const double*, bool, double*, double*) except +
    void squared_distances(const Matrix&, const Gaussians&, double*) except +
    void log_heights(const Gaussians&, const double*, const double*, double*)


cdef extern from "moments/ridge.hpp" namespace "fastsvm::moments" nogil:
    cdef cppclass RidgeProblem:
        Matrix matrix
        const double* weights
        const Index* codes
        const double* aims
        Index outputs, most_iterations
        double alpha
        bool centred

    bool solve_ridge(const RidgeProblem&, const Limits&, double*, double*) except +


def small_add_product(left, right, bint upper, out):
    cdef Loans loans = Loans()
    cdef Matrix a = loans.matrix(left), b = loans.matrix(right)
    if a.single or b.single or a.indptr or b.indptr:
        raise ValueError("The factors of a product must be dense float64 arrays.")
    if a.cols != b.rows or (upper and a.rows != b.cols):
        raise ValueError(f"Factors of shapes {left.shape} and {right.shape} do not fit.")
    cdef double* sums = loans.out_reals(out, a.rows * b.cols)
    with nogil:
        add_product(a, b, upper, sums)


def small_mirror_upper(squares, Index count, Index size):
    cdef Loans loans = Loans()
    cdef double* values = loans.out_reals(squares, count * size * size)
    cdef Index k
    with nogil:
        for k in range(count):
            mirror_upper(values + k * size * size, size)


def small_invert_root(covariance, double least, basis, control):
    cdef Limits limits = limits_of(control)
    cdef Loans loans = Loans()
    cdef Index size = len(covariance)
    cdef const double* values = loans.reals(covariance, size * size)
    cdef double* out = loans.out_reals(basis, size * size)
    cdef bool found
    with nogil:
        found = invert_root(values, size, least, out, limits)
    return found


def gaussian_centre(X, index, codes, weights, counts, means, out):
    cdef Loans loans = Loans()
    cdef Matrix matrix = loans.matrix(X)
    cdef Index i, size = len(index), classes = len(counts)
    cdef const Index* rows = loans.indices(index, size)
    cdef Members members
    members.rows = RowSpan(rows, size)
    members.codes = loans.indices(codes, matrix.rows)
    members.weights = loans.reals(weights, matrix.rows)
    if matrix.indptr:
        raise ValueError("Only dense rows can be centred.")
    for i in range(size):
        if not (0 <= rows[i] < matrix.rows and 0 <= members.codes[rows[i]] < classes):
            raise ValueError(f"Row {rows[i]}, or its class, is out of range.")
    cdef double* totals = loans.out_reals(counts, classes)
    cdef double* centres = loans.out_reals(means, classes * matrix.cols)
    cdef double* centred = loans.out_reals(out, size * matrix.cols)
    with nogil:
        centre_members(matrix, members, totals, centres, centred)


def gaussian_add_sparse(X, index, weights, mean, scatter):
    cdef Loans loans = Loans()
    cdef Matrix matrix = loans.matrix(X)
    cdef Index size = len(index), d = matrix.cols
    cdef bool diagonal = scatter.ndim == 1
    cdef RowSpan rows = RowSpan(loans.indices(index, size), size)
    if not 0 <= index.min() <= index.max() < matrix.rows:
        raise ValueError("A row is out of range.")
    cdef const double* weight = loans.reals(weights, matrix.rows)
    cdef double* centre = loans.out_reals(mean, d)
    cdef double* sums = loans.out_reals(scatter, d if diagonal else d * d)
    cdef double total
    with nogil:
        total = add_sparse_class(matrix, rows, weight, diagonal, centre, sums)
    return total


cdef Gaussians gaussians_of(Loans loans, means, bases) except *:
    cdef Gaussians model
    model.classes, model.features = means.shape
    model.means = loans.reals(means, model.classes * model.features)
    model.bases = loans.reals(bases, model.classes * model.features * model.features)
    return model


def gaussian_distances(X, means, bases, out):
    cdef Loans loans = Loans()
    cdef Matrix matrix = loans.matrix(X)
    cdef Gaussians model = gaussians_of(loans, means, bases)
    if matrix.indptr or matrix.cols != model.features:
        raise ValueError(f"The rows must be dense, with {model.features} features.")
    cdef double* distances = loans.out_reals(out, matrix.rows * model.classes)
    with nogil:
        squared_distances(matrix, model, distances)


def gaussian_log_heights(means, bases, priors, counts, out):
    cdef Loans loans = Loans()
    cdef Gaussians model = gaussians_of(loans, means, bases)
    cdef Index k = model.classes
    log_heights(model, loans.reals(priors, k), loans.reals(counts, k), loans.out_reals(out, k))


def ridge_solve(design, bint centred, Index most_iterations, coef, control):
    cdef Loans loans = Loans()
    cdef Limits limits = limits_of(control)
    cdef RidgeProblem problem
    cdef Index i, classes = len(design.aims)
    problem.matrix = loans.matrix(design.X)
    problem.weights = loans.reals(design.weights, problem.matrix.rows)
    problem.codes = loans.indices(design.codes, problem.matrix.rows)
    problem.outputs = len(coef)
    problem.aims = loans.reals(design.aims, classes * problem.outputs)
    problem.alpha, problem.centred, problem.most_iterations = design.alpha, centred, most_iterations
    for i in range(problem.matrix.rows):
        if problem.weights[i] != 0 and not 0 <= problem.codes[i] < classes:
            raise ValueError(f"The class of row {i} is out of range.")
    cdef double* out = loans.out_reals(coef, problem.outputs * problem.matrix.cols)
    cdef double* centre = loans.out_reals(design.centre, problem.matrix.cols)
    cdef bool solved
    with nogil:
        solved = solve_ridge(problem, limits, out, centre)
    return solved
