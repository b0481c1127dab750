#!/usr/bin/env bash
# Builds the sdist and, from it, a manylinux_2_28 wheel, both in dist/. x86-64 Linux only.
# PYTHON names the interpreter (3.11 or later). The compiler comes from conda-forge by micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"${PYTHON:-python3}" -m venv "$work/tools"
export PATH=$work/tools/bin:$PATH
unset PYTHONPATH
pip install --quiet --disable-pip-version-check abi3audit auditwheel build patchelf wheel

micromamba create --quiet --yes --prefix "$work/gcc" --override-channels --channel conda-forge \
    gxx_linux-64=13 sysroot_linux-64=2.28
compiler=$work/gcc/bin/x86_64-conda-linux-gnu-g++
# The C++ library of such old systems lacks symbols, so each module holds a hidden copy of its own.
linker="$compiler -shared -s -static-libstdc++ -Wl,--exclude-libs,ALL"
CC=$compiler CXX=$compiler LDSHARED=$linker LDCXXSHARED=$linker \
    python -m build --outdir "$work/built" .
# The compiler records its own folder as a search path.
wheel unpack --dest "$work/unpacked" "$work"/built/*.whl
patchelf --remove-rpath "$work"/unpacked/*/fastsvm/_core/*.so
wheel pack --dest-dir "$work/built" "$work"/unpacked/*
auditwheel repair --plat manylinux_2_28_x86_64 --only-plat --wheel-dir "$work/repaired" "$work"/built/*.whl
wheel=$(echo "$work"/repaired/*.whl)
abi3audit --strict "$wheel"

contents=$(python -m zipfile --list "$wheel")
if ! grep -q '^fastsvm/py.typed ' <<<"$contents"; then
    echo "The wheel lacks py.typed." >&2
    exit 1
fi
# auditwheel copies into fastsvm.libs whatever is not a system library, such as an OpenMP runtime.
if grep '^fastsvm.libs/.*\.so' <<<"$contents" >&2; then
    echo "The wheel must bundle no library." >&2
    exit 1
fi

mkdir -p dist
cp -v "$work"/built/*.tar.gz "$wheel" dist/
