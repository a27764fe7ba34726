/* The most float32 arithmetic that one core does: chains of multiply-adds that stay in registers.
 * It is built for this machine's own instruction set, and prints GFLOP/s. */
#include <stdio.h>
#include <time.h>

typedef float Vector __attribute__((vector_size(__BIGGEST_ALIGNMENT__)));
enum { CHAINS = 12, STEPS = 200000000, LANES = sizeof(Vector) / sizeof(float) };

static double now(void) {
    struct timespec t;
    timespec_get(&t, TIME_UTC);
    return (double)t.tv_sec + 1e-9 * (double)t.tv_nsec;
}

int main(void) {
    volatile float half = 0.5F; /* So that the compiler cannot work the chains out. */
    Vector chains[CHAINS], factor = (Vector){0} + half;
    for (int i = 0; i < CHAINS; i++) chains[i] = factor * (float)i;
    double start = now();
    for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 12
        for (int i = 0; i < CHAINS; i++) chains[i] = chains[i] * factor + factor;
    }
    for (int i = 0; i < CHAINS; i++) half += chains[i][0] + chains[i][LANES - 1];
    printf("%.1f\n", 2e-9 * CHAINS * LANES * STEPS / (now() - start));
}
