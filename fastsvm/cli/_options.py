"""The means to declare options in the manner of LIBSVM's programs, with long names too."""

import argparse
import re
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, NoReturn

from fastsvm._common.arguments import NON_NEGATIVE, Rule, integer


class UsageError(Exception):
    """The command line is wrong."""


def number(rule: Rule, convert: Callable[[str], Any] = float) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            value = convert(text)
        except ValueError:
            value = None
        if value is None or not rule.allows(value):
            raise argparse.ArgumentTypeError(f"must be {rule.words}; got {text!r}")
        return value

    return parse


def named(names: Sequence[str], **aliases: str) -> Callable[[str], str]:
    """Accept one of `names`, or its position."""
    known = (
        {name: name for name in names} | {str(n): name for n, name in enumerate(names)} | aliases
    )

    def parse(text: str) -> str:
        if (name := known.get(text.lower().replace("-", "_"))) is None:
            raise argparse.ArgumentTypeError(f"must be {listed(names)}; got {text!r}")
        return name

    return parse


def listed(names: Sequence[str]) -> str:
    return ", ".join(f"{number} or {name}" for number, name in enumerate(names))


def _weight(text: str) -> tuple[int, float]:
    label, _, factor = text.partition("=")
    if not re.fullmatch(r"[+-]?\d+", label):
        raise argparse.ArgumentTypeError(f"must be an integer label, = and a factor; got {text!r}")
    return int(label), number(NON_NEGATIVE)(factor)


SWITCH = number(Rule(lambda v: v in (0, 1), "0 or 1"), int)

# Flags, metavariable, parser, default and help.
Option = tuple[str, str, Callable[[str], Any], Any, str]
THREADS: Option = ("--threads", "N", number(integer(1), int), None, "default: every core")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")

    def add_options(self, options: Sequence[Option]) -> None:
        for flags, metavar, parse, default, text in options:
            text += "" if default is None else f" (default: {default})"
            self.add_argument(
                *flags.split(), metavar=metavar, type=parse, default=default, help=text
            )

    def add_weights(self, purpose: str) -> None:
        """Add `weight`, a list of labels and factors."""
        self.add_argument(
            "--weight",
            metavar="LABEL=X",
            type=_weight,
            action="append",
            default=[],
            help=f"{purpose}; also written -wLABEL X",
        )

    def add_quiet_and_data(self, silenced: str = "no progress bar and no report") -> None:
        self.add_argument("-q", "--quiet", action="store_true", help=silenced)
        self.add_argument("data", metavar="DATA", help="rows of the form: label index:value ...")

    def normalised(self, arguments: Sequence[str]) -> list[str]:
        """Tie each option to its values, and put the files last.

        argparse would take -1e-3 for an option, and miss a MODEL that an option parts from DATA.
        """
        counts = {flag: action.nargs for action in self._actions for flag in action.option_strings}
        rest, options, files = iter(arguments), [], []
        for argument in rest:
            count = counts.get(argument, 0)
            if argument == "--":
                files += [argument, *rest]
            elif "--weight" in counts and re.fullmatch(r"-w[^=]+", argument):
                options.append(f"--weight={argument[2:]}={next(rest, '')}")
            elif count is None and (value := next(rest, None)) is not None:
                options.append(f"{argument}={value}")
            elif isinstance(count, int) and count:  # Numbers, which may start with a space.
                options += [argument, *(f" {value}" for value in islice(rest, count))]
            elif argument.startswith("-"):
                options.append("--help" if argument == "-h" else argument)
            else:
                files.append(argument)
        return [*options, *files]
