# Bindings of the kernels whose values Python computes: see csrc/kernel/hosted.hpp.

from libc.string cimport memcpy


cdef extern from "kernel/hosted.hpp" namespace "fastsvm" nogil:
    cdef cppclass HostRequest:
        IndexSpan rows
        Index sources, outputs
        bool single
        const void* weights
        void** out

    cdef cppclass Host:
        int (*answer)(void*, const HostRequest&) except -1 nogil
        void* context

    unique_ptr[Kernel] hosted_kernel(Host, RealSpan) except +
    unique_ptr[Kernel] device_kernel(Host, KernelFunction&, RealSpan, Index, bool) except +


cdef int answer_kernel_request(void* answer, const HostRequest& request) except -1 with gil:
    # An exception stays set while the core unwinds, and is the one that the caller sees.
    cdef Loans loans = Loans()
    cdef int itemsize = 4 if request.single else 8
    cdef Index row, targets = request.rows.size() - request.sources
    # These are copies, since a traceback may outlive the core's memory.
    rows = (<const char*>request.rows.data())[:request.rows.size() * sizeof(Index)]
    weights = None
    if request.weights:
        weights = (<const char*>request.weights)[:request.sources * request.outputs * itemsize]
    found = (<object>answer)(rows, request.sources, request.single, weights)
    cdef char* values = <char*>loans.flat(found, True, itemsize, request.outputs * targets, False)
    for row in range(request.outputs):
        memcpy(request.out[row], values + row * targets * itemsize, targets * itemsize)
    return 0


cdef class HostedKernel(TrainingKernel):
    """`answer` takes a request's `rows`, `sources`, `single` and `weights`, with arrays as bytes.

    It returns the request's `out` as one contiguous array.
    """

    cdef object answer

    def __init__(self, answer, diagonal):
        cdef Loans loans = Loans()
        cdef Index size = len(diagonal)
        self.kernel = hosted_kernel(self.host(answer), RealSpan(loans.reals(diagonal, size), size))

    cdef Host host(self, answer):
        cdef Host host
        self.answer = answer
        host.answer = answer_kernel_request
        host.context = <void*>answer
        return host


cdef class DeviceKernel(HostedKernel):
    def __init__(self, answer, function, frame, norms, Index columns, bint single):
        cdef Loans loans = Loans()
        cdef KernelFunction core = function_of(function, frame)
        cdef RealSpan sizes = RealSpan(loans.reals(norms, len(norms)), len(norms))
        self.kernel = device_kernel(self.host(answer), core, sizes, columns, single)

    def has_single(self):
        return self.kernel.get().has_single()
