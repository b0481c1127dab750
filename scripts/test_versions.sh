#!/usr/bin/env bash
# Tests the ends of the supported range, each in a fresh environment with conda-forge's Python.
#
#   test_versions.sh [old] [new] [free] [-- PYTEST ARGUMENTS]
#
# `old` and `new` test the newest Linux wheel in dist/: see build_wheel.sh.
source "$(dirname "$0")/stages.sh"

# Arguments: the Python to get, then what to install into it.
install() {
    [ -d "build/$stage" ] || micromamba create --quiet --yes --prefix "$PWD/build/$stage" \
        --override-channels --channel conda-forge "$1"
    python=$PWD/build/$stage/bin/python
    uv pip install --quiet --python "$python" --reinstall-package fastsvm "${@:2}"
    # Only the installed package may be found.
    rm -rf fastsvm
    "$python" -c "import fastsvm; fastsvm.show_config()"
}

wheel() { ls -t "$root"/dist/*manylinux*.whl | head -n 1; }

stage_old() {
    install python=3.11 "$(wheel)[test]" "scikit-learn==1.6.*"
    PATH=${python%/*}:$PATH run_tests tests
}

stage_new() {
    install python=3.13 "$(wheel)[test]" --upgrade
    PATH=${python%/*}:$PATH run_tests tests
}

# Most packages of the test extra have no free-threaded wheels, and others only in older releases.
stage_free() {
    install python-freethreading=3.13 "$root" pandas psutil pytest \
        --only-binary={numpy,scipy,scikit-learn,pandas}
    run_tests tests/test_{concurrency,host_process}.py tests/svm/kernel/test_runtime.py \
        tests/svm/linear/test_linear_{host,runtime}.py
}

run_stages "old new free" "$@"
