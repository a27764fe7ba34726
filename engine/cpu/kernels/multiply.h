/* The matrix product's kernel. A tile of C, TILE_ROWS by TILE_COLUMNS, stays in registers while
 * the depth passes: each step loads a row of B, and adds it to every row of the tile, times that
 * row's element of A. B is packed into a panel that stays in cache; A is read where it lies. */
#ifndef TAPER_KERNELS_MULTIPLY_H
#define TAPER_KERNELS_MULTIPLY_H

#include "engine/cpu/denormals.h"
#include "engine/cpu/kernels/multiply_vector.h"
#include "engine/cpu/kernels/transpose.h"
#include "engine/cpu/product.h"

/* With a register for each vector of B's row and one for A's element, these fill the registers. */
#define TILE_VECTORS (VECTOR_REGISTERS / 8)
enum { TILE_COLUMNS = TILE_VECTORS * LANES, PANEL_DEPTH = 256 };

/* A block's rows, times one panel of B. Offsets are in elements. */
typedef struct {
    const Element *a, *b, *bias;
    Element *c;
    int64_t rows, columns, depth, b_stride;
    bool adds_to_c, applies_relu;
    /* The next panel before it is packed, if it is worth fetching early: some runs of elements. */
    const Element *next_b;
    int64_t next_runs, next_length, next_stride, runs_per_tile;
    int64_t a_rows[BLOCK_ROWS], c_rows[BLOCK_ROWS], a_depth[PANEL_DEPTH];
} Panel;

static ALWAYS_INLINE void store_tile(const Panel *p, int64_t first_row, int vectors,
                                     Vector sums[TILE_ROWS][TILE_VECTORS]) {
    int64_t rows = p->rows - first_row, last_columns = p->columns - (int64_t)(vectors - 1) * LANES;
    bool adds_to_c = p->adds_to_c, applies_relu = p->applies_relu;
    UNROLLED for (int i = 0; i < TILE_ROWS; i++) {
        if (i >= rows) continue;
        Element *c = p->c + p->c_rows[first_row + i];
        UNROLLED for (int64_t v = 0; v < vectors; v++) {
            int64_t count = v + 1 < vectors ? LANES : last_columns;
            Vector sum = sums[i][v];
            if (adds_to_c) sum += vector_load(c + v * LANES, count);
            if (applies_relu) sum = vector_select(sum < 0, vector_of(0), sum);
            vector_store(c + v * LANES, sum, count);
        }
    }
}

/* Asks for what would otherwise be waited for: this tile of C, and its share of the next panel. */
static ALWAYS_INLINE void fetch_ahead(const Panel *p, int64_t first_row, int vectors) {
    enum { LINE = CACHE_LINE / sizeof(Element) };
    for (int64_t i = first_row; i < min_i64(first_row + TILE_ROWS, p->rows); i++)
        for (int j = 0; j < vectors * LANES; j += LINE)
            __builtin_prefetch(p->c + p->c_rows[i] + j, 1, 2);
    if (!p->next_b) return;
    int64_t first = first_row / TILE_ROWS * p->runs_per_tile;
    for (int64_t run = first; run < min_i64(first + p->runs_per_tile, p->next_runs); run++)
        for (int64_t j = 0; j < p->next_length; j += LINE)
            __builtin_prefetch(p->next_b + run * p->next_stride + j, 0, 2);
}

static ALWAYS_INLINE void multiply_tiles(const Panel *p, int vectors, bool a_has_columns) {
    int64_t last_columns = p->columns - (int64_t)(vectors - 1) * LANES;
    Vector start[TILE_VECTORS];
    UNROLLED for (int64_t v = 0; v < vectors; v++) start[v] =
        p->bias ? vector_load(p->bias + v * LANES, p->columns - v * LANES) : vector_of(0);

    for (int64_t first_row = 0; first_row < p->rows; first_row += TILE_ROWS) {
        const Element *a[TILE_ROWS], *b = p->b;
        Vector sums[TILE_ROWS][TILE_VECTORS];
        if (p->depth > PANEL_DEPTH / 2) fetch_ahead(p, first_row, vectors);
        UNROLLED for (int i = 0; i < TILE_ROWS; i++) {
            a[i] = p->a + p->a_rows[first_row + i];
            UNROLLED for (int v = 0; v < vectors; v++) sums[i][v] = start[v];
        }
        for (int64_t k = 0; k < p->depth; k++) {
            Vector row[TILE_VECTORS];
            UNROLLED for (int64_t v = 0; v < vectors; v++) row[v] =
                vector_load(b + k * p->b_stride + v * LANES, LANES);
            UNROLLED for (int i = 0; i < TILE_ROWS; i++) {
                const Element *factor = a[i] + p->a_depth[k];
                UNROLLED for (int64_t v = 0; v < vectors; v++) {
                    int64_t count = v + 1 < vectors ? LANES : last_columns;
                    sums[i][v] += row[v] * (a_has_columns ? vector_load(factor + v * LANES, count)
                                                          : vector_of(*factor));
                }
            }
        }
        store_tile(p, first_row, vectors, sums);
    }
}

/* A loop of its own for each width, so that narrow products waste no work. */
static __attribute__((noinline)) void multiply_panel(const Panel *p) {
    switch (ceil_div(p->columns, LANES)) {
    case 1: multiply_tiles(p, 1, false); break;
#if TILE_VECTORS > 2
    case 2: multiply_tiles(p, 2, false); break;
    case 3: multiply_tiles(p, 3, false); break;
#endif
    default: multiply_tiles(p, TILE_VECTORS, false); break;
    }
}

/* The same for an A that has columns. Only the last panel has a vector to mask. */
static __attribute__((noinline)) void multiply_panel_by_columns(Panel *p) {
    if (p->columns == TILE_COLUMNS) {
        multiply_tiles(p, TILE_VECTORS, true);
        return;
    }
    for (int64_t left = p->columns; left > 0; left -= LANES) {
        p->columns = min_i64(left, LANES);
        multiply_tiles(p, 1, true);
        p->a += p->columns, p->b += p->columns, p->c += p->columns;
        if (p->bias) p->bias += p->columns;
    }
}

/* Lists where `count` positions of an axis lie, from `first` on. */
static void list_offsets(int64_t *offsets, const Axis *axis, int64_t first, int64_t count) {
    if (count == 0) return;
    int64_t k = first, j = 0, i = 0;
    if (first >= axis->size[2])
        k = first % axis->size[2], j = first / axis->size[2] % axis->size[1],
        i = first / axis->size[2] / axis->size[1];
    for (int64_t *end = offsets + count; offsets < end; k = 0) {
        int64_t offset = i * axis->stride[0] + j * axis->stride[1] + k * axis->stride[2],
                stride = axis->stride[2];
        for (int64_t n = min_i64(axis->size[2] - k, end - offsets); n > 0; n--, offset += stride)
            *offsets++ = offset;
        if (++j == axis->size[1]) j = 0, i++;
    }
}

/* Points the panel at its rows of B: where they lie if they are whole vectors and close together,
 * else at a copy in `buffer`, filled up with zeros. */
static void pack(Panel *p, Element *buffer, const Element *b, const int64_t *rows,
                 int64_t column_stride, bool evenly_spaced) {
    int64_t width = round_up(p->columns, LANES), spacing = p->depth > 1 ? rows[1] - rows[0] : 1;
    bool is_reused = p->rows > 2L * TILE_ROWS;
    p->b = buffer;
    p->b_stride = width;
    if (p->depth == 0) return;

    if (column_stride == 1 && evenly_spaced && width == p->columns &&
        (spacing <= width || !is_reused)) {
        p->b = b + rows[0];
        p->b_stride = spacing;
    } else if (column_stride == 1) {
        for (int64_t k = 0; k < p->depth; k++)
            for (int64_t j = 0; j < width; j += LANES)
                vector_store(buffer + k * width + j, vector_load(b + rows[k] + j, p->columns - j),
                             LANES);
    } else {
        if (width > p->columns)
            for (int64_t k = 1; k <= p->depth; k++)
                vector_store(buffer + k * width - LANES, vector_of(0), LANES);
        if (evenly_spaced && spacing == 1)
            transpose(buffer, width, b + rows[0], column_stride, p->depth, p->columns);
        else
            for (int64_t k = 0; k < p->depth; k++)
                for (int64_t j = 0; j < p->columns; j++)
                    buffer[k * width + j] = b[rows[k] + j * column_stride];
    }
}

static bool is_evenly_spaced(const Axis *axis) {
    const int64_t *size = axis->size, *stride = axis->stride;
    return (size[1] == 1 || stride[1] == size[2] * stride[2]) &&
           (size[0] == 1 || stride[0] == size[1] * size[2] * stride[2]);
}

/* Only a few runs a tile, or the fetching would stall the arithmetic. */
static void plan_fetch(Panel *p, const Product *product, const Element *next) {
    enum { MOST_FETCHED = 16 * TILE_COLUMNS };
    int64_t along = product->b.depth.stride[2], across = product->b.column_stride;
    p->next_b = (across == 1 || along == 1) && axis_is_plain(&product->b.depth) ? next : NULL;
    if (!p->next_b) return;
    p->next_runs = across == 1 ? p->depth : TILE_COLUMNS;
    p->next_length = across == 1 ? TILE_COLUMNS : p->depth;
    p->next_stride = across == 1 ? along : across;
    p->runs_per_tile = min_i64(ceil_div(p->next_runs, ceil_div(p->rows, TILE_ROWS)),
                               ceil_div(MOST_FETCHED, p->next_length));
}

static void multiply_matrices(const Product *product, const ProductBlock *block) {
    _Alignas(VECTOR_BYTES) Element buffer[PANEL_DEPTH * TILE_COLUMNS];
    int64_t b_rows[PANEL_DEPTH];
    const Element *a = (const Element *)product->a.data + block->batch * product->a.batch_stride;
    const Element *b = (const Element *)product->b.data + block->batch * product->b.batch_stride;
    const Element *bias = product->bias.data;
    Element *c = (Element *)product->c.data + block->batch * product->c.batch_stride;

    Panel p;
    p.rows = block->rows[1] - block->rows[0];
    list_offsets(p.a_rows, &product->a.rows, block->rows[0], p.rows);
    list_offsets(p.c_rows, &product->c.rows, block->rows[0], p.rows);
    /* A short last tile computes the first row again, and does not store it. */
    for (int64_t i = p.rows; i % TILE_ROWS; i++) p.a_rows[i] = p.a_rows[0];

    int64_t depth = block->depth[1] - block->depth[0],
            passes = max_i64(ceil_div(depth, PANEL_DEPTH), 1);
    int64_t pass_depth = passes > 1 ? round_up(ceil_div(depth, passes), LANES) : depth;
    for (int64_t pass = 0; pass < passes; pass++) {
        p.depth = clamp_i64(depth - pass * pass_depth, 0, pass_depth);
        p.adds_to_c = pass > 0;
        p.applies_relu = pass == passes - 1 && product->activation == ACTIVATION_RELU;
        list_offsets(p.a_depth, &product->a.depth, block->depth[0] + pass * pass_depth, p.depth);
        list_offsets(b_rows, &product->b.depth, block->depth[0] + pass * pass_depth, p.depth);
        for (int64_t j = block->columns[0]; j < block->columns[1]; j += TILE_COLUMNS) {
            p.columns = min_i64(TILE_COLUMNS, block->columns[1] - j);
            p.a = product->a_has_columns ? a + j : a;
            p.c = c + j;
            p.bias =
                bias && pass == 0 ? bias + block->batch * product->bias.batch_stride + j : NULL;
            pack(&p, buffer, b + j * product->b.column_stride, b_rows, product->b.column_stride,
                 is_evenly_spaced(&product->b.depth));
            bool is_last = j + TILE_COLUMNS >= block->columns[1];
            int64_t next =
                (is_last ? block->columns[0] : j + TILE_COLUMNS) * product->b.column_stride +
                (is_last ? pass_depth * product->b.depth.stride[2] : 0);
            plan_fetch(&p, product,
                       p.depth == 0 || (is_last && pass == passes - 1) ? NULL
                                                                       : b + b_rows[0] + next);
            if (product->a_has_columns) multiply_panel_by_columns(&p);
            else multiply_panel(&p);
        }
    }
}

static void multiply(const Product *product, const ProductBlock *block) {
    FLUSH_DENORMALS;
    if (has_vector_operand(product)) multiply_vectors(product, block);
    else multiply_matrices(product, block);
}

#endif
