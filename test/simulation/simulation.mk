# The simulation has an engine of its own, so it cannot be part of the unit tests' program.
system_needs += $(OUT)/simulation
simulation_sources := $(wildcard $(SOURCE)/test/simulation/*.c)

$(OUT)/objects/simulation/%.o: private FLAGS += -O2
$(OUT)/simulation: $(patsubst $(SOURCE)/test/%.c,$(OUT)/objects/%.o,$(simulation_sources)) \
        $(harness) $(BUILD)/.libs/libcore.a
	$(LINK) -o $@ $^ $(reporter_libraries) -lm
