mpi_sources += mpi/attribute.c mpi/entry.h mpi/environment.c mpi/errhandler.c mpi/error.c \
    mpi/error.h mpi/handle.c mpi/handle.h mpi/info.c mpi/info.h mpi/init.c mpi/lifetime.h \
    mpi/object.c mpi/object.h mpi/tools.c mpi/unsupported.c
mpi_sources += mpi/comm/cartesian.c mpi/comm/comm.c mpi/comm/comm.h mpi/comm/create.h \
    mpi/comm/duplicate.c mpi/comm/graph.c mpi/comm/group.c mpi/comm/group.h mpi/comm/split.c \
    mpi/comm/topology.h
mpi_sources += mpi/types/constructors.c mpi/types/datatype.c mpi/types/datatype.h \
    mpi/types/decode.c mpi/types/external.c mpi/types/external.h mpi/types/pack.c \
    mpi/types/predefined.c mpi/types/recipe.h mpi/types/shape.c
mpi_sources += mpi/io/access.c mpi/io/agree.c mpi/io/file.c mpi/io/file.h mpi/io/merge.c \
    mpi/io/posix.c mpi/io/shared.c mpi/io/view.c

mpi_header_parts = mpi/include/constants.h mpi/include/types.h mpi/calls.def mpi/types/calls.def \
    mpi/comm/calls.def mpi/p2p/calls.def mpi/coll/calls.def mpi/rma/calls.def mpi/io/calls.def
mpi_header_inputs = mpi/include/mpi.h.in mpi/include/join.awk $(mpi_header_parts)
EXTRA_DIST += $(mpi_header_inputs) mpi/exports.map

join_mpi_header = $(AWK) -v root=$(top_srcdir) -f $(top_srcdir)/mpi/include/join.awk
include/mpi.h include/mpi-abi/mpi.h: $(mpi_header_inputs)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(join_mpi_header) -v standard=$(@D:include%=%) \
	    $(top_srcdir)/mpi/include/mpi.h.in > $@.new && mv $@.new $@

abi_includedir = $(includedir)/mpi-abi
nodist_include_HEADERS = include/mpi.h
nodist_abi_include_HEADERS = include/mpi-abi/mpi.h
BUILT_SOURCES += include/mpi.h include/mpi-abi/mpi.h
CLEANFILES += include/mpi.h include/mpi-abi/mpi.h

# The same sources give both binary interfaces.
lib_LTLIBRARIES += libmpi.la libmpi_abi.la
mpi_link_flags = -Wl,--version-script=$(top_srcdir)/mpi/exports.map

libmpi_la_SOURCES = $(mpi_sources)
libmpi_la_LIBADD = libcore.la
libmpi_la_LDFLAGS = $(mpi_link_flags) -version-info 12:0:0

libmpi_abi_la_SOURCES = $(mpi_sources)
libmpi_abi_la_CPPFLAGS = $(AM_CPPFLAGS) -DMPI_ABI
libmpi_abi_la_LIBADD = libcore.la
libmpi_abi_la_LDFLAGS = $(mpi_link_flags) -version-info 1:0:0
