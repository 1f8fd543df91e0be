libcore_la_SOURCES += \
    transports/engine/across.c transports/engine/across.h \
    transports/engine/engine.c transports/engine/engine.h \
    transports/engine/frame.h \
    transports/engine/index.c transports/engine/index.h \
    transports/engine/lock.c transports/engine/lock.h \
    transports/engine/match.c transports/engine/match.h \
    transports/engine/node.h \
    transports/engine/op.h \
    transports/engine/peer.c transports/engine/peer.h \
    transports/engine/progress.c transports/engine/progress.h \
    transports/engine/quick.h \
    transports/engine/receive.c transports/engine/receive.h \
    transports/engine/send.c transports/engine/send.h \
    transports/engine/stall.c transports/engine/stall.h \
    transports/engine/transfer.c transports/engine/transfer.h \
    transports/engine/trial.c transports/engine/trial.h \
    transports/engine/wait.c
