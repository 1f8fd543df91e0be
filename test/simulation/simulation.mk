# The simulation has an engine of its own, so it cannot be part of the unit tests' program.
system_needs += $(OUT)/simulation $(OUT)/libmany_cpus.so

$(OUT)/objects/simulation/%.o: private FLAGS += -O2
$(OUT)/simulation: $(patsubst %,$(OUT)/objects/simulation/%.o,main network results scaling) \
        $(harness) $(BUILD)/.libs/libcore.a
	$(LINK) -o $@ $^ $(reporter_libraries) -lm

$(OUT)/libmany_cpus.so: $(SOURCE)/test/simulation/many_cpus.c
	$(CC) -D_GNU_SOURCE -Wall -Wextra -shared -fPIC -o $@ $<
