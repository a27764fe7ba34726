#include "cuda/kernels/reduce.h"

#include "cuda/kernels/fold.cuh"

namespace {

/* The lanes of one result are `spacing` threads apart. The first ends up with their total. */
template <class Total>
__device__ Total total_of_lanes(Fold<Total> fold, Total total, int lane, int lanes, int spacing) {
    __shared__ Total totals[REDUCE_BLOCK];
    for (int half = lanes / 2; half > 0; half /= 2) {
        if (lane >= half && lane < 2 * half) totals[threadIdx.x] = total;
        __syncthreads();
        if (lane < half) total = fold.combine(total, totals[threadIdx.x + half * spacing]);
    }
    if (lanes > 1) __syncthreads();
    return total;
}

/* A thread loads N elements at a time, for TOTALS results. */
template <class Total, int N, int TOTALS> __global__ void reduce(const ReducePass pass) {
    const Fold<Total> fold = {pass.op, pass.takes_totals};
    const Loop &results = pass.results;
    int per_block = REDUCE_BLOCK / pass.lanes, spacing = pass.goes_across ? per_block : 1;
    int lane = threadIdx.x / spacing % pass.lanes;
    int own = pass.goes_across ? threadIdx.x % per_block : threadIdx.x / pass.lanes;

    for (int64_t first = int64_t{blockIdx.x} * per_block; first < results.numel;
         first += int64_t{gridDim.x} * per_block) {
        bool exists = first + own < results.numel;
        auto offsets = offsets_at<2>(results, exists ? first + own : 0);
        Pack<Total, TOTALS> totals;
        for (Total &total : totals.at) total = fold.start();
        for (int64_t i = blockIdx.y * pass.lanes + lane; exists && i < pass.elements.numel;
             i += int64_t{pass.pieces} * pass.lanes) {
            const char *at =
                results.data[0] + offsets.of[0] + offsets_at<1>(pass.elements, i).of[0];
            if constexpr (N > 1)
                fold.take(totals, convert<Total>(load_floats<N>(results.dtype[0], at)));
            else fold.take(totals, Pack<Total, 1>{{load<Total>(results.dtype[0], at)}});
        }
        char *out = results.data[1] + offsets.of[1] + blockIdx.y * pass.piece_stride;
        UNROLLED for (int i = 0; i < TOTALS; i++) {
            Total total = total_of_lanes(fold, totals.at[i], lane, pass.lanes, spacing);
            if (!exists || lane > 0) continue;
            if constexpr (!std::is_integral_v<Total>)
                if (pass.divisor != 1) total = total / pass.divisor;
            store(results.dtype[1], out + i * (results.stride[0][1] / TOTALS), total);
        }
    }
}

} // namespace

LAUNCHER launch_reduce(const Queue *queue, const ReducePass *pass) {
    auto launch = [&](void (*kernel)(ReducePass)) {
        int64_t blocks = ceil_div(pass->results.numel, REDUCE_BLOCK / pass->lanes);
        return LAUNCH(kernel, dim3(grid_for(queue, blocks), pass->pieces), REDUCE_BLOCK, 0,
                      queue->stream, *pass);
    };
    if (pass->is_packed)
        return launch(pass->goes_across ? reduce<double, FLOAT_PACK, FLOAT_PACK>
                                        : reduce<double, FLOAT_PACK, 1>);
    return with_total_type(pass->results.dtype[0],
                           [&](auto zero) { return launch(reduce<decltype(zero), 1, 1>); });
}
