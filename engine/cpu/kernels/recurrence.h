static const struct RecurrenceKernels { int unused; } recurrence_kernels;
