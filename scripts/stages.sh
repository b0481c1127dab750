# Sourced by the scripts that have stages: their command line, and builds in a scratch copy.
#
#   SCRIPT [STAGE ...] [-- PYTEST ARGUMENTS]
#
# PYTHON names an interpreter with Cython, setuptools and the test extra. SCRATCH names a folder
# in which to keep the builds for the next run.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
python=$(command -v "${PYTHON:-python3}")
launcher=$(command -v ccache || true)
programs=($(cd "$root/tests/native" && basename --suffix=.cpp -- *_check.cpp))
memory_flags=(-O1 -g1 -fno-omit-frame-pointer -fsanitize=address,undefined,float-cast-overflow
    -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
export UBSAN_OPTIONS=print_stacktrace=1
export FASTSVM_DATA=${FASTSVM_DATA:-$root/../shared/data}

fail() {
    echo "$*" >&2
    exit 1
}

# Writes build/$stage/c++, a compiler whose flags come last and so override those of setup.py.
use_compiler() {
    mkdir -p "build/$stage"
    printf '#!/bin/sh\nexec %s %s "$@" %s\n' "$launcher" "$1" "${*:2}" >"build/$stage/c++"
    chmod +x "build/$stage/c++"
}

# Builds the extensions in place, leaving the core's objects under build/$stage/csrc.
build_package() {
    local compiler=build/$stage/c++
    rm -f fastsvm/_core/*.so
    CC=$compiler CXX=$compiler FASTSVM_WERROR=1 "$python" setup.py --quiet build_ext --inplace \
        --build-temp "build/$stage" --build-lib "build/$stage/lib"
}

# Links the programs of tests/native with those objects. Arguments go to the linker.
build_programs() {
    local objects
    mapfile -t objects < <(find "build/$stage/csrc" -name '*.o')
    for name in "${programs[@]}"; do
        "build/$stage/c++" -std=c++17 -O1 -Wall -Wextra -Wshadow -Werror -Icsrc \
            -c "tests/native/$name.cpp" -o "build/$stage/$name.o"
        "build/$stage/c++" -pthread "build/$stage/$name.o" \
            "${objects[@]}" "$@" -o "build/$stage/$name"
    done
}

# Arguments, if any, are the emulator's command.
run_programs() {
    for name in "${programs[@]}"; do "$@" "build/$stage/$name"; done
}

# Arguments are the tests to run if the command line names none.
run_tests() {
    ((${#pytest_arguments[@]} == 0)) || set -- "${pytest_arguments[@]}"
    # A sanitizer's report bypasses sys.stderr, and pytest's default capture would lose it.
    "$python" -m pytest -q --capture=sys "$@"
}

run_sanitized_tests() {
    # Python is not instrumented, so the runtime has to come first, and must find the C++ library
    # to intercept exceptions. Python frees little at exit; the programs look for leaks.
    # The tests left out measure or cap the process's memory, of which the runtime takes plenty.
    PYTEST_ADDOPTS="-k 'not (leak_no_memory or address_space_cap or bounds_the_memory or not_copied)'" \
        LD_PRELOAD="$(clang++ -print-file-name="libclang_rt.asan-$(uname -m).so") libstdc++.so.6" \
        ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 run_tests "$@"
}

# Arguments: all stages in one string, then the command line. Stage x is the function stage_x.
run_stages() {
    local known=$1 chosen=()
    shift
    while (($# > 0)); do
        [ "$1" = -- ] && shift && break
        [[ " $known " == *" $1 "* ]] || fail "There is no stage '$1'. The stages are: $known."
        chosen+=("$1")
        shift
    done
    pytest_arguments=("$@")
    ((${#chosen[@]})) || read -ra chosen <<<"$known"

    work=${SCRATCH:-$(mktemp -d)}
    [ -n "${SCRATCH:-}" ] || trap 'rm -rf "$work"' EXIT
    mkdir -p "$work"
    git -C "$root" ls-files -z --cached --others --exclude-standard |
        tar -C "$root" --null -T - -cf - | tar -C "$work" -xf -
    cd "$work"
    export PYTHONPATH=$PWD CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1
    for stage in "${chosen[@]}"; do
        echo "== $stage (at $SECONDS s)"
        "stage_$stage"
    done
    echo "== passed: ${chosen[*]} (at $SECONDS s)"
}
