#!/bin/sh
# Usage: ./check [STEP...]. PYTHON names an interpreter that has PyTorch; the default is python3.
PYTHONPATH=$(dirname "$(realpath "$0")")${PYTHONPATH:+:$PYTHONPATH} exec "${PYTHON:-python3}" -m gpu_check "$@"
