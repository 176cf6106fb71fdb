# WEFT_COMPILER: requires C++20 on Linux, and sets the warning flags.
AC_DEFUN([WEFT_COMPILER], [
AS_CASE([$host_os], [linux*], [], [AC_MSG_ERROR([Weft runs on Linux only])])

weft_saved_flags=$CXXFLAGS
CXXFLAGS="-std=c++20 $CXXFLAGS"
AC_MSG_CHECKING([whether $CXX supports C++20])
AC_COMPILE_IFELSE(
    [AC_LANG_PROGRAM([[#include <atomic>
                       #include <span>]],
                     [[int word = 0; return std::atomic_ref<int>(std::span(&word, 1).front());]])],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_RESULT([no])
     AC_MSG_ERROR([Weft needs a C++20 compiler: GCC 11, Clang 14 or later])])
CXXFLAGS=$weft_saved_flags

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings in src/ errors])])
WARNING_FLAGS="-Wall -Wextra -Wconversion"
AS_IF([test "$enable_werror" = yes], [WARNING_FLAGS="$WARNING_FLAGS -Werror"])
AC_SUBST([WARNING_FLAGS])

AC_SEARCH_LIBS([dlopen], [dl])
])
