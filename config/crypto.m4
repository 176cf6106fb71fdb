# WEFT_CRYPTO: requires libcrypto, for the handshake.
AC_DEFUN([WEFT_CRYPTO], [
PKG_CHECK_MODULES([CRYPTO], [libcrypto >= 1.1], [],
    [AC_MSG_ERROR([libcrypto is missing (Debian and Ubuntu: libssl-dev)])])
])
