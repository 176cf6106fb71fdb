# WEFT_HWLOC: requires hwloc, for the topology.
AC_DEFUN([WEFT_HWLOC], [
PKG_CHECK_MODULES([HWLOC], [hwloc >= 2.1], [],
    [AC_MSG_ERROR([hwloc 2.1 or later is missing (Debian and Ubuntu: libhwloc-dev)])])
])
