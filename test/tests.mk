# Builds the tests into BUILD/tests; test/build calls it. It is plain GNU make, because automake
# has no wildcards. A file test/FOLDER/NAME.mk may add rules, and add to these variables:
#   unit_needs, system_needs, conformance_needs   more targets to build for those tests
#   unit_objects, unit_libraries                  more to link into the unit tests
# ONLY=FILE... leaves out the tests of all other files.
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
MAKEFLAGS += --no-builtin-rules

OUT := $(BUILD)/tests
FLAGS := -std=gnu11 -D_GNU_SOURCE -Wall -Wextra $(CFLAGS) -O1 -pthread -I$(SOURCE) -I$(BUILD) \
    -isystem $(PREFIX)/include -fmacro-prefix-map=$(SOURCE)/=
COMPILE = $(CC) $(FLAGS) -MMD -MP
LINK = $(LINKER) $(CFLAGS) -pthread $(LDFLAGS)
MPI_LIBRARY := -L$(PREFIX)/lib -Wl,-rpath,$(PREFIX)/lib -lmpi
ABI_MPICC := $(PREFIX)/bin/mpicc -mpi-abi

ifeq ($(CROSS),yes)
LINKER := $(CC)
reporter := $(OUT)/objects/harness/plain.o
else
LINKER := $(CXX)
reporter := $(OUT)/objects/harness/googletest.o
reporter_libraries := -lgtest
endif
harness := $(OUT)/objects/harness/runner.o $(OUT)/objects/harness/checks.o $(reporter)

# A file with no test in it holds helpers, and is always linked.
files_in = $(wildcard $(SOURCE)/test/$1/*.c)
helpers_in = $(shell grep -Lw -e TEST -e FULL_TEST $(call files_in,$1) </dev/null | grep '\.c$$')
chosen_in = $(if $(ONLY),$(sort $(filter $(ONLY),$(call files_in,$1)) $(call helpers_in,$1)),\
    $(call files_in,$1))
objects_of = $(patsubst $(SOURCE)/test/%.c,$(OUT)/objects/%.o,$(call chosen_in,$1))
conformance_objects := $(OUT)/objects/harness/conformance.o $(call objects_of,conformance)
programs := $(patsubst $(SOURCE)/test/%.c,$(OUT)/%,$(call files_in,programs))

-include $(filter-out $(SOURCE)/test/bench/local.mk,$(wildcard $(SOURCE)/test/*/*.mk))

.PHONY: all unit conformance conformance-abi system programs always
all: unit conformance conformance-abi system
unit: $(OUT)/unit $(unit_needs)
conformance: $(OUT)/conformance $(conformance_needs)
conformance-abi: $(OUT)/conformance-abi
system: $(OUT)/system programs $(system_needs)
programs: $(programs)

# These two change only when their text does; installing gives an unchanged mpi.h a new date.
record = @mkdir -p $(OUT); text=$$($1); [ "$$text" = "$$(cat $@ 2>/dev/null)" ] || echo "$$text" >$@
$(OUT)/flags: always
	$(call record,echo '$(CC) $(FLAGS)'; find $(PREFIX)/include -name 'mpi*.h' -exec cksum {} + 2>&1)
$(OUT)/%.files: always
	$(call record,echo $(call chosen_in,$*))

$(OUT)/objects/%.o: $(SOURCE)/test/%.c $(OUT)/flags
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<

$(OUT)/objects-abi/%.o: $(SOURCE)/test/%.c $(OUT)/flags
	@mkdir -p $(@D)
	$(ABI_MPICC) $(filter-out -isystem $(PREFIX)/include,$(FLAGS)) -O0 -MMD -MP -c -o $@ $<

$(OUT)/objects/harness/googletest.o: $(SOURCE)/test/harness/googletest.cc
	@mkdir -p $(@D)
	$(CXX) -Wall -Wextra $(filter -Werror,$(CFLAGS)) -I$(SOURCE) -MMD -MP -c -o $@ $<

$(OUT)/objects/harness/checks.o: private FLAGS += -O2
$(OUT)/objects/unit/%.o: private FLAGS += -include $(BUILD)/config.h $(LIBRARY_FLAGS)
$(OUT)/objects/harness/command.o: private FLAGS += -DTEST_SOURCE='"$(SOURCE)"' \
    -DTEST_BUILD='"$(BUILD)"' -DTEST_PREFIX='"$(PREFIX)"' -DTEST_BIN='"$(OUT)"'

$(OUT)/unit: $(call objects_of,unit) $(unit_objects) $(OUT)/objects/harness/command.o $(harness) \
        $(BUILD)/.libs/libcore.a $(OUT)/unit.files
	$(LINK) -o $@ $(filter %.o,$^) $(filter %.a,$^) $(unit_libraries) $(reporter_libraries) -lm

$(OUT)/system: $(call objects_of,system) $(OUT)/objects/harness/command.o $(harness) \
        $(OUT)/system.files
	$(LINK) -o $@ $(filter %.o,$^) $(reporter_libraries) -lm

$(OUT)/conformance: $(conformance_objects) $(harness) $(OUT)/conformance.files
	$(LINK) -o $@ $(filter %.o,$^) $(MPI_LIBRARY) $(reporter_libraries) -lm

$(OUT)/conformance-abi: $(subst $(OUT)/objects/,$(OUT)/objects-abi/,$(conformance_objects)) $(harness) \
        $(OUT)/conformance.files
	$(ABI_MPICC) $(CFLAGS) -pthread $(LDFLAGS) -o $@ $(filter %.o,$^) -lgtest -lstdc++ -lm

$(OUT)/programs/%: $(OUT)/objects/programs/%.o
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -pthread $(LDFLAGS) -o $@ $^ -Wl,--as-needed $(MPI_LIBRARY) -lm

-include $(wildcard $(OUT)/objects*/*/*.d $(OUT)/*.d)
