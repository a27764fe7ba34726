/* The optimizer's step: one pass over all parameters, taken end to end. */
#include "engine/cpu/cpu.h"
#include "engine/cpu/kernels.h"
#include "engine/pool.h"
#include "engine/scope.h"

typedef struct {
    Update update; /* With tensors that the kernel can take. */
    int64_t begin, end;
} Stretch;

static void update_range(void *stretches, int64_t begin, int64_t end) {
    for (const Stretch *s = stretches; begin < end; s++) {
        if (s->end <= begin) continue;
        int64_t stop = min_i64(end, s->end);
        kernels_for(s->update.parameter->dtype)
            ->update(&s->update, begin - s->begin, stop - s->begin);
        begin = stop;
    }
}

static int64_t *skipped_of(const Update *update) { return data_of(update->skipped); }

/* Whether the step is left out, which is then counted. */
static bool skips(const Update *updates, size_t count) {
    if (count == 0 || updates->rule == UPDATE_UNSCALE || !updates->overflowed ||
        !*(const bool *)data_of(updates->overflowed))
        return false;
    for (size_t i = 0; i < count; i++)
        if (updates[i].skipped) ++*skipped_of(&updates[i]);
    return true;
}

bool cpu_update(const char *caller, const Update *updates, size_t count) {
    if (skips(updates, count)) return true;
    TENSOR_SCOPE;
    Stretch *stretches = scope_allocate(count, sizeof *stretches);
    if (!stretches) return false;
    int64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        Update update = updates[i];
        if (update.skipped) update.step -= *skipped_of(&update);
        Layout layout = layout_dense(&update.parameter->layout);
        update.parameter = (Tensor *)staged_input(caller, update.parameter, layout);
        update.grad = staged_input(caller, update.grad, layout);
        if (!update.parameter || !update.grad) return false;
        stretches[i] = (Stretch){update, total, total + numel_of(update.grad)};
        total = stretches[i].end;
    }
    parallel_for(total, GRAIN / 2, update_range, stretches);
    for (size_t i = 0; i < count; i++)
        if (!unstage(caller, updates[i].parameter, stretches[i].update.parameter)) return false;
    return true;
}
