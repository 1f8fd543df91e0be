# One library stands in for both libibverbs and librdmacm; the second name only leads to it.
ifneq ($(shell grep -s 'define HAVE_RDMACM' $(BUILD)/config.h),)
system_needs += $(OUT)/verbs/libibverbs.so.1
$(OUT)/verbs/libibverbs.so.1: $(wildcard $(SOURCE)/test/doubles/verbs/*.[ch]) $(OUT)/flags
	@mkdir -p $(@D)
	$(CC) $(FLAGS) -fPIC -shared -Wl,-Bsymbolic-functions,-soname,$(@F) -o $@ $(filter %.c,$^)
	rm -f $(@D)/librdmacm.so.1
	$(CC) -shared -Wl,-soname,librdmacm.so.1,--no-as-needed -o $(@D)/librdmacm.so.1 $@
endif
