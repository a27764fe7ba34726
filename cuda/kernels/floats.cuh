/* For the few kernels that are worth building for each float dtype, since they then read a run of
 * elements without a branch between the loads. */
#ifndef TAPER_CUDA_KERNELS_FLOATS_CUH
#define TAPER_CUDA_KERNELS_FLOATS_CUH

#include "cuda/kernels/element.cuh"

/* The type in which elements of a float type compute. */
template <class Stored>
using Widened = std::conditional_t<std::is_same_v<Stored, double>, double, float>;

/* Calls launch(Stored()), with the type of a float dtype's elements. */
template <class Launch> cudaError_t with_stored_float(DType dtype, Launch launch) {
    switch (dtype) {
    case DTYPE_F16: return launch(__half());
    case DTYPE_BF16: return launch(__nv_bfloat16());
    case DTYPE_F32: return launch(float());
    case DTYPE_F64: return launch(double());
    default: return cudaErrorInvalidValue;
    }
}

#endif
