"""What LIBSVM calls its machines and kernels, in the order of svm-train's numbers for them."""

SVM_TYPES = ("c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr")
CLASSIFIER_TYPES = SVM_TYPES[:2]
REGRESSOR_TYPES = SVM_TYPES[3:]
ESTIMATOR_NAMES = dict(zip(SVM_TYPES, ("SVC", "NuSVC", "OneClassSVM", "SVR", "NuSVR"), strict=True))
# Each with its name in the kernel table.
KERNEL_TYPES = {
    "linear": "linear",
    "polynomial": "poly",
    "rbf": "rbf",
    "sigmoid": "sigmoid",
    "precomputed": "precomputed",
}
