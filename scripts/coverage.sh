#!/usr/bin/env bash
# Measures which lines of fastsvm/ and csrc/ the tests reach. Needs GCC, coverage>=7.10 and gcovr.
# It prints both tables, and leaves annotated sources in build/coverage/.
#
#   coverage.sh [-- PYTEST ARGUMENTS]
source "$(dirname "$0")/stages.sh"

stage_coverage() {
    local report=$root/build/coverage
    # Threads may lose some of one another's counts, but no line that ran is left at zero.
    use_compiler g++ -O1 --coverage -fprofile-update=single -fprofile-abs-path -w
    build_package
    find build/coverage -name '*.gcda' -delete
    build_programs
    run_programs

    # Interpreters that the tests start, pytest-xdist's among them, are measured too.
    cat >build/coverage.ini <<INI
[run]
source = $PWD/fastsvm
data_file = $PWD/build/coverage/python
omit = *.pyx, *.pxi
patch = subprocess
disable_warnings = no-data-collected
INI
    export COVERAGE_RCFILE=$PWD/build/coverage.ini
    "$python" -m coverage erase
    local failed=0
    "$python" -m coverage run -m pytest -q "${pytest_arguments[@]}" || failed=1

    mkdir -p "$report/cpp"
    "$python" -m coverage combine --quiet
    "$python" -m coverage report --show-missing --skip-covered
    "$python" -m coverage html --quiet --directory "$report/python"
    "$python" -m gcovr --filter csrc/ --merge-lines --txt - --html-details "$report/cpp/index.html" \
        --gcov-ignore-parse-errors={negative,suspicious}_hits.warn_once_per_file \
        --merge-mode-functions merge-use-line-min build/coverage
    ((failed == 0)) || fail "Some tests failed, so the tables may lack their lines."
}

run_stages coverage "$@"
