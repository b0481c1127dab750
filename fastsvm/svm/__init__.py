"""Support vector machines, under the names that `sklearn.svm` gives them."""
