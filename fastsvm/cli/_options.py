"""The command's options: svm-train's and svm-predict's flags, with long names."""

import argparse
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from fastsvm._common.arguments import NON_NEGATIVE, POSITIVE, Rule, integer, real
from fastsvm._version import __version__
from fastsvm.io._text.names import KERNEL_TYPES, SVM_TYPES


class UsageError(Exception):
    """The command line is wrong."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


def _number(rule: Rule, convert: Callable[[str], Any] = float) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            value = convert(text)
        except ValueError:
            value = None
        if value is None or not rule.allows(value):
            raise argparse.ArgumentTypeError(f"must be {rule.words}; got {text!r}")
        return value

    return parse


def _named(names: Sequence[str], **aliases: str) -> Callable[[str], str]:
    """Accept one of `names`, or its position."""
    known = (
        {name: name for name in names} | {str(n): name for n, name in enumerate(names)} | aliases
    )

    def parse(text: str) -> str:
        if (name := known.get(text.lower().replace("-", "_"))) is None:
            raise argparse.ArgumentTypeError(f"must be {_listed(names)}; got {text!r}")
        return name

    return parse


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f"{number} or {name}" for number, name in enumerate(names))


def _weight(text: str) -> tuple[int, float]:
    label, _, factor = text.partition("=")
    if not re.fullmatch(r"[+-]?\d+", label):
        raise argparse.ArgumentTypeError(f"must be an integer label, = and a factor; got {text!r}")
    return int(label), _number(NON_NEGATIVE)(factor)


_KERNELS = list(KERNEL_TYPES)
_SWITCH = _number(Rule(lambda v: v in (0, 1), "0 or 1"), int)

# Flags, metavariable, parser, default and help.
_Option = tuple[str, str, Callable[[str], Any], Any, str]
_THREADS: _Option = ("--threads", "N", _number(integer(1), int), None, "default: every core")
_TRAIN_OPTIONS: list[_Option] = [
    ("-s --svm-type", "TYPE", _named(SVM_TYPES), "c_svc", _listed(SVM_TYPES)),
    ("-t --kernel", "TYPE", _named(_KERNELS, poly="polynomial"), "rbf", _listed(_KERNELS)),
    ("-d --degree", "N", _number(integer(0), int), 3, "degree of the polynomial kernel"),
    ("-g --gamma", "X", _number(NON_NEGATIVE), None, "default, or 0: 1 over the largest index"),
    ("-r --coef0", "X", _number(real()), 0, "constant of the polynomial and sigmoid kernels"),
    ("-c --cost", "X", _number(real(0, math.inf, "(]")), 1, "C of c_svc, epsilon_svr and nu_svr"),
    ("-n --nu", "X", _number(real(0, 1, "(]")), 0.5, "nu of nu_svc, one_class and nu_svr"),
    ("-p --epsilon", "X", _number(NON_NEGATIVE), 0.1, "half-width of epsilon_svr's tube"),
    ("-m --cache-size", "MB", _number(POSITIVE), 100, "memory for kernel values"),
    ("-e --tolerance", "X", _number(POSITIVE), 0.001, "optimality gap at which to stop"),
    ("-h --shrinking", "0|1", _SWITCH, 1, "set aside rows that are far from violating"),
    ("-b --probability", "0|1", _SWITCH, 0, "also fit class probabilities"),
    ("-v --folds", "N", _number(integer(2), int), None, "cross-validate, and write no model"),
    ("--max-time", "SECONDS", _number(POSITIVE), None, "stop each fit after this long, and warn"),
    _THREADS,
]
_PREDICT_OPTIONS: list[_Option] = [
    ("-b --probability", "0|1", _SWITCH, 0, "write probabilities and the most probable class"),
    _THREADS,
]


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="fastsvm", description="Support vector machines on LIBSVM's files.")
    parser.add_argument("--version", action="version", version=f"fastsvm {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str, options: list[_Option]) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name, help=purpose, description=purpose, add_help=False, allow_abbrev=False
        )
        for flags, metavar, parse, default, text in options:
            text += "" if default is None else f" (default: {default})"
            sub.add_argument(
                *flags.split(), metavar=metavar, type=parse, default=default, help=text
            )
        sub.add_argument("-q", "--quiet", action="store_true", help="no progress bar and no report")
        sub.add_argument("--help", action="help", help="show this message")
        sub.add_argument("data", metavar="DATA", help="rows of the form: label index:value ...")
        return sub

    train = command("train", "Fit a model, as svm-train does.", _TRAIN_OPTIONS)
    train.add_argument(
        "--weight",
        metavar="LABEL=X",
        type=_weight,
        action="append",
        default=[],
        help="multiply C by X for one class of c_svc; also written -wLABEL X",
    )
    train.add_argument("model", metavar="MODEL", nargs="?", help="default: DATA's name + .model")
    predict = command("predict", "Apply a model, as svm-predict does.", _PREDICT_OPTIONS)
    predict.add_argument("model", metavar="MODEL", help="a LIBSVM model file")
    predict.add_argument("output", metavar="OUTPUT", help="gets one prediction a row")
    purpose = "Run a Python script with scikit-learn's estimators patched to use fastsvm."
    run = commands.add_parser("run", help=purpose, description=purpose, allow_abbrev=False)
    run.add_argument("-v", "--verbose", action="store_true", help="say which library runs each fit")
    run.add_argument("script", metavar="SCRIPT", help="a Python file")
    run.add_argument("arguments", metavar="ARGUMENT", nargs="*", default=[], help="for the script")
    return parser


def _normalised(arguments: Sequence[str]) -> list[str]:
    """Join each option to its value, and put the files last.

    argparse would take -1e-3 for an option, and miss a MODEL that an option parts from DATA.
    """
    takes_value = {flag for option in _TRAIN_OPTIONS for flag in option[0].split()} | {"--weight"}
    rest, options, files = iter(arguments[1:]), [], []
    for argument in rest:
        if argument == "--":
            files += [argument, *rest]
        elif re.fullmatch(r"-w[^=]+", argument):
            options.append(f"--weight={argument[2:]}={next(rest, '')}")
        elif argument in takes_value and (value := next(rest, None)) is not None:
            options.append(f"{argument}={value}")
        elif argument.startswith("-"):
            options.append("--help" if argument == "-h" else argument)
        else:
            files.append(argument)
    return [*arguments[:1], *options, *files]


def parse_options(arguments: Sequence[str]) -> argparse.Namespace:
    if list(arguments[:1]) != ["run"]:
        return _parser().parse_args(_normalised(arguments))
    # argparse would take a "--" out of the script's arguments.
    end = next((n for n, word in enumerate(arguments) if n and word[:1] != "-"), len(arguments))
    options = _parser().parse_args(arguments[: end + 1])
    options.arguments = list(arguments[end + 1 :])
    return options
