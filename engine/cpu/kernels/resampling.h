static const struct ResamplingKernels { int unused; } resampling_kernels;
