#!/bin/sh
# Prints 1 if the include folders $1 and $2, or the system's, have CUDA 13 and cuDNN 9 or later.
# Otherwise it prints 0, and says so.
set -eu

if ${CC:-cc} -E -isystem "$1" -isystem "$2" -x c - >/dev/null 2>&1 <<'END'
#include <cublasLt.h>
#include <cudnn.h>
#if CUDART_VERSION < 13000 || CUDNN_MAJOR < 9
#error
#endif
END
then
    echo 1
else
    echo 'nvcc is there, but not CUDA 13 with cuBLAS and cuDNN 9, so the build is for the CPU alone.' >&2
    echo 'docs/gpu.md has the settings; CUDA=0 hides this.' >&2
    echo 0
fi
