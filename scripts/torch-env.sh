#!/bin/sh
# Makes a Python environment with PyTorch in the folder $1, for the benchmarks and parity.
set -eu

version=2.14.1
if "$1/bin/python" -c 'import torch' 2>/dev/null; then
    :
elif command -v micromamba >/dev/null; then
    echo "Installing pytorch-cpu $version from conda-forge into $1" >&2
    micromamba create -y -q -p "$1" -c conda-forge "pytorch-cpu=$version" numpy
else
    echo "Installing torch $version with pip into $1. That is several GB; with micromamba, or" >&2
    echo "with PYTHON= naming an interpreter that has PyTorch, it takes far less." >&2
    "$(dirname "$0")/packages.sh" install python
    python3 -m venv --clear "$1"
    "$1/bin/pip" install -q "torch==$version" numpy
fi
# PyTorch's operator database needs it.
"$1/bin/python" -c 'import expecttest' 2>/dev/null || "$1/bin/python" -m pip install -q expecttest
