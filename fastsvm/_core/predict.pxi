# Bindings of prediction.

from libc.stdint cimport int32_t


cdef extern from "predict/predict.hpp" namespace "fastsvm" nogil:
    cdef cppclass KernelModel:
        KernelFunction function
        Matrix support
        Index groups
        const Index* starts
        const double* coefficients
        const double* intercepts
        double orientation
        Index outputs()
        Index decisions()

    cdef cppclass Answers:
        double* decisions
        Index* winners

    Route predict(const KernelModel&, const Matrix&, Answers, Route, Limits) except +
    void cast_votes(const KernelModel&, const double*, Index, Index*) except +


cdef extern from "predict/weights.hpp" namespace "fastsvm" nogil:
    bool score "fastsvm::linear_scores"(Matrix&, Matrix&, const double*, double*, Limits) except +


def kernel_predict(expansion, X, out, frame, int route, control):
    """Fill `out` with decisions if it is 2-D, else with winners. Return the route taken."""
    cdef Loans loans = Loans()
    cdef KernelModel model
    function, support, sizes, coefficients, intercepts, model.orientation = expansion
    model.function = function_of(function, frame)
    model.support = loans.matrix(support)
    cdef Matrix rows = loans.matrix(X)

    cdef Index classes = len(sizes)
    cdef const int32_t* counts = <const int32_t*>loans.flat(sizes, False, 4, classes, False)
    cdef vector[Index] starts = vector[Index](1)
    cdef Index k
    model.groups = classes if classes > 2 else 1
    for k in range(model.groups):
        starts.push_back(starts[k] + max(counts[k], 0) if classes > 2 else model.support.rows)
    if starts.back() != model.support.rows or rows.cols != model.support.cols:
        raise ValueError("The model's support vectors do not match n_support_ or the features.")
    model.starts = starts.data()
    model.coefficients = loans.reals(coefficients, model.outputs() * model.support.rows)
    model.intercepts = loans.reals(intercepts, model.decisions())

    cdef Answers answers
    if out.ndim == 2:
        answers.decisions = loans.out_reals(out, rows.rows * model.decisions())
    else:
        answers.winners = loans.out_indices(out, rows.rows)
    cdef Limits limits = limits_of(control)
    if not model.support.indptr:
        loans.reals(support, model.support.rows * model.support.cols)
    with nogil:
        route = <int>predict(model, rows, answers, <Route>route, limits)
    return route


def pair_winners(decisions, Index classes, double orientation, out):
    """Fill `out` with the first class that has the most votes by each row's decisions."""
    cdef Loans loans = Loans()
    cdef KernelModel model
    cdef Index rows = len(out)
    model.groups, model.orientation = classes if classes > 2 else 1, orientation
    cdef const double* values = loans.reals(decisions, rows * model.decisions())
    cdef Index* winners = loans.out_indices(out, rows)
    with nogil:
        cast_votes(model, values, rows, winners)


def linear_scores(X, weights, intercepts, out, control):
    """Fill `out` with X @ weights.T + intercepts.

    False leaves it to the caller: the model has another form, or values are huge or not finite.
    """
    cdef Loans loans = Loans()
    cdef Matrix rows = loans.matrix(X), model
    cdef const double* constants
    try:
        model = loans.matrix(weights)
        constants = loans.reals(intercepts, model.rows)
    except (ValueError, TypeError):
        return False
    if not constants or model.cols != rows.cols or not model.rows:
        return False
    if not model.indptr and (model.single or not (rows.indptr or model.col_stride == 1)):
        return False
    cdef double* scores = loans.out_reals(out, rows.rows * model.rows)
    cdef Limits limits = limits_of(control)
    cdef bool moderate
    with nogil:
        moderate = score(rows, model, constants, scores, limits)
    return moderate
