AC_INIT([Weft], [0.1.0], [], [weft])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-pax])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AC_USE_SYSTEM_EXTENSIONS
# Distributions ask for link-time optimisation. It gains nothing here, and with it the flattened
# entry points of collectives would inline the whole library, which never finishes.
CFLAGS="$CFLAGS -fno-lto"
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG

# Ranks never load hwloc to start: only the tools, and fabrics that need it, do.
PKG_CHECK_MODULES([HWLOC], [hwloc >= 2.0], [],
    [AC_MSG_ERROR([hwloc is missing: install libhwloc-dev (hwloc-devel on RHEL)])])

WEFT_OPTIONAL([pmix], [pmix.h], [libpmix-dev], [pmix])
WEFT_OPTIONAL([verbs], [infiniband/verbs.h], [libibverbs-dev])
WEFT_OPTIONAL([rdmacm], [rdma/rdma_cma.h], [librdmacm-dev])
WEFT_OPTIONAL([udapl], [dat2/udat.h], [libdapl-dev])
WEFT_OPTIONAL([psm2], [psm2.h], [libpsm2-dev])

AC_ARG_VAR([FC], [Fortran compiler, for the modules mpi and mpi_f08 ("no" for none)])
AC_ARG_VAR([FCFLAGS], [Fortran compiler flags])
AS_IF([test "$cross_compiling" = no], [AC_CHECK_PROGS([FC], [gfortran])])
AS_IF([test "$FC" = no], [FC=])
AM_CONDITIONAL([HAVE_FC], [test -n "$FC"])
weft_summary="$weft_summary
  Fortran modules: ${FC:-no (install gfortran)}"

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

AS_ECHO(["
Weft $PACKAGE_VERSION will be installed in $prefix, with:$weft_summary"])
