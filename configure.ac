AC_PREREQ([2.69])
AC_INIT([Weft], [0.1.0], [], [weft])
AC_CONFIG_SRCDIR([src/include/weft/weft.h])
AC_CONFIG_AUX_DIR([config/aux])
AC_CONFIG_MACRO_DIR([config])
AC_CONFIG_HEADERS([config.h])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AC_PROG_AWK
AM_PROG_AR
LT_INIT([disable-static pic-only])
AC_LANG([C++])
PKG_PROG_PKG_CONFIG

WEFT_COMPILER
WEFT_RELOCATION
WEFT_HWLOC
WEFT_CRYPTO
WEFT_CUDA
WEFT_VERBS
WEFT_OFI
WEFT_TOOLS
WEFT_CHECK
WEFT_TSAN
WEFT_ASAN

AC_CONFIG_FILES([Makefile weft.pc:config/weft.pc.in])
AC_CONFIG_FILES([WeftConfig.cmake:config/WeftConfig.cmake.in])
AC_CONFIG_FILES([WeftConfigVersion.cmake:config/WeftConfigVersion.cmake.in])
AC_OUTPUT

AS_ECHO(["
Weft $PACKAGE_VERSION will be installed under $prefix
  Compiler  $CXX $CXXFLAGS
  CUDA      $weft_cuda_summary
  Verbs     $weft_verbs_summary
  libfabric $weft_ofi_summary
  Tools     $weft_tools_summary
  Tests     $weft_check_summary
"])
