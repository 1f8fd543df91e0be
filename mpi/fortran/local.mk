# The bindings are C, so Fortran programs run wherever Weft builds. Only the modules need a compiler.
fortran_parts = mpi/fortran/bindings.c include/mpif.h mpi/fortran/mpi.inc mpi/fortran/mpi_f08.inc

$(fortran_parts): mpi/fortran/generate.awk mpi/include/constants.h mpi/calls.h
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(AWK) -v part=$(@F) -f $^ > $@.new && mv $@.new $@

EXTRA_DIST += mpi/fortran/generate.awk mpi/fortran/modules.f90
BUILT_SOURCES += mpi/fortran/bindings.c include/mpif.h
CLEANFILES += $(fortran_parts)
nodist_include_HEADERS += include/mpif.h

lib_LTLIBRARIES += libmpifort.la
libmpifort_la_SOURCES = mpi/fortran/arguments.c mpi/fortran/arguments.h mpi/fortran/callbacks.c \
    mpi/fortran/irregular.c
nodist_libmpifort_la_SOURCES = mpi/fortran/bindings.c
libmpifort_la_CPPFLAGS = $(AM_CPPFLAGS) -Iinclude
# Naming libmpi.la would have libtool link again at every install.
libmpifort_la_LDFLAGS = -version-info 12:0:0 -Wl,.libs/libmpi.so -Wl,-rpath,'$$ORIGIN'
EXTRA_libmpifort_la_DEPENDENCIES = libmpi.la
$(libmpifort_la_OBJECTS): include/mpi.h

if HAVE_FC
fortran_modules = include/mpi.mod include/mpi_f08.mod
nodist_include_HEADERS += $(fortran_modules)
CLEANFILES += $(fortran_modules) mpi/fortran/modules.o
libmpifort_la_LDFLAGS += -Wl,mpi/fortran/modules.o
EXTRA_libmpifort_la_DEPENDENCIES += mpi/fortran/modules.o

# Compilers differ in the flag for where modules go, and agree on the current folder.
mpi/fortran/modules.o: mpi/fortran/modules.f90 mpi/fortran/mpi.inc mpi/fortran/mpi_f08.inc
	$(AM_V_GEN)cd include && $(FC) $(FCFLAGS) -fPIC -I../mpi/fortran -c -o ../$@ \
	    $(abs_top_srcdir)/mpi/fortran/modules.f90
$(fortran_modules): mpi/fortran/modules.o
	@touch -c $@
endif
