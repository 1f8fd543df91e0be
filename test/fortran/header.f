c     Fixed-form Fortran with mpif.h and MPI-1's calls.
      program header
      implicit none
      include 'mpif.h'
      integer rank, ranks, ierr, total, key, copy, value, pair, extent
      integer status(MPI_STATUS_SIZE), sent(4), got(2), length
      integer lengths(2), places(2), types(2)
      logical flag
      character*(MPI_MAX_ERROR_STRING) text
      double precision start

      call mpi_init(ierr)
      start = mpi_wtime()
      call mpi_comm_rank(MPI_COMM_WORLD, rank, ierr)
      call mpi_comm_size(MPI_COMM_WORLD, ranks, ierr)
      total = rank + 1
      call mpi_allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM,
     &                   MPI_COMM_WORLD, ierr)
      if (total .ne. ranks * (ranks + 1) / 2) stop 1

      lengths = 1
      places = (/ 4, 12 /)
      types = MPI_INTEGER
      call mpi_type_struct(2, lengths, places, types, pair, ierr)
      call mpi_type_commit(pair, ierr)
      call mpi_type_extent(pair, extent, ierr)
      if (extent .ne. 12) stop 2
      sent = (/ 1, 2, 3, rank /)
      call mpi_sendrecv(sent, 1, pair, mod(rank + 1, ranks), 7, got, 2,
     &                  MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG,
     &                  MPI_COMM_WORLD, status, ierr)
      if (got(1) .ne. 2 .or. got(2) .ne. status(MPI_SOURCE)) stop 3
      if (status(MPI_TAG) .ne. 7) stop 4
      call mpi_type_free(pair, ierr)
      call mpi_type_hvector(2, 1, -8, MPI_INTEGER, pair, ierr)
      call mpi_type_lb(pair, extent, ierr)
      if (extent .ne. -8) stop 10
      call mpi_type_free(pair, ierr)

      call mpi_attr_get(MPI_COMM_WORLD, MPI_TAG_UB, value, flag, ierr)
      if (.not. flag .or. value .lt. 32767) stop 5
      call mpi_keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, key, 0,
     &                       ierr)
      call mpi_attr_put(MPI_COMM_WORLD, key, -42, ierr)
      call mpi_comm_dup(MPI_COMM_WORLD, copy, ierr)
      call mpi_attr_get(copy, key, value, flag, ierr)
      if (.not. flag .or. value .ne. -42) stop 6
      call mpi_comm_free(copy, ierr)
      if (copy .ne. MPI_COMM_NULL) stop 7

      text = repeat('x', len(text))
      call mpi_error_string(MPI_ERR_TAG, text, length, ierr)
      if (length .eq. 0 .or. len_trim(text) .ne. length) stop 8
      if (mpi_wtime() .lt. start) stop 9
      if (rank .eq. 0) print '(a)', 'header ok'
      call mpi_finalize(ierr)
      end
