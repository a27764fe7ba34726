/* Factoring matrices, through LAPACK. */
#include "engine/cpu/cpu.h"
#include "engine/error.h"

bool cpu_linalg(const char *caller, const Linalg *problem) {
    (void)problem;
    return FAIL_IN(caller, "there is no such factorisation");
}
