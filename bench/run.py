"""Time fastsvm beside its peers, check the quality of every fit, and print Markdown tables."""

import argparse
import importlib
import importlib.util
import signal
import sys
import time
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import results
from data import Source
from isolate import measure
from results import FULL_SCALE
from suites import ON_REQUEST, SUITES
from tables import seconds
from workload import LIBRARIES, OURS, Workload

QUICK_REPEAT_SECONDS = 0.02
PEERS = [name for name in LIBRARIES if name != OURS]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("--data", type=Path, metavar="FOLDER", help="the folder of NAME.npz files")
    mode.add_argument("--quick", action="store_true", help="use small generated data")
    mode.add_argument("--report", type=Path, nargs="+", metavar="JSON", help="print saved runs")
    mode.add_argument("--list", action="store_true", help="list the suites and their workloads")
    add = parser.add_argument
    add("--suite", nargs="+", choices=SUITES, help=f"default: all but {', '.join(ON_REQUEST)}")
    add("--workload", nargs="+", default=["*"], metavar="PATTERN", help="names, with * and ?")
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="default: all; may be empty")
    add("--peers-only", action="store_true", help="leave fastsvm out")
    add("--slow-peers", action="store_true", help="also run the peers that take many minutes")
    add("--peer-cap", type=float, metavar="SECONDS", help="cut off a peer's fit or prediction")
    add("--rows", type=int, help="use at most this many rows of each data set")
    add("--json", type=Path, metavar="FILE", help="save the run, after every measurement")
    options = parser.parse_args()
    if options.data is not None and not options.data.is_dir():
        parser.error(f"{options.data} is not a folder")
    if options.peer_cap is not None and options.peer_cap <= 0:
        parser.error("--peer-cap must be positive")
    return options


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def import_libraries(options: argparse.Namespace) -> list[str]:
    """Import the chosen libraries once, for every child process to inherit."""
    libraries = [] if options.peers_only else [OURS]
    for name in options.peers:
        if importlib.util.find_spec(name) is None:
            log(f"Skipping {LIBRARIES[name]}, which is not installed.")
        else:
            libraries.append(name)
    for name in libraries:
        importlib.import_module(f"{name}.svm" if name.startswith("sklearn") else name)
    return libraries


def selection(options: argparse.Namespace) -> list[tuple[str, Workload]]:
    suites = options.suite or [name for name in SUITES if options.list or name not in ON_REQUEST]
    return [
        (suite, workload)
        for suite in suites
        for workload in SUITES[suite].WORKLOADS
        if any(fnmatch(workload.name, pattern) for pattern in options.workload)
    ]


def benchmark(options: argparse.Namespace) -> results.Run:
    chosen, libraries = selection(options), import_libraries(options)
    if not chosen:
        raise SystemExit(f"No workload matches {' '.join(options.workload)}; see --list.")
    source = Source(options.data, options.rows)
    scale = "generated data" if options.quick else FULL_SCALE
    scale += f", at most {options.rows} rows" if options.rows else ""
    run = results.new_run(scale, [LIBRARIES[name] for name in libraries])
    with_slow, began = options.slow_peers or scale != FULL_SCALE, time.monotonic()
    for suite, workload in chosen:
        entries = [e for e in workload.entries if e.library in libraries and with_slow >= e.slow]
        try:
            data = workload.load(source) if entries else None
        except FileNotFoundError as error:
            log(f"Skipping {suite} {workload.name}: there is no {error.filename}.")
            continue
        for entry in entries:
            caps = [workload.cap, None if entry.library == OURS else options.peer_cap]
            repeat = QUICK_REPEAT_SECONDS if options.quick else workload.repeat_seconds
            record = measure(
                partial(entry.task, data), min(filter(None, caps), default=None), repeat
            )
            label = entry.label or entry.library
            results.store(run, suite, workload.name, label, record)
            if options.json is not None:
                results.save(run, options.json)
            times = [f"{s} {seconds(record, s)} s" for s in ("fit", "predict") if s in record]
            elapsed = time.monotonic() - began
            log(
                f"[{elapsed:4.0f} s] {suite} {workload.name}, {label}: {', '.join(times) or 'done'}"
            )
    return run


def failures(run: results.Run) -> list[str]:
    return [
        f"- {suite} {workload}, {label}: {record['error']}"
        for suite, rows in run["results"].items()
        for workload, row in rows.items()
        for label, record in row.items()
        if "error" in record
    ]


def report(run: results.Run, options: argparse.Namespace) -> str:
    machine = run["machine"]
    versions = ", ".join(f"{name} {version}" for name, version in run["versions"].items())
    blocks = [
        f"Measured on {run['scale']}. {machine['processor']}, {machine['cores']} cores, "
        f"{machine['float32_gflops']:.0f} float32 GFLOP/s in all. {versions}.",
        "Times are in seconds. A ratio is the peer's time over fastsvm's, with its target in "
        "brackets. `>` marks a peer that was cut off, and the lower bound that follows from it.",
    ]
    if run["scale"] != FULL_SCALE:
        blocks.append("The targets are set for the public data at full size, not for this run.")
    for name, suite in SUITES.items():
        rows = {
            workload: row
            for workload, row in run["results"].get(name, {}).items()
            if any(fnmatch(workload, pattern) for pattern in options.workload)
        }
        if rows and name in (options.suite or SUITES):
            blocks += [f"## {suite.TITLE}", *suite.report(rows, machine)]
    if failures(run):
        blocks += ["## Failed measurements", "\n".join(failures(run))]
    return "\n\n".join(filter(None, blocks))


def main() -> int:
    options = parse_arguments()
    if options.list:
        for suite, workload in selection(options):
            print(suite, workload.name)
        return 0
    # Unwinding, rather than dying at once, lets the running measurement be ended too.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    run = results.load(options.report) if options.report else benchmark(options)
    print(report(run, options))
    return 1 if failures(run) or not run["results"] else 0


if __name__ == "__main__":
    sys.exit(main())
