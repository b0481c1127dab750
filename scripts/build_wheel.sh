#!/usr/bin/env bash
# Builds the sdist and, from it, a manylinux wheel, both in dist/. Linux only.
# PYTHON names the interpreter (3.11 or later).
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"${PYTHON:-python3}" -m venv "$work/tools"
export PATH=$work/tools/bin:$PATH
unset PYTHONPATH
pip install --quiet --disable-pip-version-check abi3audit auditwheel build patchelf

python -m build --outdir "$work/built" .
auditwheel repair --wheel-dir "$work/repaired" "$work"/built/*.whl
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
