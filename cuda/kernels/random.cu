#include "cuda/kernels/random.h"

#include "cuda/kernels/loop.cuh"

namespace {

struct Bits {
    uint64_t low, high;
};

/* Philox 4x32 with ten rounds, by Salmon, Moraes, Dror and Shaw. */
__device__ Bits philox(uint64_t key, uint64_t counter) {
    uint32_t a = counter, b = counter >> 32, c = 0, d = 0, key0 = key, key1 = key >> 32;
    UNROLLED for (int round = 0; round < 10; round++) {
        uint64_t first = uint64_t{0xd2511f53} * a, second = uint64_t{0xcd9e8d57} * c;
        a = (second >> 32) ^ b ^ key0;
        b = second;
        c = (first >> 32) ^ d ^ key1;
        d = first;
        key0 += 0x9e3779b9;
        key1 += 0xbb67ae85;
    }
    return {uint64_t{b} << 32 | a, uint64_t{d} << 32 | c};
}

/* In [0, 1), with as many bits as the mantissa in which `dtype` computes. */
__device__ double unit_from(uint64_t bits, DType dtype) {
    return dtype == DTYPE_F64 ? (bits >> 11) * 0x1p-53 : (bits >> 40) * 0x1p-24;
}

__device__ double rounded(DType dtype, double value) {
    if (dtype == DTYPE_F64) return value;
    float single = static_cast<float>(value);
    if (dtype == DTYPE_F32) return single;
    return dtype == DTYPE_F16 ? float(__half(single)) : float(__nv_bfloat16(single));
}

__device__ void store_float(const RandomArray &out, int64_t i, double value) {
    if (is_float_storage(out.dtype)) store(out.dtype, out.data, i, static_cast<float>(value));
    else store(out.dtype, out.data, i, value);
}

__global__ void fill_uniform(const RandomArray out, double low, double high) {
    uint64_t seed = seed_of(out.seed);
    DType precision = out.dtype == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32;
    double start = rounded(precision, low), excluded = rounded(out.dtype, high);
    double range = rounded(precision, rounded(precision, high) - start);
    FOR_EACH_INDEX(i, out.count) {
        double value =
            rounded(out.dtype, unit_from(philox(seed, i).low, precision) * range + start);
        store_float(out, i, value >= excluded ? start : value);
    }
}

/* Box and Muller's pair from two uniform numbers. */
__global__ void fill_normal(const RandomArray out) {
    uint64_t seed = seed_of(out.seed);
    int64_t pairs = ceil_div(out.count, 2);
    FOR_EACH_INDEX(pair, pairs) {
        Bits bits = philox(seed, pair);
        double radius = sqrt(-2 * log(1 - unit_from(bits.low, DTYPE_F64)));
        double angle = 2 * M_PI * unit_from(bits.high, DTYPE_F64);
        store_float(out, 2 * pair, radius * cos(angle));
        if (2 * pair + 1 < out.count) store_float(out, 2 * pair + 1, radius * sin(angle));
    }
}

/* All 128 bits scale the range, so that even the widest favours no value noticeably. */
__global__ void fill_integers(const RandomArray out, int64_t first, uint64_t range) {
    uint64_t seed = seed_of(out.seed);
    FOR_EACH_INDEX(i, out.count) {
        Bits bits = philox(seed, i);
        uint64_t pick = (__uint128_t{bits.high} * range + high_product(bits.low, range)) >> 64;
        store(out.dtype, out.data, i, static_cast<int64_t>(pick + first));
    }
}

__global__ void fill_dropout(const RandomArray out, const DropoutRule rule) {
    uint64_t seed = seed_of(out.seed);
    FOR_EACH_INDEX(i, out.count) store_float(out, i, dropout_factor(rule, seed + i, 0));
}

} // namespace

LAUNCHER launch_uniform(const Queue *queue, RandomArray out, double low, double high) {
    return LAUNCH(fill_uniform, grid_for_threads(queue, out.count), BLOCK, 0, queue->stream, out,
                  low, high);
}

LAUNCHER launch_normal(const Queue *queue, RandomArray out) {
    return LAUNCH(fill_normal, grid_for_threads(queue, out.count / 2), BLOCK, 0, queue->stream,
                  out);
}

LAUNCHER launch_integers(const Queue *queue, RandomArray out, int64_t first, uint64_t range) {
    return LAUNCH(fill_integers, grid_for_threads(queue, out.count), BLOCK, 0, queue->stream, out,
                  first, range);
}

LAUNCHER launch_dropout(const Queue *queue, RandomArray out, DropoutRule rule) {
    return LAUNCH(fill_dropout, grid_for_threads(queue, out.count), BLOCK, 0, queue->stream, out,
                  rule);
}
