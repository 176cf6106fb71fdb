project_tests = \
	%D%/bench.sh \
	%D%/install.sh \
	%D%/layering.sh \
	%D%/manual.sh \
	%D%/tarball.sh

TESTS += $(project_tests)
EXTRA_DIST += $(project_tests) %D%/bench_double.py %D%/layering.py %D%/tap.sh
