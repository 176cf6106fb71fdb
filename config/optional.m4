# WEFT_OPTIONAL(NAME, CONDITIONAL, MISSING, FOUND): settles an optional dependency after its probe has
# set weft_have_NAME. Fails if --with-NAME asked for it and it is missing; sets the summary line.
AC_DEFUN([WEFT_OPTIONAL], [
AS_IF([test "$with_$1" = no], [weft_have_$1=no weft_$1_summary="no (--without-$1)"],
      [test "$weft_have_$1" = yes], [weft_$1_summary="$4"],
      [test -n "$with_$1"], [AC_MSG_ERROR([--with-$1 was given, but $3])],
      [weft_$1_summary="no: $3"])
AM_CONDITIONAL([$2], [test "$weft_have_$1" = yes])
])
