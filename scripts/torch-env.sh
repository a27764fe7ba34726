#!/bin/sh
# Makes a Python environment with PyTorch in the folder $1, for the benchmarks and parity. With
# "models" as $2, it has transformers, timm and TensorBoard too, and whichever PyTorch they ask for.
set -eu

version=2.14.1
modules=torch conda="pytorch-cpu=$version numpy" pip="torch==$version numpy"
if [ "${2:-}" = models ]; then
    modules='tensorboard, timm, transformers'
    pip='tensorboard==2.20.0 timm==1.0.27 transformers==5.17.0'
    conda="pytorch-cpu $pip"
fi

# An environment that is there already is added to, and any other folder is left alone.
# shellcheck disable=SC2086
if "$1/bin/python" -c "import $modules" 2>/dev/null; then
    :
elif [ -n "$(ls -A "$1" 2>/dev/null)" ] && [ ! -d "$1/conda-meta" ] && [ ! -e "$1/pyvenv.cfg" ]; then
    echo "$1 is neither empty nor a Python environment, so nothing is installed there." >&2
    exit 1
elif command -v micromamba >/dev/null && [ ! -e "$1/pyvenv.cfg" ]; then
    echo "Installing $conda from conda-forge into $1" >&2
    if [ -d "$1/conda-meta" ]; then verb=install; else verb=create; fi
    micromamba $verb -y -q -p "$1" -c conda-forge $conda
else
    echo "Installing $pip with pip into $1. That is several GB; with micromamba, or" >&2
    echo "with PYTHON= naming an interpreter that has them, it takes far less." >&2
    if [ ! -x "$1/bin/pip" ]; then
        "$(dirname "$0")/packages.sh" install python
        python3 -m venv "$1"
    fi
    "$1/bin/pip" install -q $pip
fi
# PyTorch's operator database needs it.
[ $# -gt 1 ] || "$1/bin/python" -c 'import expecttest' 2>/dev/null || "$1/bin/python" -m pip install -q expecttest
