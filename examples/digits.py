"""Fit one SVM to handwritten digits with fastsvm and with scikit-learn, and time both."""

from time import perf_counter

import sklearn.svm
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import fastsvm

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)


def milliseconds(function, *arguments):
    """Return the median time of five calls."""
    times = []
    for _ in range(5):
        start = perf_counter()
        function(*arguments)
        times.append(1000 * (perf_counter() - start))
    return sorted(times)[2]


models = {"scikit-learn": sklearn.svm.SVC(C=10), "fastsvm": fastsvm.SVC(C=10)}
for name, model in models.items():
    fit = milliseconds(model.fit, X_train, y_train)
    predict = milliseconds(model.predict, X_test)
    accuracy = model.score(X_test, y_test)
    print(f"{name:12}  fit {fit:5.1f} ms  predict {predict:5.1f} ms  accuracy {accuracy:.4f}")

ours = models["fastsvm"]
print(f"converged: {ours.converged_}, gap {ours.optimality_gap_.max():.2e} <= tol {ours.tol}")
