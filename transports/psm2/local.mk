if HAVE_PSM2
libcore_la_SOURCES += \
    transports/psm2/adapters.c transports/psm2/adapters.h \
    transports/psm2/endpoint.c transports/psm2/key.h \
    transports/psm2/library.c transports/psm2/library.h \
    transports/psm2/links.c transports/psm2/links.h
endif
