# WEFT_RELOCATION: the ways from one installed folder to another, so that the prefix may be moved.
AC_DEFUN([WEFT_RELOCATION], [
# weft_expand FOLDER: its path, without variables and without spare slashes.
weft_expand() (
    test "$prefix" != NONE || prefix=$ac_default_prefix
    test "$exec_prefix" != NONE || exec_prefix=$prefix
    path=$[]1
    for round in 1 2 3 4; do eval "path=\"$path\""; done
    AS_ECHO(["$path/"]) | sed 's|//*|/|g; :again
        s|/\./|/|; t again
        s|/$||'
)

# weft_way FROM TO: the relative path.
weft_way() (
    from=`weft_expand "$[]1"`
    to=`weft_expand "$[]2"`/
    way=
    while test "${to@%:@"$from/"}" = "$to"; do
        from=${from%/*}
        way=../$way
    done
    way=$way${to@%:@"$from/"}
    way=${way%/}
    AS_ECHO(["${way:-.}"])
)

AC_SUBST([BINDIR_TO_LIBDIR], [`weft_way "$bindir" "$libdir"`])
AC_SUBST([PREFIX_TO_LIBDIR], [`weft_way '${prefix}' "$libdir"`])
AC_SUBST([PREFIX_TO_INCLUDEDIR], [`weft_way '${prefix}' "$includedir"`])
# pkg-config leaves out the system's own folders only if they are spelled plainly.
AS_IF([test "$prefix" = /usr], [PKG_CONFIG_PREFIX=/usr],
      [PKG_CONFIG_PREFIX='${pcfiledir}'/`weft_way "$libdir/pkgconfig" '${prefix}'`])
AC_SUBST([PKG_CONFIG_PREFIX])
])
