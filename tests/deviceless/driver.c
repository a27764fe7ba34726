/* A stand-in for libcuda.so.1. cuDNN compiles some kernels while it makes a plan, and hands them to
 * the driver. Without one that loads them, it silently leaves out those engines. */
enum { SUCCESS = 0, STUB_LIBRARY = 34 };

static char token;
int kernels_loaded; /* For the tests to read. */

/* These ignore the arguments that they do not name. */
int cuLibraryLoadData(void **library) { return *library = &token, SUCCESS; }
int cuLibraryGetKernel(void **kernel) { return kernels_loaded++, *kernel = &token, SUCCESS; }
int cuLibraryUnload(void) { return SUCCESS; }

int cuGetErrorString(int error, const char **text) {
    *text = error ? "no driver" : "no error";
    return SUCCESS;
}

int cuGetErrorName(int error, const char **text) { return cuGetErrorString(error, text); }

/* cuDNN looks these up, but a plan needs none of them. */
#define ABSENT(name)                                                                               \
    int name(void) { return STUB_LIBRARY; }
ABSENT(cuCtxGetCurrent)
ABSENT(cuCtxGetLimit)
ABSENT(cuCtxPopCurrent)
ABSENT(cuCtxPushCurrent)
ABSENT(cuDeviceGet)
ABSENT(cuDeviceGetCount)
ABSENT(cuDriverGetVersion)
ABSENT(cuKernelGetAttribute)
ABSENT(cuKernelSetAttribute)
ABSENT(cuLaunchCooperativeKernel)
ABSENT(cuLaunchKernel)
ABSENT(cuLaunchKernelEx)
ABSENT(cuLibraryLoadFromFile)
ABSENT(cuLinkAddData)
ABSENT(cuLinkComplete)
ABSENT(cuLinkCreate)
ABSENT(cuLinkDestroy)
ABSENT(cuOccupancyMaxPotentialClusterSize)
ABSENT(cuStreamGetCtx)
