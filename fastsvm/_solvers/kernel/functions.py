"""The kernel table, which says once what each kernel is. The formulas are in csrc/kernel."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Self

from fastsvm._common.arguments import Rule, integer

DEGREE = Rule(lambda v: integer(0).allows(v) and v < 2**31, "an integer in [0, 2**31)")


class Kind(NamedTuple):
    code: int | None  # Its `KernelKind` in csrc/kernel/space.hpp; None if the values are supplied.
    arguments: tuple[str, ...] = ()  # Those that it reads, in the order of a LIBSVM model file.
    # When moving the origin leaves the problem as it is. "balanced" means if Σβ = 0.
    centring: Literal["always", "balanced", "never"] = "never"
    definite: bool = True
    has_weights: bool = False  # Its sums are products with one weight vector.


KERNELS = {
    "linear": Kind(0, centring="balanced", has_weights=True),
    "poly": Kind(1, ("degree", "gamma", "coef0")),
    "rbf": Kind(2, ("gamma",), "always"),
    "sigmoid": Kind(3, ("gamma", "coef0"), definite=False),
    "laplacian": Kind(4, ("gamma",), "always"),
    "precomputed": Kind(None),
    "callable": Kind(None),
}
COMPILED_KERNELS = tuple(name for name, kind in KERNELS.items() if kind.code is not None)


def kernel_name(kernel: Any) -> str:
    """Return the table's key for the value of a `kernel` argument."""
    return "callable" if callable(kernel) else str(kernel)


class KernelFunction(NamedTuple):
    """A kernel with its arguments fixed."""

    name: str
    gamma: float = 0.0
    coef0: float = 0.0
    degree: int = 3

    @classmethod
    def of(cls, kernel: Any, gamma: Callable[[], float], coef0: float, degree: int) -> Self:
        """`gamma` may take a pass over the data, and is called only if the kernel reads it."""
        name = kernel_name(kernel)
        value = gamma() if "gamma" in KERNELS[name].arguments else 0.0
        return cls(name, value, float(coef0), int(degree))

    @property
    def kind(self) -> Kind:
        return KERNELS[self.name]

    @property
    def definite(self) -> bool:
        """If not, there are several stationary points, and a fit's start chooses among them."""
        return self.kind.definite and (self.coef0 >= 0 or "coef0" not in self.kind.arguments)

    @property
    def compiled(self) -> bool:
        return KERNELS[self.name].code is not None
