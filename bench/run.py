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
from types import ModuleType

import psutil
import results
from data import Source, Split
from isolate import measure
from results import FULL_SCALE
from suites import ON_REQUEST, SUITES
from tables import Row, seconds
from workload import LIBRARIES, OURS, Entry, Workload

QUICK_REPEAT_SECONDS = 0.02
PEERS = [name for name in LIBRARIES if name != OURS]
LAZY_MODULES = ("svm", "linear_model", "discriminant_analysis")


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
    add("--seed", type=int, default=0, help="of the random jobs; default: 0")
    add("--jobs", type=int, default=200, metavar="N", help="how many random jobs; default: 200")
    add("--json", type=Path, metavar="FILE", help="save the run, after every measurement")
    options = parser.parse_args()
    if options.data is not None and not options.data.is_dir():
        parser.error(f"{options.data} is not a folder")
    if options.peer_cap is not None and options.peer_cap <= 0:
        parser.error("--peer-cap must be positive")
    return options


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def import_libraries(options: argparse.Namespace, workloads: list[Workload]) -> list[str]:
    """Import the chosen libraries that the workloads use, for every child process to inherit."""
    used = {name for w in workloads for e in w.entries for name in (e.library, *e.beside)}
    libraries = [] if options.peers_only else [OURS]
    for name in filter(used.__contains__, options.peers):
        if importlib.util.find_spec(name) is None:
            log(f"Skipping {LIBRARIES[name]}, which is not installed.")
        else:
            libraries.append(name)
    for name in libraries:
        importlib.import_module(name)
        for module in LAZY_MODULES if name in (OURS, "sklearn", "sklearnex") else ():
            if importlib.util.find_spec(f"{name}.{module}"):
                importlib.import_module(f"{name}.{module}")
    return libraries


def workloads_of(suite: ModuleType, options: argparse.Namespace) -> list[Workload]:
    return suite.draw(options.seed, options.jobs) if hasattr(suite, "draw") else suite.WORKLOADS


def selection(options: argparse.Namespace) -> list[tuple[str, Workload]]:
    suites = options.suite or [name for name in SUITES if options.list or name not in ON_REQUEST]
    return [
        (suite, workload)
        for suite in suites
        for workload in workloads_of(SUITES[suite], options)
        if any(fnmatch(workload.name, pattern) for pattern in options.workload)
    ]


def run_entry(
    entry: Entry, workload: Workload, data: Split, libraries: list[str], options: argparse.Namespace
) -> Row:
    task, taking_part = partial(entry.task, data), included(entry, libraries)
    if entry.beside:
        task = partial(task, libraries=taking_part)
    caps = [workload.cap, None if OURS in taking_part else options.peer_cap]
    repeat = QUICK_REPEAT_SECONDS if options.quick else workload.repeat_seconds
    label = entry.label or taking_part[0]
    return measure(task, label, min(filter(None, caps), default=None), repeat)


def included(entry: Entry, libraries: list[str]) -> list[str]:
    return [name for name in (entry.library, *entry.beside) if name in libraries]


def benchmark(options: argparse.Namespace) -> results.Run:
    chosen = selection(options)
    if not chosen:
        raise SystemExit(f"No workload matches {' '.join(options.workload)}; see --list.")
    libraries = import_libraries(options, [workload for _, workload in chosen])
    source = Source(options.data, options.rows)
    scale = "generated data" if options.quick else FULL_SCALE
    scale += f", at most {options.rows} rows" if options.rows else ""
    run = results.new_run(scale, [LIBRARIES[name] for name in libraries])
    with_slow, began = options.slow_peers or scale != FULL_SCALE, time.monotonic()
    cpu_times = psutil.cpu_times()
    for suite, workload in chosen:
        entries = [e for e in workload.entries if included(e, libraries) and with_slow >= e.slow]
        try:
            data = workload.load(source) if entries else None
        except FileNotFoundError as error:
            log(f"Skipping {suite} {workload.name}: there is no {error.filename}.")
            continue
        for entry in entries:
            for label, record in run_entry(entry, workload, data, libraries, options).items():
                results.store(run, suite, workload.name, label, record)
                times = [f"{s} {seconds(record, s)} s" for s in ("fit", "predict") if s in record]
                what = f"{suite} {workload.name}, {label}: {', '.join(times) or 'done'}"
                log(f"[{time.monotonic() - began:4.0f} s] {what}")
            run["machine"]["stolen"] = results.stolen_share(cpu_times)
            if options.json is not None:
                results.save(run, options.json)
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
    if stolen := machine.get("stolen"):
        blocks.append(f"The virtual machine's host withheld {stolen:.0%} of the cores' busy time.")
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
