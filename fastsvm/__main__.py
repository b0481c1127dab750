"""`python -m fastsvm` is the `fastsvm` command."""

import sys

from fastsvm.cli import main

sys.exit(main())
