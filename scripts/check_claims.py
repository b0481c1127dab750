"""Run many cases of tests/hard_cases.py, and list those that fail. See docs/hardening.md."""

import argparse
import sys
import traceback
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from hard_cases import claims_by_name, run_case


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(claims_by_name()), help="estimators")
    parser.add_argument("--cases", type=int, default=2000, help="for each estimator")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options, total = parser.parse_args(), Counter[str]()
    for name in options.names:
        endings = Counter[str]()
        for seed in range(options.first, options.first + options.cases):
            try:
                endings[run_case(name, seed)] += 1
            except Exception as error:
                endings["failed"] += 1
                place = traceback.extract_tb(error.__traceback__)[-1]
                print(
                    f"{name} seed {seed}: {Path(place.filename).name}:{place.lineno} {error!r:.200}"
                )
        print(name, dict(endings), flush=True)
        total += endings
    print("in all", dict(total))
    return int(total["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
