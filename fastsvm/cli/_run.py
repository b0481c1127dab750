"""`fastsvm run`: a script under the patch. Its exceptions and its exit status are its own."""

import logging
import os
import runpy
import sys
from argparse import Namespace

from fastsvm.cli._options import Parser


def declare(parser: Parser) -> None:
    parser.add_argument(
        "-v", "--verbose", action="store_true", help="say which library runs each fit"
    )
    parser.add_argument("script", metavar="SCRIPT", help="a Python file")
    parser.add_argument(
        "arguments", metavar="ARGUMENT", nargs="*", default=[], help="for the script"
    )


def run(options: Namespace) -> None:
    from fastsvm.interop import patch_sklearn

    sys.argv = [options.script, *options.arguments]
    sys.path.insert(0, os.path.dirname(os.path.realpath(options.script)))
    patch_sklearn()
    if options.verbose:
        logger = logging.getLogger("fastsvm")
        logger.addHandler(logging.StreamHandler())
        logger.setLevel(logging.DEBUG)
    runpy.run_path(options.script, run_name="__main__")
