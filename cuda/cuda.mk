# The CUDA plug-in, which is built where nvcc is found. CUDA=0 skips it. CUDA_HOME names the toolkit,
# and CUDNN_INCLUDE and CUDNN_LIB a cuDNN that is elsewhere.

NVCC ?= $(or $(shell command -v nvcc),$(wildcard /usr/local/cuda/bin/nvcc))
CUDA ?= $(if $(NVCC),1,0)

PLUGIN_SOURCES := $(wildcard cuda/*.c)
PLUGIN_KERNELS := $(wildcard cuda/kernels/*.cu)
# These have no state, so the plug-in links a copy of its own.
PLUGIN_SHARED := $(call objects,$(addprefix engine/,compute.c dtype.c iterator.c layout.c memory.c shape.c))
PLUGIN_OBJECTS := $(call objects,$(PLUGIN_SOURCES))
PLUGIN_KERNEL_OBJECTS := $(PLUGIN_KERNELS:%.cu=$(BUILD)/objects/%.o)

ifeq ($(CUDA),1)
CUDA_HOME ?= $(abspath $(dir $(realpath $(NVCC)))..)
CUDNN_INCLUDE ?= $(CUDA_HOME)/include
CUDNN_LIB ?= $(CUDA_HOME)/lib64
CUDA_INCLUDES := -isystem $(CUDA_HOME)/include -isystem $(CUDNN_INCLUDE)
CUDA_LIBS := $(foreach folder,$(sort $(CUDA_HOME)/lib64 $(CUDNN_LIB)),-L$(folder) -Wl,-rpath,$(folder)) \
    -lcudart -lcublasLt -l:libcudnn.so.9
# Machine code for these; newer GPUs compile the last one's PTX when they load it.
CUDA_ARCHS ?= 80 90
NVCC_FLAGS := -std=c++20 -O3 -I. -Iinclude -Xcompiler -fPIC,-fvisibility=hidden \
    $(foreach arch,$(CUDA_ARCHS),-gencode arch=compute_$(arch),code=sm_$(arch)) \
    -gencode arch=compute_$(lastword $(CUDA_ARCHS)),code=compute_$(lastword $(CUDA_ARCHS))

all: $(BUILD)/libtaper_cuda.so

$(PLUGIN_OBJECTS): private COMPILE += $(CUDA_INCLUDES)

$(PLUGIN_KERNEL_OBJECTS): $(BUILD)/objects/%.o: %.cu cuda/cuda.mk
	$(call show,NVCC) $(NVCC) $(NVCC_FLAGS) -MMD -MP -c $< -o $@

$(BUILD)/libtaper_cuda.so: $(PLUGIN_OBJECTS) $(PLUGIN_KERNEL_OBJECTS) $(PLUGIN_SHARED)
	$(call show,LINK) $(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,--version-script=cuda/exports.map $^ $(CUDA_LIBS) -lstdc++ -lm -pthread -o $@

-include $(patsubst %.o,%.d,$(PLUGIN_OBJECTS) $(PLUGIN_KERNEL_OBJECTS))
endif
