static const struct NormalizationKernels { int unused; } normalization_kernels;
