# WEFT_CUDA: looks for the CUDA Toolkit.
AC_DEFUN([WEFT_CUDA], [
AC_ARG_WITH([cuda], [AS_HELP_STRING([--with-cuda@<:@=DIR@:>@],
    [build the CUDA module with the toolkit in DIR (default: if one is found)])])
weft_have_cuda=no
WEFT_OPTIONAL([cuda], [HAVE_CUDA], [the CUDA Toolkit is missing], [yes])
])
