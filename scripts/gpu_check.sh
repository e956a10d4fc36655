#!/usr/bin/env bash
# On a machine with a GPU and nat-ctc installed with its tests: the CUDA tests, the benchmarks, and a short
# quickstart and recipe. It goes on after a failure, ends with a table, and exits with 1 unless every step passed.
#
#     scripts/gpu_check.sh [FOLDER [SECONDS]]
#
# Each step's output goes to FOLDER (default: runs/gpu-check). SECONDS limits the whole run.
set -uo pipefail
out=$(mkdir -p "${1:-runs/gpu-check}" && cd "${1:-runs/gpu-check}" && pwd) || exit 2
deadline=${2:-86400}
[[ $deadline =~ ^(0|[1-9][0-9]*)$ ]] || { echo "SECONDS must be a whole number, not $deadline." >&2; exit 2; }
cd "$(dirname "$0")/.." || exit 2
run=$(mktemp -d "$out/run.XXXX") || exit 2
export PYTHONUNBUFFERED=1  # so that a step that is stopped keeps its output

declare -A results
table=$'| Step | Result | Seconds |\n|---|---|---|'
status=0 running="" interrupted=""
# `timeout` puts a step in its own process group, which Ctrl-C does not reach.
trap 'interrupted=yes; [[ -z $running ]] || kill "$running"' INT TERM

# step NAME LIMIT NEEDED COMMAND...: run COMMAND for at most LIMIT seconds, if the step NEEDED (or "-") has passed.
step() {
    local name=$1 limit=$2 needed=$3 start=$SECONDS result
    shift 3
    ((limit <= deadline - start)) || limit=$((deadline - start))
    rm -f "$out/$name.log"
    if [[ $interrupted ]]; then
        result="skipped: interrupted"
    elif ((limit <= 0)); then
        result="skipped: no time left"
    elif [[ $needed != - && ${results[$needed]} != passed ]]; then
        result="skipped: needs $needed"
    else
        echo "== $name" >&2
        timeout --kill-after=10 "$limit" "$@" >"$out/$name.log" 2>&1 </dev/null &
        running=$!
        wait "$running"
        case $? in
            0) result=passed ;;
            124) result="timed out" ;;
            *) result="failed with status $?" ;;
        esac
        running=""
        [[ -z $interrupted ]] || result=interrupted
        tail -n 30 "$out/$name.log" >&2
    fi
    [[ $result == passed ]] || status=1
    results[$name]=$result
    table+=$'\n'"| $name | $result | $((SECONDS - start)) |"
}

tests=(python -m pytest -q --tb=short)
on_gpu='(triton or gpu or cuda) and not ampere'
step gpu 60 - python -c 'import torch; print(torch.cuda.get_device_name(), torch.__version__)'
step first-loss 120 gpu "${tests[@]}" tests/ctc/test_known_values.py -k 'triton and equals_torch'
step loss-tests 600 gpu "${tests[@]}" tests/ctc -k "$on_gpu"
step drop-in-speed 120 gpu python -m benchmarks.loss --device cuda --only drop-in
step step-speed 180 gpu python -m benchmarks.step --device cuda --only stock --only head
step training-tests 300 gpu "${tests[@]}" tests/models tests/training -k "$on_gpu"
step runtime-tests 600 gpu "${tests[@]}" tests/runtime -k "$on_gpu"
for dtype in float32 bfloat16; do
    step loss-speed-$dtype 300 gpu python -m benchmarks.loss --device cuda --dtype $dtype
done
step quickstart 900 gpu nat-ctc quickstart --out "$run/quickstart"
step recipe 1800 quickstart nat-ctc recipe "$run/quickstart/corpus" --out "$run/recipe" --scale 0.05
step export 300 recipe nat-ctc export "$run/recipe/model.pt" --out "$run/model"
step runtime-speed 900 export nat-ctc compare "$run/recipe/teacher/checkpoint_best.pt" "$run/model" \
    --data "$run/recipe/data" --device cuda

echo "$table" | tee "$out/summary.md"
exit $status
