#!/usr/bin/env bash
# Install into .venv, then run `nat-ctc quickstart` with these arguments.
source "$(dirname "$0")/setup.sh"
exec nat-ctc quickstart "$@"
