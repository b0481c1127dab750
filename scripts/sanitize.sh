#!/usr/bin/env bash
# Runs the core under Clang's sanitizers and fuzzer. See docs/hardening.md. Linux only.
#
#   sanitize.sh [address] [suite] [thread] [fuzz] [-- PYTEST ARGUMENTS]
source "$(dirname "$0")/stages.sh"

stage_address() {
    use_compiler clang++ "${memory_flags[@]}"
    build_package
    build_programs
    run_programs
    FASTSVM_SIMD=baseline run_programs
}

stage_suite() {
    stage=address # The two share a build.
    use_compiler clang++ "${memory_flags[@]}"
    build_package
    run_sanitized_tests tests
}

stage_thread() {
    use_compiler clang++ -O1 -g1 -fsanitize=thread
    build_package
    build_programs
    TSAN_OPTIONS=halt_on_error=1 run_programs
}

stage_fuzz() {
    mkdir -p build/fuzz/corpus
    clang++ -std=c++17 "${memory_flags[@]}" -fsanitize=fuzzer -Icsrc tests/native/fuzz_text.cpp \
        csrc/io/*.cpp csrc/base/platform.cpp -o build/fuzz/fuzz_text
    # The first byte of an input chooses the layout.
    printf '\001+1 qid:7 3:0.25 1:-1e-3 2147483647:0 # note\n\n-2.5 4:1e22\n' >build/fuzz/corpus/data
    printf '\0021 -.5 0:9007199254740993 9:4.9e-324\t2:1.7976931348623157E+308\n' >build/fuzz/corpus/model
    printf '\021nan 1: 3\n-Inf +2:1\n?\n' >build/fuzz/corpus/placeholders
    printf '\0411,2, 3 1:3\n 2:4\n' >build/fuzz/corpus/lists
    printf '\0621 -.5\n\n2e3 4 # note\n' >build/fuzz/corpus/table
    # A failing input is printed in Base64, so it outlives the folder.
    build/fuzz/fuzz_text build/fuzz/corpus -max_total_time="${FUZZ_SECONDS:-60}" -max_len=250 \
        -timeout=5 -verbosity=0 -print_funcs=0 -print_final_stats=1 -artifact_prefix=build/fuzz/
}

run_stages "address suite thread fuzz" "$@"
