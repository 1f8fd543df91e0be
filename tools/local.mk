# The tools find the rest of Weft by relative paths, so that an installation can be moved.
bin_to_lib = $$(realpath -ms --relative-to='$(bindir)' '$(libdir)')
bin_to_include = $$(realpath -ms --relative-to='$(bindir)' '$(includedir)')

bin_PROGRAMS += mpirun
mpirun_SOURCES = tools/mpirun/main.c
mpirun_LDADD = libmpirun.la libruntime.la $(HWLOC_LIBS)

# Apart from main, for the unit tests.
noinst_LTLIBRARIES += libmpirun.la
libmpirun_la_CPPFLAGS = $(AM_CPPFLAGS) -DBIN_TO_LIB="\"$(bin_to_lib)\""
libmpirun_la_SOURCES = \
	tools/mpirun/binding.c \
	tools/mpirun/buffer.c tools/mpirun/buffer.h \
	tools/mpirun/channel.c tools/mpirun/channel.h \
	tools/mpirun/executable.c \
	tools/mpirun/hosts.c tools/mpirun/hosts.h \
	tools/mpirun/leftovers.c \
	tools/mpirun/loop.c tools/mpirun/loop.h \
	tools/mpirun/options.c tools/mpirun/options.h \
	tools/mpirun/output.c \
	tools/mpirun/plan.c tools/mpirun/plan.h \
	tools/mpirun/planner.c \
	tools/mpirun/pmi_server.c \
	tools/mpirun/process.c \
	tools/mpirun/rank.c tools/mpirun/rank.h \
	tools/mpirun/root.c tools/mpirun/root.h \
	tools/mpirun/source_lines.c \
	tools/mpirun/streams.c \
	tools/mpirun/tree.c tools/mpirun/tree.h \
	tools/mpirun/whereabouts.c

bin_PROGRAMS += weft-info
weft_info_SOURCES = tools/weft-info.c
weft_info_LDADD = libcore.la $(HWLOC_LIBS)

bin_SCRIPTS += mpicc mpicxx mpifort
make_wrapper = sed -e "s|@BIN_TO_LIB[@]|$(bin_to_lib)|; s|@BIN_TO_INCLUDE[@]|$(bin_to_include)|" \
	-e 's|@VERSION[@]|$(VERSION)|' $(top_srcdir)/tools/mpicc.in
mpicc: tools/mpicc.in Makefile
	$(AM_V_GEN)$(make_wrapper) -e 's|@LANGUAGE[@]|CC|g; s|@COMPILER[@]|$(CC)|' > $@ && chmod +x $@
mpicxx: tools/mpicc.in Makefile
	$(AM_V_GEN)$(make_wrapper) -e 's|@LANGUAGE[@]|CXX|g; s|@COMPILER[@]|$(CXX)|' > $@ && chmod +x $@
mpifort: tools/mpicc.in Makefile
	$(AM_V_GEN)fc='$(FC)'; $(make_wrapper) \
	    -e "s|@LANGUAGE[@]|FC|g; s|@COMPILER[@]|$${fc:-gfortran}|" > $@ && chmod +x $@

# Built without CFLAGS: it has no libc, so it can call no sanitizer or stack protector.
auditdir = $(libdir)/weft
audit_DATA = libweft-audit.so
libweft-audit.so: tools/audit.c config.h
	$(AM_V_CCLD)$(CC) $(AM_CPPFLAGS) $(AM_CFLAGS) -O2 -fPIC -fno-stack-protector -shared -nostdlib \
	    -Wl,-z,defs -o $@ $(top_srcdir)/tools/audit.c

# libtool's .la files hold the prefix, and only libtool's own uninstalling needs them.
install-exec-hook:
	cd '$(DESTDIR)$(libdir)' && rm -f $(lib_LTLIBRARIES)
	cd '$(DESTDIR)$(bindir)' && ln -sf mpirun mpiexec && ln -sf mpicxx mpic++ && \
	    ln -sf mpifort mpif90 && ln -sf mpifort mpif77
uninstall-hook:
	cd '$(DESTDIR)$(libdir)' && rm -f $(lib_LTLIBRARIES:.la=.so*)
	cd '$(DESTDIR)$(bindir)' && rm -f mpiexec mpic++ mpif90 mpif77

EXTRA_DIST += tools/audit.c tools/mpicc.in tools/setup
CLEANFILES += mpicc mpicxx mpifort libweft-audit.so
