! Each way in which `use mpi_f08` differs from `use mpi`.
program with_f08
    use, intrinsic :: iso_c_binding
    use mpi_f08
    implicit none
    procedure(MPI_User_function) :: multiply
    type(MPI_Comm) :: half
    type(MPI_Op) :: op
    type(MPI_Request) :: requests(2)
    type(MPI_Status) :: statuses(2)
    type(c_ptr) :: memory, detached
    integer, pointer :: pool(:)
    integer, asynchronous :: got
    integer :: rank, ranks, length, product, code
    character(MPI_MAX_OBJECT_NAME) :: name

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierror=code)
    if (code /= MPI_SUCCESS) error stop 'ierror'

    call MPI_Irecv(got, 1, MPI_INTEGER, MPI_ANY_SOURCE, 5, MPI_COMM_WORLD, requests(1))
    call MPI_Isend(rank, 1, MPI_INTEGER, mod(rank + 1, ranks), 5, MPI_COMM_WORLD, requests(2))
    call MPI_Waitall(2, requests, statuses)
    if (statuses(1)%MPI_SOURCE /= got .or. statuses(1)%MPI_TAG /= 5) error stop 'status'
    if (any(requests /= MPI_REQUEST_NULL)) error stop 'requests'
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
    if (MPI_STATUS_IGNORE%MPI_TAG /= 0) error stop 'ignored status'

    call MPI_Comm_split(MPI_COMM_WORLD, mod(rank, 2), 0, half)
    if (half == MPI_COMM_NULL .or. half%MPI_VAL == MPI_COMM_WORLD%MPI_VAL) error stop 'handles'
    call MPI_Comm_set_name(half, 'half')
    call MPI_Comm_get_name(half, name, length)
    if (name /= 'half') error stop 'a text, with ierror left out'
    call MPI_Comm_free(half)

    call MPI_Op_create(multiply, .true., op)
    product = 2
    call MPI_Allreduce(MPI_IN_PLACE, product, 1, MPI_INTEGER, op, MPI_COMM_WORLD)
    if (product /= 2**ranks) error stop 'a reduction of our own'
    call MPI_Op_free(op)

    call MPI_Alloc_mem(400_MPI_ADDRESS_KIND, MPI_INFO_NULL, memory)
    call c_f_pointer(memory, pool, [100])
    call MPI_Buffer_attach(pool, 400)
    call MPI_Buffer_detach(detached, length)
    if (.not. c_associated(detached, memory)) error stop 'MPI_Buffer_detach'
    call MPI_Free_mem(pool)

    if (MPI_Wtick() <= 0) error stop 'MPI_Wtick'
    if (rank == 0) print '(a)', 'f08 ok'
    call MPI_Finalize()
end program

subroutine multiply(invec, inoutvec, len, datatype)
    use, intrinsic :: iso_c_binding
    use mpi_f08
    implicit none
    type(c_ptr), value :: invec, inoutvec
    integer :: len
    type(MPI_Datatype) :: datatype
    integer, pointer :: in(:), inout(:)
    if (datatype /= MPI_INTEGER) error stop 'type of a reduction'
    call c_f_pointer(invec, in, [len])
    call c_f_pointer(inoutvec, inout, [len])
    inout = in * inout
end subroutine
