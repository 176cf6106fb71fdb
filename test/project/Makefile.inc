project_tests = \
	%D%/bench.sh \
	%D%/install.sh \
	%D%/layering.sh \
	%D%/manual.sh \
	%D%/tarball.sh

TESTS += $(project_tests)
EXTRA_DIST += $(project_tests) %D%/bench_double.py %D%/layering.py %D%/manual.py %D%/tap.sh

# While it installs, libtool moves the plug-ins of the build tree aside to link them again. So that
# test runs last and alone.
%D%/install.log: $(filter-out %D%/install.log,$(TEST_LOGS))
