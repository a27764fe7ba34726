/* taper info */
#include "train/commands.h"

int command_info(const Arguments *arguments) {
    (void)arguments;
    const char *no_gpu = device_unavailable_reason(DEVICE_CUDA(0));
    printf("version:         %s\n", taper_version());
    printf("instruction set: %s\n", taper_cpu_capability());
    printf("threads:         %d\n", taper_get_num_threads());
    printf("BLAS:            %s\n", taper_blas_description());
    printf("GPUs:            %s%s\n", no_gpu ? "none: " : "",
           no_gpu ? no_gpu : device_name(DEVICE_CUDA(0)));
    return EXIT_SUCCESS;
}
