#!/usr/bin/env bash
# Tests one abi3 wheel at both ends of the supported range, each in a fresh environment:
# Python 3.11 with scikit-learn 1.6, and Python 3.13 with the newest scikit-learn.
#
# Arguments go to pytest. OLD_PYTHON and NEW_PYTHON name the interpreters, if they are neither
# installed by pyenv nor on the PATH. WHEEL names a wheel to test instead of building one.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset PYTHONPATH
export PIP_DISABLE_PIP_VERSION_CHECK=1
export FASTSVM_DATA=${FASTSVM_DATA:-$root/../shared/data}

find_python() {
    local prefix
    if prefix=$(pyenv prefix "$1" 2>/dev/null); then echo "$prefix/bin/python"; else echo "python$1"; fi
}

"${OLD_PYTHON:-$(find_python 3.11)}" -m venv "$work/old"
"${NEW_PYTHON:-$(find_python 3.13)}" -m venv "$work/new"
if [ -z "${WHEEL:-}" ]; then
    "$work/old/bin/pip" wheel --quiet --no-deps --wheel-dir "$work" "$root"
    WHEEL=$(echo "$work"/*.whl)
fi
"$work/old/bin/pip" install --quiet --no-compile "${WHEEL}[test]" "scikit-learn==1.6.*"
"$work/new/bin/pip" install --quiet --no-compile "${WHEEL}[test]"

# A copy without the package's source, so that only the installed wheel can be imported.
mkdir "$work/suite"
git -C "$root" ls-files -z --cached --others --exclude-standard -- . ':!fastsvm' |
    tar -C "$root" --null -T - -cf - | tar -C "$work/suite" -xf -
cd "$work/suite"

status=0
for environment in old new; do
    "$work/$environment/bin/python" -c "import fastsvm; fastsvm.show_config()"
    PATH=$work/$environment/bin:$PATH pytest -q "$@" || status=1
done
exit $status
