#!/usr/bin/env bash
# Install into .venv, then run the tests. Arguments go to pytest.
source "$(dirname "$0")/setup.sh"
cd "$root"
exec pytest "$@"
