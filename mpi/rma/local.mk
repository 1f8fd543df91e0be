mpi_sources += mpi/rma/access.c mpi/rma/control.c mpi/rma/control.h mpi/rma/dynamic.c \
    mpi/rma/epoch.c mpi/rma/origin.c mpi/rma/origin.h mpi/rma/segment.c mpi/rma/serve.c \
    mpi/rma/window.c mpi/rma/window.h mpi/rma/wire.c mpi/rma/wire.h
