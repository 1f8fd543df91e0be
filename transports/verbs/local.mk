# The registration cache also serves uDAPL.
libcore_la_SOURCES += transports/engine/pin_cache.c transports/engine/pin_cache.h \
    transports/engine/page_watch.c transports/engine/page_watch.h
