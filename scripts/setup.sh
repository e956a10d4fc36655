#!/usr/bin/env bash
# Make .venv, or bring it up to date. PYTHON picks the interpreter; NAT_CTC_VENV picks the folder.
# Other scripts source this file, and then run with the environment active.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=${NAT_CTC_VENV:-$root/.venv}
version=$(tr -d '[:space:]' <"$root/.python-version")

has_version() {
    [ "$("$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null)" = "$version" ]
}

# Prints the path of an interpreter of that version.
find_python() {
    local candidate
    if [ -n "${PYTHON:-}" ]; then
        has_version "$PYTHON" && echo "$PYTHON"
        return
    fi
    while read -r candidate; do
        has_version "$candidate" && echo "$candidate" && return
    done < <(type -ap "python$version" python3 python; PYENV_VERSION=$version pyenv which python 2>/dev/null)
    command -v uv >/dev/null && uv python install --quiet --no-bin "$version" >&2 && uv python find --system "$version"
}

install() {
    python -m pip install --quiet --upgrade uv
    local -x UV_COMPILE_BYTECODE=1  # as pip does: where Python may not cache bytecode, every import would compile
    local index
    if index=${PIP_INDEX_URL:-$(python -m pip config get global.index-url 2>/dev/null)}; then
        local -x UV_DEFAULT_INDEX=${UV_DEFAULT_INDEX:-$index}  # uv does not read pip's settings
    fi
    # uv picks the build of torch for this machine: without a GPU, that saves gigabytes of CUDA libraries.
    local torch
    torch=$(grep -Eo '\btorch>=[0-9.]+' "$root/setup.cfg")
    UV_HTTP_RETRIES=0 uv pip install --quiet --torch-backend auto "$torch" torchaudio 2>/dev/null || uv pip install "$torch"
    uv pip install "setuptools>=84" wheel cython numpy
    # fairseq compiles for a few minutes. An isolated build would fetch a second torch, and with
    # CUDA_HOME set it would look for CUDA sources that its package lacks.
    env -u CUDA_HOME uv pip install --no-build-isolation-package fairseq-fixed --editable "$root[test,lint]"
}

if ! has_version "$venv/bin/python" || ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
    if ! python=$(find_python); then
        echo "nat-ctc needs Python $version: install it or uv (pip install uv), and unset PYTHON or point it there." >&2
        exit 1
    fi
    # Only a virtual environment is emptied, never another folder.
    "$python" -m venv $([ -f "$venv/pyvenv.cfg" ] && echo --clear) "$venv"
fi
# shellcheck disable=SC1091
source "$venv/bin/activate"
wanted="$root $(cat "$root/setup.cfg" "$root/setup.py" | cksum)"
if [ "$(cat "$venv/nat-ctc-installed" 2>/dev/null)" != "$wanted" ]; then
    install >&2
    echo "$wanted" >"$venv/nat-ctc-installed"
fi
