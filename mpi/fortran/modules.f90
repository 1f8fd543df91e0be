! The modules mpi and mpi_f08. Both name the same C functions: a handle's type holds one integer,
! and a status has one layout.
module mpi
    implicit none
    include 'mpi.inc'

    interface
        subroutine MPI_Sizeof(x, size, ierror) bind(C, name='weft_fortran_sizeof')
            use, intrinsic :: iso_c_binding, only: c_int
            type(*) :: x(..)
            integer(c_int) :: size
            integer(c_int), optional :: ierror
        end subroutine

        subroutine MPI_F_sync_reg(buf) bind(C, name='weft_fortran_sync_reg')
            type(*) :: buf(..)
        end subroutine
    end interface
end module

module mpi_f08
    use, intrinsic :: iso_c_binding, only: c_int, c_ptr
    use mpi, only: MPI_Sizeof, MPI_F_sync_reg
    implicit none
    private :: c_int, c_ptr

    type, bind(C) :: MPI_Status
        integer(c_int) :: MPI_internal(2), MPI_SOURCE, MPI_TAG, MPI_ERROR
    end type

    include 'mpi_f08.inc'

    abstract interface
        subroutine MPI_User_function(invec, inoutvec, len, datatype)
            import
            type(c_ptr), value :: invec, inoutvec
            integer :: len
            type(MPI_Datatype) :: datatype
        end subroutine
    end interface
end module
