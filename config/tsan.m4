# WEFT_TSAN: whether `make check` also runs the threaded tests under ThreadSanitizer.
AC_DEFUN([WEFT_TSAN], [
AC_ARG_ENABLE([tsan],
    [AS_HELP_STRING([--disable-tsan], [leave the ThreadSanitizer build out of make check])])
weft_tsan=no
AS_IF([test "$enable_tsan" != no], [
    weft_saved_flags=$CXXFLAGS
    weft_saved_link_flags=$LDFLAGS
    CXXFLAGS="-pthread -fsanitize=thread"
    LDFLAGS=
    AC_MSG_CHECKING([whether ThreadSanitizer runs])
    dnl Several times, since with some kernels it fails for most layouts of memory, but not for all.
    AC_LINK_IFELSE([AC_LANG_PROGRAM], [
        weft_tsan=yes
        for weft_try in 1 2 3 4 5 6 7 8; do
            (./conftest$EXEEXT) >&AS_MESSAGE_LOG_FD 2>&1 || weft_tsan=no
        done])
    AC_MSG_RESULT([$weft_tsan])
    CXXFLAGS=$weft_saved_flags
    LDFLAGS=$weft_saved_link_flags])
AS_IF([test "$enable_tsan$weft_tsan" = yesno],
    [AC_MSG_ERROR([--enable-tsan was given, but ThreadSanitizer does not run; see config.log])])
AM_CONDITIONAL([HAVE_TSAN], [test "$weft_tsan" = yes])
])
