#!/usr/bin/env bash
# On a machine with a GPU and nat-ctc installed with its tests: the CUDA tests, the benchmarks, and a
# short quickstart and recipe. Results go to the folder given, or to runs/gpu-check.
set -euo pipefail
out=$(mkdir -p "${1:-runs/gpu-check}" && cd "${1:-runs/gpu-check}" && pwd)
cd "$(dirname "$0")/.."
python -c 'import sys, torch; torch.cuda.is_available() or sys.exit("torch sees no GPU.")'
python -m pytest tests/ctc tests/training tests/runtime -k '(triton or gpu or cuda) and not ampere' | tee "$out/tests.txt"
for dtype in float32 bfloat16; do
    python scripts/benchmark_loss.py --device cuda --dtype $dtype | tee "$out/loss-$dtype.md"
done
python scripts/benchmark_step.py --device cuda | tee "$out/step.md"
run=$(mktemp -d "$out/run.XXXX")
nat-ctc quickstart --out "$run/quickstart" | tee "$out/quickstart.txt"
nat-ctc recipe "$run/quickstart/corpus" --out "$run/recipe" --scale 0.05 | tee "$out/recipe.txt"
python scripts/benchmark_runtime.py trained "$run/recipe/model.pt" --data "$run/recipe/data" --device cuda --fairseq \
    --peer "$run/recipe/teacher/checkpoint_best.pt" --peer-data "$run/recipe/teacher-data" --out "$run/runtime" |
    tee "$out/runtime.md"
