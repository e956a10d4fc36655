#!/usr/bin/env bash
# ruff on all code; mypy and the import rules on the source and the benchmarks.
source "$(dirname "$0")/setup.sh"
cd "$root"
ruff check .
ruff format --check .
# The checkers read folders, so give them the names under which they are installed.
mkdir -p build/lint
cd build/lint
ln -sfn ../../benchmarks benchmarks
ln -sfn ../../nat_ctc nat_ctc
ln -sfn ../../compat nat_ctc_compat
ln -sfn ../../data_prep nat_ctc_data_prep
ln -sfn ../../user_dir nat_ctc_user_dir
mypy --config-file "$root/pyproject.toml" -p benchmarks -p nat_ctc -p nat_ctc_compat -p nat_ctc_data_prep -p nat_ctc_user_dir
lint-imports --config "$root/pyproject.toml" --no-cache
