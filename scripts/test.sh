#!/usr/bin/env bash
# Install into .venv, then run the tests. Arguments go to pytest.
source "$(dirname "$0")/setup.sh"
cd "$root"
# Two workers share the cores, so OpenMP's idle threads must sleep instead of spinning.
OMP_WAIT_POLICY=PASSIVE exec pytest --numprocesses 2 --dist loadfile "$@"
