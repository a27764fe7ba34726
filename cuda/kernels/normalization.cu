/* The norms. Sums have a fixed order, and use no atomics. Kernels are templates on the type T that
 * they compute in, and on the number N of neighbouring channels that a thread takes. */
#include "cuda/kernels/normalization.h"

#include "cuda/kernels/element.cuh"

namespace {

/* Few enough registers that three blocks wait for memory at once. */
#define FITS_A_BLOCK __launch_bounds__(NORM_THREADS, 3)
#define FOR_EACH_LANE(i) UNROLLED for (int i = 0; i < N; i++)
#define FOR_EACH_BLOCK(i, count) for (int64_t i = blockIdx.x; i < (count); i += gridDim.x)

struct AddSums {
    __device__ NormSums operator()(NormSums a, NormSums b) const {
        return {a.plain + b.plain, a.product + b.product};
    }
};

/* Of an array like x. */
template <class T, int N>
__device__ Pack<T, N> read(const NormArrays &a, const void *array, int64_t at) {
    if constexpr (std::is_same_v<T, double>) return {{static_cast<const double *>(array)[at]}};
    else
        return load_floats<N>(a.dtype, static_cast<const char *>(array) +
                                           at * (a.dtype == DTYPE_F32 ? 4 : 2));
}

template <class T, int N>
__device__ void write(const NormArrays &a, void *array, int64_t at, Pack<T, N> values) {
    if constexpr (std::is_same_v<T, double>) static_cast<double *>(array)[at] = values.at[0];
    else
        store_floats<N>(a.dtype, static_cast<char *>(array) + at * (a.dtype == DTYPE_F32 ? 4 : 2),
                        values);
}

template <class T, int N>
__device__ Pack<T, N> parameter(const void *array, int64_t channel, T if_absent) {
    if (array) return static_cast<const Pack<T, N> *>(array)[channel / N];
    Pack<T, N> values;
    FOR_EACH_LANE(i) values.at[i] = if_absent;
    return values;
}

template <class T> struct Line {
    T centre, scale, shift;
    __device__ T operator()(T x) const { return fma(x - centre, scale, shift); }
};

template <class T> __device__ Line<T> rounded(NormLine line) {
    return {static_cast<T>(line.centre), static_cast<T>(line.scale), static_cast<T>(line.shift)};
}

/* `group` counts through all samples. */
template <class T> __device__ double pivot_of(const NormArrays &a, int64_t group) {
    if (a.plan.kind == NORM_RMS) return 0;
    int64_t sample = group / a.plan.groups,
            first = group % a.plan.groups * norm_group_width(&a.plan);
    return read<T, 1>(a, a.x, sample * a.plan.positions * a.plan.channels + first).at[0];
}

__device__ void add_deviation(NormSums &sums, double deviation) {
    sums = {sums.plain + deviation, sums.product + deviation * deviation};
}

/* ---- Layer and RMS norm: a row to a block ---- */

#define FOR_EACH_PACK(c, a)                                                                        \
    for (int64_t c = int64_t{threadIdx.x} * N; c < (a).plan.channels; c += int64_t{blockDim.x} * N)

template <class T, int N> __global__ void FITS_A_BLOCK rows_forward(NormArrays a) {
    FOR_EACH_BLOCK(row, a.plan.samples) {
        int64_t start = row * a.plan.channels;
        double pivot = a.plan.kind == NORM_RMS ? 0 : read<T, 1>(a, a.x, start).at[0];
        NormSums sums = {};
        FOR_EACH_PACK(c, a) {
            auto x = read<T, N>(a, a.x, start + c);
            FOR_EACH_LANE(i) add_deviation(sums, x.at[i] - pivot);
        }
        Moments moments = norm_moments(&a, row, pivot, block_reduce(sums, AddSums()));
        if (threadIdx.x == 0) a.moments[row] = moments;
        auto standard = rounded<T>(norm_line(&a, moments, 1, 0));
        FOR_EACH_PACK(c, a) {
            auto x = read<T, N>(a, a.x, start + c);
            auto weight = parameter<T, N>(a.weight, c, 1), bias = parameter<T, N>(a.bias, c, 0);
            FOR_EACH_LANE(i) x.at[i] = standard(x.at[i]) * weight.at[i] + bias.at[i];
            write(a, a.y, start + c, x);
        }
    }
}

template <class T, int N> __global__ void FITS_A_BLOCK rows_backward(NormArrays a) {
    FOR_EACH_BLOCK(row, a.plan.samples) {
        int64_t start = row * a.plan.channels;
        Moments moments = a.moments[row];
        auto standard = rounded<T>(norm_line(&a, moments, 1, 0));
        T plain = 0, product = 0, rstd = standard.scale;
        FOR_EACH_PACK(c, a) {
            auto x = read<T, N>(a, a.x, start + c), grad = read<T, N>(a, a.grad, start + c);
            auto weight = parameter<T, N>(a.weight, c, 1);
            FOR_EACH_LANE(i) {
                plain += grad.at[i] * weight.at[i];
                product += grad.at[i] * weight.at[i] * standard(x.at[i]);
            }
        }
        NormSums sums = block_reduce(NormSums{plain, product}, AddSums());
        auto rest = rounded<T>(norm_gradient_line(&a, moments, sums));
        FOR_EACH_PACK(c, a) {
            auto x = read<T, N>(a, a.x, start + c), grad = read<T, N>(a, a.grad, start + c);
            auto weight = parameter<T, N>(a.weight, c, 1);
            FOR_EACH_LANE(i) x.at[i] = grad.at[i] * weight.at[i] * rstd + rest(x.at[i]);
            write(a, a.x_grad, start + c, x);
        }
    }
}

/* ---- Tiles: a thread keeps to its channels, and goes down the rows ---- */

__host__ __device__ int64_t tile_count(const NormTiling &t) {
    return t.samples * t.blocks * t.tiles_across;
}

/* A thread's part of a tile. Beyond the last channel it has no rows. */
struct Strip {
    int64_t sample, block, channel, begin, end, step;

    __device__ Strip(const NormArrays &a, const NormTiling &t, int64_t tile)
        : sample(tile / t.tiles_across / t.blocks), block(tile / t.tiles_across % t.blocks),
          channel((tile % t.tiles_across * t.lanes + threadIdx.x % t.lanes) * t.pack),
          begin(sample * t.rows + block * t.block_rows + threadIdx.x / t.lanes),
          end(channel < a.plan.channels
                  ? sample * t.rows + min_i64((block + 1) * t.block_rows, t.rows)
                  : 0),
          step(NORM_THREADS / t.lanes) {}

    __device__ bool is_empty() const { return begin >= end; }
    /* That of its i-th channel. */
    __device__ int64_t group(const NormArrays &a, int i) const {
        return sample * a.plan.groups + (channel + i) / norm_group_width(&a.plan);
    }
};

#define FOR_EACH_ROW(row, at, strip, a)                                                            \
    for (int64_t row = (strip).begin, at = row * (a).plan.channels + (strip).channel;              \
         row < (strip).end; row += (strip).step, at += (strip).step * (a).plan.channels)

/* Adds up the sums of the threads that share a channel. */
template <int N>
__device__ void store_sums(const NormArrays &a, const NormTiling &t, const Strip &strip,
                           const NormSums (&sums)[N]) {
    __shared__ NormSums of_thread[N][NORM_THREADS];
    FOR_EACH_LANE(i) of_thread[i][threadIdx.x] = sums[i];
    __syncthreads();
    int i = threadIdx.x / t.lanes;
    if (i < N && strip.channel < a.plan.channels) {
        NormSums total = {};
        for (int thread = threadIdx.x % t.lanes; thread < NORM_THREADS; thread += t.lanes)
            total = AddSums()(total, of_thread[i][thread]);
        t.sums[(strip.sample * a.plan.channels + strip.channel + i) * t.blocks + strip.block] =
            total;
    }
    __syncthreads();
}

template <class T, int N>
__device__ void find_lines(const NormArrays &a, const Strip &strip, Line<T> (&lines)[N]) {
    FOR_EACH_LANE(i)
    lines[i] = rounded<T>(norm_channel_line(&a, a.moments[strip.group(a, i)], strip.channel + i));
}

/* The gradient from before the ReLU. */
template <class T, int N>
__device__ Pack<T, N> gated(const NormArrays &a, int64_t at, Pack<T, N> x,
                            const Line<T> (&lines)[N]) {
    auto grad = read<T, N>(a, a.grad, at);
    if (a.plan.activation != ACTIVATION_RELU) return grad;
    if (a.y) x = read<T, N>(a, a.y, at);
    FOR_EACH_LANE(i) if ((a.y ? x.at[i] : lines[i](x.at[i])) <= 0) grad.at[i] = 0;
    return grad;
}

template <class T, int N> __global__ void FITS_A_BLOCK sum_deviations(NormArrays a, NormTiling t) {
    FOR_EACH_BLOCK(tile, tile_count(t)) {
        Strip strip(a, t, tile);
        NormSums sums[N] = {};
        double pivots[N];
        FOR_EACH_LANE(i) pivots[i] = strip.is_empty() ? 0 : pivot_of<T>(a, strip.group(a, i));
        FOR_EACH_ROW(row, at, strip, a) {
            auto x = read<T, N>(a, a.x, at);
            FOR_EACH_LANE(i) add_deviation(sums[i], x.at[i] - pivots[i]);
        }
        store_sums(a, t, strip, sums);
    }
}

template <class T, int N> __global__ void FITS_A_BLOCK columns_forward(NormArrays a, NormTiling t) {
    FOR_EACH_BLOCK(tile, tile_count(t)) {
        Strip strip(a, t, tile);
        if (strip.is_empty()) continue;
        Line<T> lines[N];
        find_lines(a, strip, lines);
        FOR_EACH_ROW(row, at, strip, a) {
            auto y = read<T, N>(a, a.x, at),
                 residual = a.residual ? read<T, N>(a, a.residual, at) : Pack<T, N>{};
            FOR_EACH_LANE(i) {
                y.at[i] = lines[i](y.at[i]) + residual.at[i];
                if (a.plan.activation == ACTIVATION_RELU && y.at[i] < 0) y.at[i] = 0;
            }
            write(a, a.y, at, y);
        }
    }
}

/* For all four norms. It writes the residual's gradient too and, for fixed statistics, x's. */
template <class T, int N> __global__ void FITS_A_BLOCK sum_gradients(NormArrays a, NormTiling t) {
    bool is_by_row = norm_is_by_row(&a.plan);
    FOR_EACH_BLOCK(tile, tile_count(t)) {
        Strip strip(a, t, tile);
        Line<T> lines[N] = {}, standard[N] = {};
        if (!is_by_row && !strip.is_empty()) {
            find_lines(a, strip, lines);
            FOR_EACH_LANE(i)
            standard[i] = rounded<T>(norm_line(&a, a.moments[strip.group(a, i)], 1, 0));
        }
        T plain[N] = {}, product[N] = {};
        FOR_EACH_ROW(row, at, strip, a) {
            auto x = read<T, N>(a, a.x, at), grad = gated(a, at, x, lines);
            if (a.residual_grad) write(a, a.residual_grad, at, grad);
            FOR_EACH_LANE(i) {
                if (is_by_row)
                    standard[i] = i ? standard[0] : rounded<T>(norm_line(&a, a.moments[row], 1, 0));
                plain[i] += grad.at[i];
                product[i] += grad.at[i] * standard[i](x.at[i]);
                grad.at[i] *= lines[i].scale;
            }
            if (a.plan.is_fixed && a.x_grad) write(a, a.x_grad, at, grad);
        }
        NormSums sums[N];
        FOR_EACH_LANE(i) sums[i] = {plain[i], product[i]};
        store_sums(a, t, strip, sums);
    }
}

template <class T, int N>
__global__ void FITS_A_BLOCK columns_backward(NormArrays a, NormTiling t) {
    FOR_EACH_BLOCK(tile, tile_count(t)) {
        Strip strip(a, t, tile);
        if (strip.is_empty()) continue;
        Line<T> lines[N], rest[N];
        find_lines(a, strip, lines);
        FOR_EACH_LANE(i) {
            int64_t group = strip.group(a, i);
            rest[i] = rounded<T>(norm_gradient_line(&a, a.moments[group], t.group_sums[group]));
        }
        FOR_EACH_ROW(row, at, strip, a) {
            auto x = read<T, N>(a, a.x, at);
            auto grad =
                a.residual_grad ? read<T, N>(a, a.residual_grad, at) : gated(a, at, x, lines);
            FOR_EACH_LANE(i) grad.at[i] = grad.at[i] * lines[i].scale + rest[i](x.at[i]);
            write(a, a.x_grad, at, grad);
        }
    }
}

/* ---- The totals of the tiles' sums: a group or a channel to a block ---- */

/* The total of term(0) up to term(count). */
template <class Term> __device__ NormSums total_of(int64_t count, Term term) {
    NormSums total = {};
    for (int64_t i = threadIdx.x; i < count; i += blockDim.x) total = AddSums()(total, term(i));
    return block_reduce(total, AddSums());
}

__global__ void FITS_A_BLOCK total_deviations(NormArrays a, NormTiling t) {
    int64_t count = t.sums ? norm_group_width(&a.plan) * t.blocks : 0;
    FOR_EACH_BLOCK(group, a.plan.samples * a.plan.groups) {
        NormSums sums = total_of(count, [&](int64_t i) { return t.sums[group * count + i]; });
        double pivot =
            a.dtype == DTYPE_F64 ? pivot_of<double>(a, group) : pivot_of<float>(a, group);
        if (threadIdx.x == 0) a.moments[group] = norm_moments(&a, group, pivot, sums);
    }
}

__global__ void FITS_A_BLOCK total_gradients(NormArrays a, NormTiling t) {
    int64_t width = norm_group_width(&a.plan), count = width * t.blocks;
    FOR_EACH_BLOCK(group, t.group_sums ? t.samples * a.plan.groups : 0) {
        NormSums sums = total_of(count, [&](int64_t i) {
            double weight = norm_get(&a, a.weight, group % a.plan.groups * width + i / t.blocks, 1);
            NormSums own = t.sums[group * count + i];
            return NormSums{weight * own.plain, weight * own.product};
        });
        if (threadIdx.x == 0) t.group_sums[group] = sums;
    }
    FOR_EACH_BLOCK(c, a.plan.channels) {
        NormSums sums = total_of(t.samples * t.blocks, [&](int64_t i) {
            return t.sums[(i / t.blocks * a.plan.channels + c) * t.blocks + i % t.blocks];
        });
        if (threadIdx.x > 0) continue;
        norm_set(&a, a.bias_grad, c, sums.plain);
        norm_set(&a, a.weight_grad, c, sums.product);
    }
}

/* ---- Launching ---- */

/* Gives each thread about four of `count` pieces of work. */
unsigned threads_for(int64_t count) {
    return clamp_i64(round_up(ceil_div(count, 4), WARP), WARP, NORM_THREADS);
}

/* A block of few threads fills less of the GPU, so there are more of them. */
unsigned blocks_for(const Queue *queue, int64_t count) {
    return min_i64(count, int64_t{grid_for(queue, count)} * (int{NORM_THREADS} / WARP));
}

#define INSTANCE(kernel)                                                                           \
    (a.dtype == DTYPE_F64 ? kernel<double, 1>                                                      \
     : t.pack == 1        ? kernel<float, 1>                                                       \
                          : kernel<float, NORM_PACK>)
#define LAUNCH_ON_TILES(kernel)                                                                    \
    LAUNCH(INSTANCE(kernel), grid_for(queue, tile_count(t)), NORM_THREADS, 0, queue->stream, a, t)
#define LAUNCH_ON_ROWS(kernel)                                                                     \
    LAUNCH(INSTANCE(kernel), blocks_for(queue, t.rows), threads_for(a.plan.channels / t.pack), 0,  \
           queue->stream, a)
#define LAUNCH_ON_TOTALS(kernel, count, terms)                                                     \
    LAUNCH(kernel, blocks_for(queue, count), threads_for(terms), 0, queue->stream, a, t)

} // namespace

LAUNCHER launch_norm_forward(const Queue *queue, const NormArrays *arrays, NormTiling t) {
    const NormArrays &a = *arrays;
    if (norm_is_by_row(&a.plan)) return LAUNCH_ON_ROWS(rows_forward);
    cudaError_t status = t.sums ? LAUNCH_ON_TILES(sum_deviations) : cudaSuccess;
    if (status == cudaSuccess)
        status = LAUNCH_ON_TOTALS(total_deviations, t.samples * a.plan.groups,
                                  norm_group_width(&a.plan) * t.blocks);
    return status == cudaSuccess ? LAUNCH_ON_TILES(columns_forward) : status;
}

LAUNCHER launch_norm_backward(const Queue *queue, const NormArrays *arrays, NormTiling t) {
    const NormArrays &a = *arrays;
    cudaError_t status = t.sums ? LAUNCH_ON_TILES(sum_gradients) : cudaSuccess;
    if (status == cudaSuccess && t.sums)
        status =
            LAUNCH_ON_TOTALS(total_gradients, max_i64(a.plan.channels, t.samples * a.plan.groups),
                             t.samples * t.blocks);
    if (status != cudaSuccess || !a.x_grad || a.plan.is_fixed) return status;
    return norm_is_by_row(&a.plan) ? LAUNCH_ON_ROWS(rows_backward)
                                   : LAUNCH_ON_TILES(columns_backward);
}
