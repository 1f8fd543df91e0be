if HAVE_UDAPL
libcore_la_SOURCES += \
    transports/udapl/connect.c \
    transports/udapl/library.c transports/udapl/library.h \
    transports/udapl/links.c transports/udapl/links.h \
    transports/udapl/pairing.c transports/udapl/pairing.h \
    transports/udapl/provider.c transports/udapl/provider.h \
    transports/udapl/registry.c transports/udapl/registry.h
endif
