libruntime_la_SOURCES += \
	runtime/alone.c \
	runtime/bootstrap.h \
	runtime/clock.h \
	runtime/job.c runtime/job.h \
	runtime/library.c runtime/library.h \
	runtime/lifeline.c \
	runtime/list.h \
	runtime/memory.c runtime/memory.h \
	runtime/message.c runtime/message.h \
	runtime/mpirun.h \
	runtime/name.h \
	runtime/pmi.c \
	runtime/pmi_wire.c runtime/pmi_wire.h \
	runtime/settings.c runtime/settings.h \
	runtime/stack.c runtime/stack.h \
	runtime/status.c runtime/status.h \
	runtime/table.c runtime/table.h \
	runtime/text.c runtime/text.h \
	runtime/thread.h

if HAVE_PMIX
libruntime_la_SOURCES += runtime/pmix.c
endif
