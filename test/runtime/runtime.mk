unit_libraries += $(BUILD)/.libs/libmpirun.a $(BUILD)/.libs/libruntime.a
$(OUT)/unit: $(BUILD)/.libs/libmpirun.a

system_needs += $(OUT)/programs/job-facts
$(OUT)/programs/job-facts: $(OUT)/objects/runtime/job_facts.o $(BUILD)/.libs/libruntime.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -pthread $(LDFLAGS) -o $@ $^

# Their tests look for source lines.
$(OUT)/objects/programs/launched.o $(OUT)/objects/programs/stuck.o: private FLAGS += -g
