# The registration cache also serves uDAPL.
libcore_la_SOURCES += transports/engine/pin_cache.c transports/engine/pin_cache.h \
    transports/engine/page_watch.c transports/engine/page_watch.h runtime/thread.h

if HAVE_VERBS
libcore_la_SOURCES += transports/verbs/adapter.c transports/verbs/adapter.h \
    transports/verbs/door.c transports/verbs/door.h \
    transports/verbs/fabric.c transports/verbs/fabric.h \
    transports/verbs/library.c transports/verbs/library.h \
    transports/verbs/link.c transports/verbs/link.h \
    transports/verbs/port.c transports/verbs/port.h \
    transports/verbs/verbs.c
endif

# A site's check of its fabric.
dist_bin_SCRIPTS = tools/weft-fabric-check
bin_PROGRAMS += weft-time-rail
weft_time_rail_SOURCES = tools/weft-time-rail.c
weft_time_rail_LDADD = libcore.la $(HWLOC_LIBS)
