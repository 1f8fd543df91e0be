mpi_sources += mpi/coll/deferred.c mpi/coll/forms.h mpi/coll/movement.c mpi/coll/op.c \
    mpi/coll/op.h mpi/coll/reductions.c
