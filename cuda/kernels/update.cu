/* The formulas of engine/cpu/kernels/update.h, each one pass over weight, gradient and state. */
#include "cuda/kernels/update.h"

#include "cuda/kernels/element.cuh"
#include "cuda/kernels/launch.cuh"

static_assert(sizeof(UpdateBatch) <= 4096);

namespace {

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

template <class T> __device__ void sgd(const UpdateSettings &s, const UpdateItem &item) {
    T *velocity = static_cast<T *>(item.state[0]);
    T lr = T(s.lr), decay = T(s.weight_decay), momentum = T(s.momentum);
    T gain = item.step == 1 ? 1 : T(1 - s.dampening);
    FOR_EACH_IN_CHUNK(i, item) {
        T weight = get<T>(s.dtype, item.weight, i);
        T g = get<T>(s.dtype, item.grad, i) + (decay != 0 ? decay * weight : 0);
        if (velocity) {
            T v = velocity[i] = momentum * velocity[i] + gain * g;
            g = s.nesterov ? g + momentum * v : v;
        }
        put(s.dtype, item.weight, i, weight - lr * g);
    }
}

template <class T> __device__ void adamw(const UpdateSettings &s, const UpdateItem &item) {
    /* Only the device knows the step. Powers of doubles are slow, so one thread takes them. */
    __shared__ T step_size, root_scale;
    if (threadIdx.x == 0) {
        step_size = T(s.lr / (1 - pow(s.momentum, double(item.step))));
        root_scale = T(1 / sqrt(1 - pow(s.beta2, double(item.step))));
    }
    __syncthreads();
    T *mean = static_cast<T *>(item.state[0]), *square = static_cast<T *>(item.state[1]);
    T shrink = T(1 - s.lr * s.weight_decay), eps = T(s.eps), beta2 = T(s.beta2);
    T mean_gain = T(1 - s.momentum), square_gain = T(1 - s.beta2);
    FOR_EACH_IN_CHUNK(i, item) {
        T weight = get<T>(s.dtype, item.weight, i), g = get<T>(s.dtype, item.grad, i);
        T m = mean[i], v = square[i];
        mean[i] = m += mean_gain * (g - m);
        square[i] = v = beta2 * v + square_gain * g * g;
        put(s.dtype, item.weight, i,
            T(weight * shrink - step_size * m / (sqrt(v) * root_scale + eps)));
    }
}

/* Threads that write the flag at once all write the same. */
template <class T> __device__ void unscale(const UpdateSettings &s, const UpdateItem &item) {
    T inverse = T(1 / double(*s.scale));
    FOR_EACH_IN_CHUNK(i, item) {
        T g = get<T>(s.dtype, item.weight, i) * inverse;
        put(s.dtype, item.weight, i, g);
        if (!isfinite(g)) *s.overflowed = true;
    }
}

template <class T> __global__ void __launch_bounds__(BLOCK) update(const UpdateBatch batch) {
    int position = 0;
    for (int end = batch.count; end - position > 1;) {
        int middle = (position + end) / 2;
        if (batch.items[middle].first_block <= blockIdx.x) position = middle;
        else end = middle;
    }
    const UpdateSettings settings = batch.settings;
    UpdateItem item = batch.items[position];
    if (settings.rule == RULE_UNSCALE) return unscale<T>(settings, item);

    /* A launch either writes the count of skipped steps or reads it, never both. */
    if (settings.overflowed && *settings.overflowed) {
        if (item.skipped && blockIdx.x == item.first_block && threadIdx.x == 0) ++*item.skipped;
        return;
    }
    if (item.skipped) item.step -= *item.skipped;
    if (settings.rule == RULE_SGD) sgd<T>(settings, item);
    else adamw<T>(settings, item);
}

} // namespace

LAUNCHER launch_update(const Queue *queue, const UpdateBatch *batch) {
    auto blocks = static_cast<unsigned>(batch->blocks);
    if (batch->settings.dtype == DTYPE_F64)
        return LAUNCH((update<double>), blocks, BLOCK, 0, queue->stream, *batch);
    return LAUNCH((update<float>), blocks, BLOCK, 0, queue->stream, *batch);
}
