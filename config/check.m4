# WEFT_CHECK: looks for Check, which the tests need.
AC_DEFUN([WEFT_CHECK], [
AC_ARG_WITH([check], [AS_HELP_STRING([--with-check], [build the tests (default: if Check is found)])])
PKG_CHECK_MODULES([CHECK], [check >= 0.13], [weft_have_check=yes], [weft_have_check=no])
WEFT_OPTIONAL([check], [HAVE_CHECK], [Check is missing (Debian and Ubuntu: check)], [yes])
])
