/* Sorting, and finding the first few of the sorted order. */
#include "cuda/kernels/sort.h"
#include "cuda/loop.h"

/* The most elements that a thread looks at in search of an extreme. */
enum { STEPS = 64 };

bool cuda_sort(const char *caller, const Sorting *s) {
    if (numel_of(s->values) == 0) return true;
    const Queue *queue = queue_for(caller, device_of(s->x));
    if (!queue) return false;
    Lines lines;
    lines_init(&lines, (const Tensor *[]){s->x, s->values, s->indices}, 3, s->dim);
    SortLaunch sort = {.lines = line_loop_of(&lines, STEPS),
                       .wanted = s->values->shape.size[s->dim],
                       .descending = s->descending,
                       .nan_first = s->nan_first};
    if (sort.wanted > 1) {
        sort.lines.span = min_i64(power_of_two_above(lines.length), SORT_TILE);
        sort.lines.pieces = ceil_div(lines.length, sort.lines.span);
    }
    sort.pitch = items_kept(lines.length, sort.lines.span, sort.wanted);

    TENSOR_SCOPE;
    for (int i = 0; i < min_i64(sort.lines.pieces, 2); i++) {
        Tensor *items = tensor_new(caller, SHAPE(lines.starts.numel, sort.pitch, sizeof(SortItem)),
                                   DTYPE_U8, device_of(s->x));
        if (!items) return false;
        sort.items[i] = data_of(items);
    }
    return succeeded(caller, launch_sort(queue, &sort));
}
