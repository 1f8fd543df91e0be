libcore_la_SOURCES += \
	transports/tcp/address.c transports/tcp/address.h \
	transports/tcp/stream.c transports/tcp/stream.h \
	transports/tcp/tcp.c
