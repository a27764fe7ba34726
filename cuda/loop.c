#include "cuda/loop.h"

_Static_assert(LOOP_OPERANDS == MAX_OPERANDS, "a loop holds an iterator's operands");

static int bits_for(int64_t n) { return n > 1 ? 64 - __builtin_clzll(n - 1) : 0; }

int64_t power_of_two_above(int64_t n) { return INT64_C(1) << bits_for(n); }

/* The multiplier is 2^(64 + shift) / value, rounded up, without its 65th bit. */
Divisor divisor_of(int64_t value) {
    int shift = bits_for(value);
    __uint128_t excess = (UINT64_C(1) << shift) - value;
    return (Divisor){value, (uint64_t)((excess << 64) / (uint64_t)value) + 1, shift};
}

Loop loop_of(const Iterator *it) {
    Loop loop = {.count = it->count, .ndim = it->ndim, .numel = it->numel};
    for (int d = 0; d < it->ndim; d++) loop.size[d] = divisor_of(it->size[d]);
    for (int i = 0; i < it->count; i++) {
        loop.dtype[i] = it->dtype[i];
        if (is_constant(it, i)) continue;
        loop.data[i] = it->data[i];
        for (int d = 0; d < it->ndim; d++) loop.stride[d][i] = it->stride[d][i];
    }
    return loop;
}

LineLoop line_loop_of(const Lines *lines, int64_t per_lane) {
    enum { LANES = 32 };
    const Iterator *starts = &lines->starts;
    bool goes_along = starts->numel < LANES || lines->stride[0] < starts->stride[0][0];
    LineLoop loop = {.starts = loop_of(starts), .length = lines->length};
    for (int i = 0; i < starts->count; i++) loop.stride[i] = lines->stride[i];
    loop.lanes = goes_along ? (int)min_i64(power_of_two_above(loop.length), LANES) : 1;
    loop.span = min_i64(loop.lanes * per_lane, loop.length);
    loop.pieces = ceil_div(loop.length, loop.span);
    return loop;
}

bool is_aligned(const Iterator *it, int operand, int64_t bytes) {
    uint64_t starts = (uintptr_t)it->data[operand];
    for (int d = 1; d < it->ndim; d++) starts |= it->stride[d][operand];
    return starts % min_i64(bytes, WIDEST_ACCESS) == 0;
}

bool can_pack(const Iterator *it, int operand, int64_t width) {
    int64_t size = dtype_size(it->dtype[operand]);
    return it->size[0] % width == 0 && it->stride[0][operand] == size &&
           is_aligned(it, operand, width * size);
}

void pack(Iterator *it, int64_t width) {
    it->size[0] /= width;
    it->numel /= width;
    for (int i = 0; i < it->count; i++) it->stride[0][i] *= width;
}

bool split_tail(const Iterator *it, Iterator *head, Iterator *tail) {
    enum { WORTH_A_LAUNCH = 1 << 16 };
    int64_t left_over = it->numel % WIDEST_ACCESS;
    if (it->ndim > 1 || it->numel < WORTH_A_LAUNCH || left_over == 0) return false;
    *head = *tail = *it;
    head->numel = head->size[0] = it->numel - left_over;
    tail->numel = tail->size[0] = left_over;
    for (int i = 0; i < it->count; i++) tail->data[i] += head->numel * it->stride[0][i];
    return true;
}
