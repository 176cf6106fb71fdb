# WEFT_OFI: looks for libfabric's headers. The library itself is loaded at run time.
AC_DEFUN([WEFT_OFI], [
AC_ARG_WITH([ofi], [AS_HELP_STRING([--with-ofi@<:@=DIR@:>@],
    [build the ofi module and the provider with the libfabric in DIR (default: if one is found)])])

weft_have_ofi=no
AS_CASE([$with_ofi],
    [no], [],
    [yes|""], [weft_ofi_missing="the headers of libfabric 1.17 or later are missing (install libfabric-dev, or name its folder with --with-ofi=DIR)"
               weft_ofi_include=`$PKG_CONFIG --variable=includedir libfabric 2>/dev/null`
               OFI_LIBRARY_FLAGS=`$PKG_CONFIG --libs-only-L libfabric 2>/dev/null`
               _WEFT_OFI_VERSION],
    [weft_ofi_missing="$with_ofi/include lacks the headers of libfabric 1.17 or later"
     weft_ofi_include=$with_ofi/include
     OFI_LDFLAGS="-Wl,-rpath,$with_ofi/lib -Wl,-rpath,$with_ofi/lib64"
     OFI_LIBRARY_FLAGS="-L$with_ofi/lib -L$with_ofi/lib64"
     AS_IF([test -f "$weft_ofi_include/rdma/fabric.h"], [_WEFT_OFI_VERSION])])
AC_SUBST([OFI_CPPFLAGS])
AC_SUBST([OFI_LDFLAGS])
AC_SUBST([OFI_LIBRARY_FLAGS])
WEFT_OPTIONAL([ofi], [HAVE_OFI], [$weft_ofi_missing],
    [with the headers of libfabric $weft_ofi_major.$weft_ofi_minor])
])

AC_DEFUN([_WEFT_OFI_VERSION], [
# Naming /usr/include would break the C++ library's #include_next.
AS_CASE([$weft_ofi_include], [""|/usr/include], [], [OFI_CPPFLAGS="-isystem $weft_ofi_include"])
weft_saved_flags=$CPPFLAGS
CPPFLAGS="$OFI_CPPFLAGS $CPPFLAGS"
AC_MSG_CHECKING([for the headers of libfabric 1.17 or later])
AC_COMPUTE_INT([weft_ofi_version], [FI_MAJOR_VERSION * 1000 + FI_MINOR_VERSION],
    [[#include <rdma/fabric.h>]], [weft_ofi_version=0])
CPPFLAGS=$weft_saved_flags
weft_ofi_major=$((weft_ofi_version / 1000))
weft_ofi_minor=$((weft_ofi_version % 1000))
AS_IF([test "$weft_ofi_version" -ge 1017], [weft_have_ofi=yes])
AC_MSG_RESULT([$weft_have_ofi])
])
