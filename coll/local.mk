libcore_la_SOURCES += \
    coll/algorithms.h coll/blocks.c coll/board.c coll/board.h coll/call.c coll/call.h \
    coll/collective.h coll/crew.h coll/dispatch.c coll/exchange.c coll/kernels.c coll/kernels.h \
    coll/mismatch.c coll/mismatch.h coll/on_board.c coll/own_use.c coll/pair.c coll/pair.h \
    coll/reduce.c coll/reduction.c coll/reduction.h coll/rooted.c coll/scan.c coll/scratch.c coll/sides.c \
    coll/team.c coll/team.h coll/tree.h
