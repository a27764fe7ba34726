/* The formulas of update_formulas.h, each one pass over weight, gradient and state. */
#include "cuda/kernels/update.h"

#include "cuda/kernels/element.cuh"
#include "cuda/kernels/launch.cuh"

static_assert(sizeof(UpdateBatch) <= 4096);

namespace {

template <class Element> struct Formulas {
#define math_sqrt sqrt
#include "engine/update_formulas.h"
};

/* Only float stands for several dtypes. */
template <class T> __device__ T get(DType dtype, const void *data, int64_t i) {
    if constexpr (std::is_same_v<T, float>) return load<T>(dtype, data, i);
    else return static_cast<const T *>(data)[i];
}

template <class T> __device__ void put(DType dtype, void *data, int64_t i, T value) {
    if constexpr (std::is_same_v<T, float>) store(dtype, data, i, value);
    else static_cast<T *>(data)[i] = value;
}

/* This thread's share of its block's chunk of an item. */
#define FOR_EACH_IN_CHUNK(i, item)                                                                 \
    for (int64_t begin = (blockIdx.x - (item).first_block) * UPDATE_CHUNK,                         \
                 i = begin + threadIdx.x;                                                          \
         i < (item).count && i < begin + UPDATE_CHUNK; i += BLOCK)

/* The position of this block's item. */
__device__ inline int find_item(const UpdateBatch &batch) {
    int position = 0;
    for (int end = batch.count; end - position > 1;) {
        int middle = (position + end) / 2;
        if (batch.items[middle].first_block <= blockIdx.x) position = middle;
        else end = middle;
    }
    return position;
}

template <class T> __global__ void __launch_bounds__(BLOCK) sum_squares(const UpdateBatch batch) {
    __shared__ double sums[BLOCK];
    const UpdateItem item = batch.items[find_item(batch)];
    double sum = 0;
    FOR_EACH_IN_CHUNK(i, item) {
        double g = get<T>(batch.dtype, item.grad, i);
        sum += g * g;
    }
    sums[threadIdx.x] = sum;
    for (unsigned half = BLOCK / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) sums[threadIdx.x] += sums[threadIdx.x + half];
    }
    if (threadIdx.x == 0) batch.squares[blockIdx.x] = sums[0];
}

template <class T> __global__ void __launch_bounds__(BLOCK) update(const UpdateBatch batch) {
    using F = Formulas<T>;
    const UpdateItem item = batch.items[find_item(batch)];
    const UpdateRule rule = batch.rule;
    /* A launch either writes the count of skipped steps or reads it, never both. */
    if (rule != UPDATE_UNSCALE && batch.overflowed && *batch.overflowed) {
        if (item.skipped && blockIdx.x == item.first_block && threadIdx.x == 0) ++*item.skipped;
        return;
    }

    /* Only the device knows the step. Powers of doubles are slow, so one thread takes them. */
    __shared__ typename F::UpdateFactors shared;
    if (threadIdx.x == 0) {
        const UpdateSettings settings = batch.settings;
        int64_t step = item.step - (item.skipped ? *item.skipped : 0);
        shared = F::update_factors(rule, &settings, double(step), batch.scalar ? *batch.scalar : 0);
    }
    __syncthreads();
    const auto factors = shared;
    if (rule == UPDATE_CLIP && factors.rate == 1) return;

    T *a = static_cast<T *>(item.state[0]), *b = static_cast<T *>(item.state[1]),
      *c = static_cast<T *>(item.state[2]);
    int has = (a ? 1 : 0) | (b ? 2 : 0) | (c ? 4 : 0);
    FOR_EACH_IN_CHUNK(i, item) {
        T weight = F::updated(rule, has, &factors, get<T>(batch.dtype, item.weight, i),
                              get<T>(batch.dtype, item.grad, i), a, b, c, i);
        put(batch.dtype, item.weight, i, weight);
        /* Threads that write the flag at once all write the same. */
        if (rule == UPDATE_UNSCALE && !isfinite(weight)) *batch.overflowed = true;
    }
}

template <class T> cudaError_t launch_for(const Queue *queue, const UpdateBatch *batch) {
    auto blocks = static_cast<unsigned>(batch->blocks);
    if (batch->squares) return LAUNCH((sum_squares<T>), blocks, BLOCK, 0, queue->stream, *batch);
    return LAUNCH((update<T>), blocks, BLOCK, 0, queue->stream, *batch);
}

} // namespace

LAUNCHER launch_update(const Queue *queue, const UpdateBatch *batch) {
    return batch->dtype == DTYPE_F64 ? launch_for<double>(queue, batch)
                                     : launch_for<float>(queue, batch);
}
