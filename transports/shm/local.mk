libcore_la_SOURCES += \
    transports/shm/bell.c transports/shm/bell.h \
    transports/shm/channel.c transports/shm/channel.h \
    transports/shm/join.c transports/shm/join.h \
    transports/shm/process_copy.c transports/shm/process_copy.h \
    transports/shm/ring.h \
    transports/shm/segment.c transports/shm/segment.h \
    transports/shm/shm.c
