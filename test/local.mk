# test/tests.mk builds the tests, with this build's compiler and flags, against the installed Weft.
.PHONY: test-binaries
test-binaries:
	$(MAKE) -f $(abs_top_srcdir)/test/tests.mk SOURCE="$$(realpath $(top_srcdir))" \
	    BUILD='$(abs_top_builddir)' PREFIX='$(prefix)' CC='$(CC)' CXX='$(CXX)' CFLAGS='$(CFLAGS)' \
	    LDFLAGS='$(LDFLAGS)' LIBRARY_FLAGS='$(PMIX_CFLAGS) $(HWLOC_CFLAGS)' $(GOALS)
