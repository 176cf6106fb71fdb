# WEFT_TOOLS: looks for CLI11 and nlohmann-json, which the tools need.
AC_DEFUN([WEFT_TOOLS], [
AC_ARG_WITH([tools], [AS_HELP_STRING([--with-tools],
    [build weft-info, weft-perf and weft-aggregator (default: if CLI11 and nlohmann-json are found)])])
weft_have_tools=no
AS_IF([test "$with_tools" != no],
      [AC_MSG_CHECKING([for CLI11 and nlohmann-json])
       AC_PREPROC_IFELSE([AC_LANG_SOURCE([[#include <CLI/Version.hpp>
                                           #include <nlohmann/json.hpp>]])],
                         [weft_have_tools=yes])
       AC_MSG_RESULT([$weft_have_tools])])
WEFT_OPTIONAL([tools], [HAVE_TOOLS],
    [CLI11 or nlohmann-json is missing (Debian and Ubuntu: libcli11-dev nlohmann-json3-dev)],
    [weft-info, weft-perf, weft-aggregator])
])
