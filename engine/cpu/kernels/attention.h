static const struct AttentionKernels { int unused; } attention_kernels;
