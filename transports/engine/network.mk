libcore_la_SOURCES += \
	transports/engine/hello.c transports/engine/hello.h \
	transports/engine/path.h \
	transports/engine/paths.c transports/engine/paths.h \
	transports/engine/rails.c transports/engine/rails.h \
	transports/engine/report.c transports/engine/report.h \
	transports/engine/stripe.c transports/engine/stripe.h \
	transports/engine/timer.c
