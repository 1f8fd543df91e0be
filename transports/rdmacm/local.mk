if HAVE_VERBS
if HAVE_RDMACM
libcore_la_SOURCES += transports/rdmacm/rdmacm.c
endif
endif
