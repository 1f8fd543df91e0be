libcore_la_SOURCES += transports/layout/build.c transports/layout/build.h \
    transports/layout/layout.h transports/layout/pack.c transports/layout/pieces.c \
    transports/layout/runs.h transports/layout/serial.c
