#!/usr/bin/env bash
# Clang as a compiler and linker for 64-bit Windows, with MinGW's headers and static libraries.
# MinGW's own g++ would misalign AVX values on the stack. Needs Debian's clang, lld and
# g++-mingw-w64-x86-64-posix. WINDOWS_PYTHON, if set, is the folder of a Python to build against.
set -euo pipefail
runtime=$(dirname "$(x86_64-w64-mingw32-g++-posix -print-libgcc-file-name)")
headers=$runtime/include/c++
exec ${LAUNCHER:-} clang++ --target=x86_64-w64-windows-gnu -Qunused-arguments -nostdinc++ \
    -isystem "$headers" -isystem "$headers/x86_64-w64-mingw32" -DMS_WIN64 \
    ${WINDOWS_PYTHON:+-I"$WINDOWS_PYTHON/include"} \
    "$@" -fuse-ld=lld -static -L"$runtime"
