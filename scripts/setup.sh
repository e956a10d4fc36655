#!/usr/bin/env bash
# Make .venv, or bring it up to date. PYTHON picks the interpreter; NAT_CTC_VENV picks the folder.
# Other scripts source this file, and then run with the environment active.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=${NAT_CTC_VENV:-$root/.venv}

install_torch() {
    if [ "$(uname)" = Darwin ] || nvidia-smi >/dev/null 2>&1; then
        pip install torch
        return
    fi
    # Without a GPU, take a CPU build if there is one: the default brings gigabytes of CUDA libraries.
    local cpu_build
    cpu_build=$(pip index versions torch 2>/dev/null | grep -Eo '[0-9.]+\+cpu' | sed -n 1p) || true
    if [ -n "$cpu_build" ]; then
        pip install "torch==$cpu_build"
    else
        pip install --retries 1 --index-url https://download.pytorch.org/whl/cpu torch || pip install torch
    fi
}

install() {
    pip install --upgrade pip setuptools wheel cython numpy
    pip show --quiet torch 2>/dev/null || install_torch
    # fairseq compiles for a few minutes where it has no wheel. An isolated build would fetch a second
    # torch, and with CUDA_HOME set it would look for CUDA sources that its package lacks.
    env -u CUDA_HOME pip install --no-build-isolation --editable "$root[test,lint]"
}

if ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
    "${PYTHON:-python3}" -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Set PYTHON to Python 3.11 or newer.")'
    "${PYTHON:-python3}" -m venv "$venv"
fi
# shellcheck disable=SC1091
source "$venv/bin/activate"
wanted="$root $(cksum <"$root/setup.cfg")"
if [ "$(cat "$venv/nat-ctc-installed" 2>/dev/null)" != "$wanted" ]; then
    install >&2
    echo "$wanted" >"$venv/nat-ctc-installed"
fi
