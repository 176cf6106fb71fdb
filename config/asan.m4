# WEFT_ASAN: whether `make check` also runs the suites under AddressSanitizer with UBSan, and the
# fuzzers. Both use one build by Clang, since libFuzzer needs it.
AC_DEFUN([WEFT_ASAN], [
AC_ARG_ENABLE([asan],
    [AS_HELP_STRING([--disable-asan], [leave AddressSanitizer and the fuzzers out of make check])])
AC_ARG_VAR([ASAN_CXX], [the Clang for AddressSanitizer and the fuzzers, version 16 or later])
AC_MSG_CHECKING([for a Clang whose AddressSanitizer and libFuzzer run])
weft_asan_choices=${ASAN_CXX:-clang++-22 clang++-21 clang++-20 clang++-19 clang++-18 clang++}
ASAN_CXX=
AS_CASE(["$enable_asan $CXXFLAGS"],
    [no*], [ASAN_MISSING="configure was given --disable-asan"],
    [*-fsanitize*|*-flto*|*-coverage*|*-stdlib*],
        [ASAN_MISSING="objects that are built with these CXXFLAGS cannot be linked to it"],
    [ASAN_MISSING="configure found no Clang 16 or later whose runtime (libclang-rt) works here"
     cat >conftest.cpp <<'END'
#include <span>
static_assert(__clang_major__ >= 16);
extern "C" int LLVMFuzzerTestOneInput(const char*, std::size_t) { return 0; }
END
     for weft_asan_choice in $weft_asan_choices; do
         AS_IF([($weft_asan_choice -std=c++20 -fsanitize=address,undefined,fuzzer conftest.cpp \
                     -o conftest && ./conftest -runs=1) >&AS_MESSAGE_LOG_FD 2>&1],
             [ASAN_CXX=$weft_asan_choice ASAN_MISSING=; break])
     done
     rm -f conftest conftest.cpp])
AC_MSG_RESULT([${ASAN_CXX:-no}])
AS_IF([test "$enable_asan$ASAN_CXX" = yes],
    [AC_MSG_ERROR([--enable-asan was given, but $ASAN_MISSING; see config.log])])
AC_SUBST([ASAN_MISSING])
AM_CONDITIONAL([HAVE_ASAN], [test -n "$ASAN_CXX"])
])
