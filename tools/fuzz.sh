#!/usr/bin/env bash
# Builds the libFuzzer targets and runs each for SECONDS (default 60). Findings land in build-fuzz/.
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=${1:-60}

cmake --preset fuzz >/dev/null
cmake --build build-fuzz --parallel "$(nproc)" --target wire_fuzzer environment_fuzzer \
  muster_plugin_{azureml,vertex,aiplatform,local,sagemaker,slurm,kubeflow,kubernetes,awsbatch,skypilot}
cd build-fuzz
mkdir -p corpus/{wire,environment}
python3 - <<'END'
import json, pathlib
for case in json.loads(pathlib.Path("../tests/data/conformance_cases.json").read_text()):
    lines = [f"{name}={value}" for name, value in case["env"].items()] + case.get("argv", [])
    pathlib.Path("corpus/environment", case["name"]).write_text("\n".join(lines))
END
for name in wire environment; do
  "tests/${name}_fuzzer" "corpus/$name" -seed=1 -max_total_time="$seconds" -timeout=10 -verbosity=0 -print_final_stats=1
done
