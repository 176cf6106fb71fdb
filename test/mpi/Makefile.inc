# Stock MPIs on the provider. The scripts compile program/ with each MPI's own compiler.
mpi_scripts = %D%/launcher.sh %D%/open-mpi-4.sh %D%/open-mpi-5.sh %D%/mpich.sh \
	%D%/over-verbs.sh
TESTS += $(mpi_scripts)
EXTRA_DIST += $(mpi_scripts) %D%/common.sh %D%/driver_extras.c \
	$(wildcard $(srcdir)/test/mpi/program/*.[ch])
