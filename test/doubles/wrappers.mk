# Each wrapper stands in front of an installed library of the same name and overrides a few of its
# functions. It links to an empty library whose soname is the real one's path, so the loader takes
# every other function from there.
define wrapper
system_needs += $(OUT)/$1/$2
$(OUT)/$1/$2: $(SOURCE)/test/doubles/$1.c $(OUT)/flags
	@mkdir -p $$(@D)
	$(CC) -shared -o $$(@D)/real.so -xc /dev/null -Wl,-soname,$$$$($(CC) -print-file-name=$2)
	$(CC) $(FLAGS) -fPIC -shared -o $$@ $$< -Wl,--no-as-needed $$(@D)/real.so
endef

ifneq ($(shell grep -s 'define HAVE_PSM2' $(BUILD)/config.h),)
$(eval $(call wrapper,hfi,libpsm2.so.2))
endif
ifneq ($(shell grep -s 'define HAVE_UDAPL' $(BUILD)/config.h),)
$(eval $(call wrapper,awkward_dat,libdat2.so.2))
endif
