# Each folder lists its own files in a local.mk.
ACLOCAL_AMFLAGS = -I m4
AM_CPPFLAGS = -I$(top_srcdir) -include config.h $(PMIX_CFLAGS) $(HWLOC_CFLAGS)
AM_CFLAGS = -std=gnu11 -Wall -Wextra -fvisibility=hidden -fno-plt -ftls-model=initial-exec
AM_LIBTOOLFLAGS = --silent

bin_PROGRAMS =
bin_SCRIPTS =
lib_LTLIBRARIES =
check_PROGRAMS =
check_LTLIBRARIES =
include_HEADERS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = autogen.sh README.md CHANGELOG.md .ci .clang-format .clang-tidy debian docs examples test

# Everything below mpi/ is compiled once, and serves both binary interfaces.
noinst_LTLIBRARIES = libruntime.la libcore.la
libruntime_la_SOURCES =
libcore_la_SOURCES =
libcore_la_LIBADD = libruntime.la
mpi_sources =

include runtime/local.mk
include transports/layout/local.mk
include transports/engine/local.mk
include transports/engine/network.mk
include transports/shm/local.mk
include transports/tcp/local.mk
include transports/verbs/local.mk
include transports/rdmacm/local.mk
include transports/udapl/local.mk
include transports/psm2/local.mk
include coll/local.mk
include mpi/p2p/local.mk
include mpi/coll/local.mk
include mpi/rma/local.mk
include mpi/local.mk
include mpi/fortran/local.mk
include tools/local.mk
include tools/share/local.mk
include test/local.mk

dist-hook:
	find $(distdir) -name __pycache__ -prune -exec rm -rf {} +

installcheck-local:
	'$(bindir)/mpicc' $(top_srcdir)/examples/ring.c -o ring
	'$(bindir)/mpirun' -n 2 ./ring
	rm ring
