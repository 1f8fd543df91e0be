mpi_sources += mpi/p2p/buffered.c mpi/p2p/complete.c mpi/p2p/generalized.c mpi/p2p/probe.c \
    mpi/p2p/receive.c mpi/p2p/request.c mpi/p2p/request.h mpi/p2p/route.c mpi/p2p/route.h \
    mpi/p2p/send.c mpi/p2p/status.c mpi/p2p/status.h
