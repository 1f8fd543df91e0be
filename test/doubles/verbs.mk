# One library stands in for both libibverbs and librdmacm.
ifneq ($(shell grep -s 'define HAVE_RDMACM' $(BUILD)/config.h),)
system_needs += $(OUT)/verbs/libibverbs.so.1
$(OUT)/verbs/libibverbs.so.1: $(wildcard $(SOURCE)/test/doubles/verbs/*.[ch]) $(OUT)/flags
	@mkdir -p $(@D)
	$(CC) $(FLAGS) -fPIC -shared -Wl,-Bsymbolic-functions -o $@ $(filter %.c,$^)
	ln -sf libibverbs.so.1 $(@D)/librdmacm.so.1
endif
