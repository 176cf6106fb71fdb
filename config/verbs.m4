# WEFT_VERBS: looks for rdma-core's libibverbs. Release 35 brought the last call that Weft needs.
AC_DEFUN([WEFT_VERBS], [
AC_ARG_WITH([verbs], [AS_HELP_STRING([--with-verbs],
    [build the module for InfiniBand and RoCE (default: if pkg-config finds libibverbs)])])

weft_have_verbs=no
AS_IF([test "$with_verbs" != no],
      [PKG_CHECK_MODULES([VERBS], [libibverbs >= 1.14.35], [weft_have_verbs=yes], [:])])
WEFT_OPTIONAL([verbs], [HAVE_VERBS],
    [libibverbs of rdma-core 35 or later is missing (install libibverbs-dev)],
    [libibverbs `$PKG_CONFIG --modversion libibverbs 2>/dev/null`])
])
