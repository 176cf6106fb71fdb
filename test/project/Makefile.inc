project_tests = \
	%D%/abi.sh \
	%D%/bench.sh \
	%D%/clone.sh \
	%D%/includes.sh \
	%D%/install.sh \
	%D%/layering.sh \
	%D%/manual.sh \
	%D%/package.sh \
	%D%/tarball.sh \
	%D%/variants.sh

TESTS += $(project_tests)
EXTRA_DIST += $(project_tests) %D%/bench_double.py %D%/layering.py %D%/manual.py %D%/tap.sh \
	%D%/builds.sh %D%/includes.py %D%/one-level-up %D%/run-examples.sh

# While it installs, libtool moves the plug-ins of the build tree aside to link them again. So that
# test runs last and alone.
%D%/install.log: $(filter-out %D%/install.log,$(TEST_LOGS))
