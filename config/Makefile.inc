# Installing and releasing; see docs/installing.md.

pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = weft.pc
cmakedir = $(libdir)/cmake/Weft
cmake_DATA = WeftConfig.cmake WeftConfigVersion.cmake

EXTRA_DIST += src/api/libweft.abi

.PHONY: abi-baseline check-short

abi-baseline: libweft.la
	$(srcdir)/contrib/abi renew .libs/libweft.so

# For packagers: the library's parts, and every transport that works on this machine.
short_check = TESTS='$(short_tests) test/project/layering.sh' check_PROGRAMS='$(short_tests)' \
	check_LTLIBRARIES='$(short_test_libraries)' check_DATA=
if HAVE_CHECK
short_tests = test/weft-test-unit test/weft-test-conformance
short_test_libraries = $(filter test/%,$(test_weft_test_conformance_LDADD))
endif

check-short:
	$(MAKE) $(AM_MAKEFLAGS) $(short_check) check

# The whole of `make check` would run distcheck in turn. The variable hides the target from Automake,
# which would take this for a new recipe.
distcheck_target = distcheck
$(distcheck_target): AM_MAKEFLAGS = $(short_check)

# Automake leaves out the EXTRA_DIST of what is not built.
if HAVE_CHECK
if HAVE_TOOLS
tarball_is_whole = yes
endif
endif
dist-hook:
	@test '$(tarball_is_whole)' = yes || { \
		echo 'A whole tarball needs a build configured --with-check --with-tools' >&2; exit 1; }

installcheck-local:
	bash $(srcdir)/test/project/run-examples.sh \
		'$(DESTDIR)$(bindir)' '$(DESTDIR)$(libdir)' '$(DESTDIR)$(docdir)'

# Weft's own folders go too, unless somebody else has put a file there.
uninstall-hook:
	for folder in '$(DESTDIR)$(weftincludedir)' '$(DESTDIR)$(moduledir)' '$(DESTDIR)$(cmakedir)' \
			'$(DESTDIR)$(docdir)'; do \
		test ! -d "$$folder" || find "$$folder" -type d -empty -delete; \
	done
