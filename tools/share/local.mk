# What other software needs to find Weft. Nothing here holds the prefix, so that it can be moved.
dist_man_MANS = docs/man/mpicc.1 docs/man/mpirun.1 docs/man/weft-info.1

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = mpi-c.pc mpi-cxx.pc mpi-fort.pc weft.pc
$(pkgconfig_DATA): tools/share/mpi.pc.in Makefile
	$(AM_V_GEN)sed -e 's|@VERSION[@]|$(VERSION)|' \
	    -e 's|@LIBRARIES[@]|$(if $(findstring fort,$@),-lmpifort )-lmpi|' \
	    -e "s|@LIB_TO_INCLUDE[@]|$$(realpath -ms --relative-to='$(libdir)' '$(includedir)')|" \
	    $(top_srcdir)/tools/share/mpi.pc.in > $@

EXTRA_DIST += tools/share/completion tools/share/modulefile tools/share/mpi.pc.in
CLEANFILES += $(pkgconfig_DATA)

modulefile = $(DESTDIR)$(datadir)/modulefiles/weft
completions = $(DESTDIR)$(datadir)/bash-completion/completions
completed = mpirun mpiexec mpicc mpicxx mpifort weft-info
man_aliases = mpirun:mpiexec mpicc:mpicxx mpicc:mpifort weft-info:weft-fabric-check

install-data-hook:
	$(INSTALL_DATA) -D $(top_srcdir)/tools/share/modulefile '$(modulefile)'
	$(MKDIR_P) '$(completions)' && for tool in $(completed); do \
	    $(INSTALL_DATA) $(top_srcdir)/tools/share/completion '$(completions)'/$$tool || exit; done
	cd '$(DESTDIR)$(man1dir)' && for pair in $(man_aliases); do \
	    ln -sf $${pair%:*}.1 $${pair#*:}.1 || exit; done

uninstall-local:
	rm -f '$(modulefile)'
	for tool in $(completed); do rm -f '$(completions)'/$$tool; done
	for pair in $(man_aliases); do rm -f '$(DESTDIR)$(man1dir)'/$${pair#*:}.1; done
