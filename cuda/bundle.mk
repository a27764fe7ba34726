# `make gpu-bundle`: all that a bare GPU machine needs to check and time the plug-in.

.PHONY: gpu-bundle pack-gpu-bundle
RELOCATABLE := $(BUILD)/relocatable

gpu-bundle:
ifeq ($(CUDA),1)
	@scripts/packages.sh install build data test
	@$(MAKE) pack-gpu-bundle
else
	@echo 'The bundle holds the CUDA plug-in, which needs the CUDA toolkit and CUDA=1.' >&2; exit 1
endif

# The usual libtaper.so is named by its full path, which another machine lacks.
$(RELOCATABLE)/libtaper.so: $(LIBRARY_OBJECTS)
	$(call show,LINK) $(LINK_SHARED) -Wl,-soname,$(@F) $^ $(LIBRARY_LIBS) -o $@

$(RELOCATABLE)/to_device: examples/tutorials/to_device.c $(RELOCATABLE)/libtaper.so
	$(call show,CC) $(CC) $(CFLAGS) $(LDFLAGS) $< -Iinclude -L$(@D) -ltaper -lm -o $@

pack-gpu-bundle: all $(BUILD)/tests $(BUILD)/emulated/libtaper_cuda.so $(RELOCATABLE)/to_device
	OBJCOPY='$(OBJCOPY)' scripts/gpu-bundle.sh $(BUILD) $(OPENMP_BLAS)
