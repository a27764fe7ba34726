/* Running totals. A long line is cut into pieces, whose totals are scanned in their turn. */
#include "cuda/kernels/scan.h"
#include "cuda/loop.h"

enum { STEPS = 128 };

static bool scan(const char *caller, ScanPass pass, Tensor *out, const Tensor *x, int dim) {
    const Queue *queue = queue_for(caller, device_of(x));
    if (!queue) return false;
    Lines lines;
    lines_init(&lines, (const Tensor *[]){x, out}, 2, dim);
    pass.lines = line_loop_of(&lines, STEPS);
    TENSOR_SCOPE;
    if (pass.lines.pieces > 1) {
        Tensor *totals = tensor_new(caller, SHAPE(lines.starts.numel, pass.lines.pieces),
                                    dtype_for_totals(out->dtype), device_of(x));
        if (!totals) return false;
        pass.totals = data_of(totals);
        ScanPass first = pass;
        first.totals_only = true;
        if (!succeeded(caller, launch_scan(queue, &first)) ||
            !scan(caller, (ScanPass){.op = pass.op, .takes_totals = true}, totals, totals, 1))
            return false;
    }
    return succeeded(caller, launch_scan(queue, &pass));
}

bool cuda_scan(const char *caller, ReduceOp op, Tensor *out, const Tensor *x, int dim) {
    return numel_of(x) == 0 || scan(caller, (ScanPass){.op = op}, out, x, dim);
}
