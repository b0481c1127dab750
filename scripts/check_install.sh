#!/usr/bin/env bash
# Runs the README's example and the command in fresh environments outside the checkout: once from
# the wheel in dist/ (see build_wheel.sh), and once from `pip install git+file://...` of HEAD.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset PYTHONPATH
cp "$root/examples/digits.py" "$work"
cd "$work"

wheel=$(ls -t "$root"/dist/*manylinux*.whl | head -n 1)
for source in "$wheel" "git+file://$root@$(git -C "$root" rev-parse HEAD)"; do
    echo "== $source"
    "${PYTHON:-python3}" -m venv --clear environment
    environment/bin/pip install --quiet --disable-pip-version-check --no-compile "$source"
    environment/bin/python digits.py
    environment/bin/fastsvm --version
done
