! Each way in which `use mpi` differs from C.
module callbacks
    use mpi
    implicit none
    integer :: deletions = 0, handled = 0
contains
    subroutine check(holds, what)
        logical :: holds
        character(*) :: what
        if (.not. holds) error stop what
    end subroutine

    subroutine add_state(comm, key, state, value, copy, flag, ierror)
        integer :: comm, key, ierror
        integer(MPI_ADDRESS_KIND) :: state, value, copy
        logical :: flag
        copy = value + state
        flag = comm == MPI_COMM_WORLD .and. key /= MPI_KEYVAL_INVALID
        ierror = MPI_SUCCESS
    end subroutine

    subroutine count_deletion(comm, key, value, state, ierror)
        integer :: comm, key, ierror
        integer(MPI_ADDRESS_KIND) :: value, state
        if (comm /= MPI_COMM_NULL .and. key /= 0 .and. value > state) deletions = deletions + 1
        ierror = MPI_SUCCESS
    end subroutine

    subroutine larger_magnitude(in, inout, count, datatype)
        integer :: count, datatype
        double precision :: in(count), inout(count)
        call check(datatype == MPI_DOUBLE_PRECISION, 'type of a reduction')
        where (abs(in) > abs(inout)) inout = in
    end subroutine

    subroutine note_error(comm, code)
        integer :: comm, code, ierror
        if (comm == MPI_COMM_WORLD) call MPI_Error_class(code, handled, ierror)
    end subroutine

    subroutine query(state, status, ierror)
        integer(MPI_ADDRESS_KIND) :: state
        integer :: status(MPI_STATUS_SIZE), ierror
        status(MPI_TAG) = int(state)
        call MPI_Status_set_elements(status, MPI_REAL, 3, ierror)
    end subroutine

    subroutine release(state, ierror)
        integer(MPI_ADDRESS_KIND) :: state
        integer :: ierror
        state = 0
        ierror = MPI_SUCCESS
    end subroutine

    subroutine cancel(state, complete, ierror)
        integer(MPI_ADDRESS_KIND) :: state
        logical :: complete
        integer :: ierror
        if (.not. complete) state = state + 1
        ierror = MPI_SUCCESS
    end subroutine
end module

program with_module
    use callbacks
    implicit none
    integer :: rank, ranks, next, provided, e

    call MPI_Init_thread(MPI_THREAD_FUNNELED, provided, e)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, e)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks, e)
    next = mod(rank + 1, ranks)
    call indexes_count_from_one
    call special_addresses
    call texts
    call logicals
    call attributes
    call windows
    call files
    call functions
    if (rank == 0) print '(a)', 'module ok'
    call MPI_Finalize(e)
contains
    subroutine indexes_count_from_one
        integer :: requests(3), which, done, indexes(3), statuses(MPI_STATUS_SIZE, 3)
        integer, asynchronous :: got(2)
        requests = MPI_REQUEST_NULL
        call MPI_Waitany(3, requests, which, MPI_STATUS_IGNORE, e)
        call check(which == MPI_UNDEFINED, 'no active request')
        call MPI_Irecv(got(1), 1, MPI_INTEGER, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, requests(1), e)
        call MPI_Irecv(got(2), 1, MPI_INTEGER, MPI_ANY_SOURCE, 3, MPI_COMM_WORLD, requests(3), e)
        call MPI_Send(next, 1, MPI_INTEGER, next, 3, MPI_COMM_WORLD, e)
        call MPI_Waitany(3, requests, which, MPI_STATUS_IGNORE, e)
        call check(which == 3 .and. got(2) == rank, 'MPI_Waitany')
        call MPI_Barrier(MPI_COMM_WORLD, e)
        call MPI_Send(next, 1, MPI_INTEGER, next, 1, MPI_COMM_WORLD, e)
        call MPI_Waitsome(3, requests, done, indexes, statuses, e)
        call check(done == 1 .and. indexes(1) == 1 .and. statuses(MPI_TAG, 1) == 1, 'MPI_Waitsome')
        call MPI_Waitall(3, requests, MPI_STATUSES_IGNORE, e)
        call check(all(MPI_STATUS_IGNORE == 0) .and. all(MPI_STATUSES_IGNORE == 0), 'ignored status')
    end subroutine

    subroutine special_addresses
        real, volatile :: values(2)
        integer(MPI_ADDRESS_KIND) :: address, second
        integer :: absolute, graph, sources, destinations, bytes, pool(100)
        logical :: weighted
        values = rank
        call MPI_Get_address(values, address, e)
        call MPI_Get_address(values(2), second, e)
        call MPI_Sizeof(values, bytes, e)
        call check(MPI_Aint_diff(second, address) == bytes .and. bytes == 4, 'addresses')
        call MPI_Type_create_hindexed(1, [1], [second], MPI_REAL, absolute, e)
        call MPI_Type_commit(absolute, e)
        call MPI_Bcast(MPI_BOTTOM, 1, absolute, ranks - 1, MPI_COMM_WORLD, e)
        call MPI_F_sync_reg(values)
        call check(all(nint(values) == [rank, ranks - 1]), 'MPI_BOTTOM')
        call MPI_Type_free(absolute, e)

        call MPI_Dist_graph_create(MPI_COMM_WORLD, 1, [rank], [1], [next], MPI_UNWEIGHTED, &
                                   MPI_INFO_NULL, .false., graph, e)
        call MPI_Dist_graph_neighbors_count(graph, sources, destinations, weighted, e)
        call check(sources == 1 .and. .not. weighted, 'MPI_UNWEIGHTED')
        call MPI_Comm_free(graph, e)

        call MPI_Buffer_attach(pool, 400, e)
        sources = 5
        call MPI_Buffer_detach(sources, bytes, e)
        call check(bytes == 400 .and. sources == 5, 'MPI_Buffer_detach')
    end subroutine

    subroutine texts
        character(12) :: text
        integer :: info, length
        logical :: flag
        call MPI_Info_create(info, e)
        call MPI_Info_set(info, '  key ', ' two words  ', e)
        call MPI_Info_get(info, 'key', len(text), text, flag, e)
        call check(flag .and. text == 'two words', 'MPI_Info_get')
        call MPI_Info_get(info, 'other', len(text), text, flag, e)
        call check(.not. flag .and. text == 'two words', 'a missing key')
        length = 3
        call MPI_Info_get_string(info, 'key', length, text, flag, e)
        call check(text == 'two' .and. length == 9, 'MPI_Info_get_string')
        call MPI_Info_free(info, e)
        call MPI_Comm_set_name(MPI_COMM_SELF, ' me  ', e)
        call MPI_Comm_get_name(MPI_COMM_SELF, text, length, e)
        call check(text == ' me' .and. length == 3, 'a name')
    end subroutine

    subroutine logicals
        integer :: grid, sizes(2), place(2)
        logical :: periodic(2)
        call MPI_Cart_create(MPI_COMM_WORLD, 2, [ranks, 1], [.true., .false.], .false., grid, e)
        call MPI_Cart_get(grid, 2, sizes, periodic, place, e)
        call check(all(periodic .eqv. [.true., .false.]) .and. place(1) == rank, 'MPI_Cart_get')
        call MPI_Comm_free(grid, e)
    end subroutine

    subroutine attributes
        integer(MPI_ADDRESS_KIND), parameter :: large = 2_MPI_ADDRESS_KIND**40
        integer(MPI_ADDRESS_KIND) :: value
        integer :: key, copy
        logical :: flag
        call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_HOST, value, flag, e)
        call check(flag .and. value == MPI_PROC_NULL, 'a predefined attribute')
        call MPI_Comm_create_keyval(add_state, count_deletion, key, large, e)
        call MPI_Comm_set_attr(MPI_COMM_WORLD, key, large + 1, e)
        call MPI_Comm_dup(MPI_COMM_WORLD, copy, e)
        call MPI_Comm_get_attr(copy, key, value, flag, e)
        call check(flag .and. value == 2 * large + 1, 'a copied attribute')
        call MPI_Comm_free_keyval(key, e)
        call MPI_Comm_free(copy, e)
        call check(deletions == 1, 'a deleted attribute')
    end subroutine

    subroutine windows
        integer, volatile :: cells(2)
        integer(MPI_ADDRESS_KIND) :: bytes, base, address
        integer :: window
        logical :: flag
        cells = -1
        call MPI_Win_create(cells, 8_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window, e)
        call MPI_Win_fence(0, window, e)
        call MPI_Put(next, 1, MPI_INTEGER, next, 1_MPI_ADDRESS_KIND, 1, MPI_INTEGER, window, e)
        call MPI_Win_fence(0, window, e)
        call check(all(cells == [-1, rank]), 'MPI_Put')
        call MPI_Win_get_attr(window, MPI_WIN_SIZE, bytes, flag, e)
        call MPI_Win_get_attr(window, MPI_WIN_BASE, base, flag, e)
        call MPI_Get_address(cells, address, e)
        call check(bytes == 8 .and. base == address, 'attributes of a window')
        call MPI_Win_free(window, e)
    end subroutine

    subroutine files
        integer :: file, got(ranks), i
        character(MPI_MAX_DATAREP_STRING) :: representation
        integer(MPI_OFFSET_KIND) :: offset
        call MPI_File_open(MPI_COMM_WORLD, 'data   ', MPI_MODE_RDWR + MPI_MODE_CREATE, &
                           MPI_INFO_NULL, file, e)
        call MPI_File_set_view(file, 16_MPI_OFFSET_KIND, MPI_INTEGER, MPI_INTEGER, 'native', &
                               MPI_INFO_NULL, e)
        call MPI_File_write_ordered(file, rank, 1, MPI_INTEGER, MPI_STATUS_IGNORE, e)
        call MPI_File_get_view(file, offset, got(1), i, representation, e)
        call check(offset == 16 .and. representation == 'native', 'MPI_File_get_view')
        call MPI_File_close(file, e)
        call check(e == MPI_SUCCESS .and. file == MPI_FILE_NULL, 'MPI_File_close')
        call MPI_File_open(MPI_COMM_SELF, 'data', MPI_MODE_RDONLY, MPI_INFO_NULL, file, e)
        call MPI_File_read_at(file, offset, got, ranks, MPI_INTEGER, MPI_STATUS_IGNORE, e)
        call check(all(got == [(i, i=0, ranks - 1)]), 'the contents of a file')
        call MPI_File_close(file, e)
    end subroutine

    subroutine functions
        integer(MPI_ADDRESS_KIND), volatile :: state
        integer :: op, handler, request, status(MPI_STATUS_SIZE), count
        double precision :: values(2)
        call MPI_Op_create(larger_magnitude, .true., op, e)
        values = [dble(-rank), dble(ranks - rank)]
        call MPI_Allreduce(MPI_IN_PLACE, values, 2, MPI_DOUBLE_PRECISION, op, MPI_COMM_WORLD, e)
        call check(all(nint(values) == [1 - ranks, ranks]), 'a reduction of our own')
        call MPI_Op_free(op, e)

        state = 8
        call MPI_Grequest_start(query, release, cancel, state, request, e)
        call MPI_Cancel(request, e)
        call MPI_Grequest_complete(request, e)
        call MPI_Wait(request, status, e)
        call MPI_Get_count(status, MPI_REAL, count, e)
        call check(status(MPI_TAG) == 9 .and. count == 3 .and. state == 0, 'a generalized request')

        call MPI_Comm_create_errhandler(note_error, handler, e)
        call MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler, e)
        call MPI_Send(rank, 1, MPI_INTEGER, ranks, 0, MPI_COMM_WORLD, e)
        call check(e /= MPI_SUCCESS .and. handled == MPI_ERR_RANK, 'an error handler')
        call MPI_Errhandler_free(handler, e)
    end subroutine
end program
