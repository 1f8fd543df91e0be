# WEFT_OPTIONAL(NAME, HEADER, DEBIAN-PACKAGE, [PKG-CONFIG-MODULE])
# Defines HAVE_NAME (macro and conditional) and NAME_CFLAGS. Only the header is needed to build,
# because the library is opened at run time.
AC_DEFUN([WEFT_OPTIONAL], [
m4_pushdef([UPPER], m4_toupper([$1]))
AC_ARG_WITH([$1], [AS_HELP_STRING([--with-$1], [require $1 (default: build it if found)])])
weft_found=no
AS_IF([test "$with_$1" != no], [
    m4_ifval([$4], [UPPER[]_CFLAGS=$($PKG_CONFIG --cflags $4 2>/dev/null | sed 's/\(^\| \)-I/ -isystem /g')])
    weft_flags=$CPPFLAGS
    CPPFLAGS="$CPPFLAGS $UPPER[]_CFLAGS"
    AC_CHECK_HEADER([$2], [weft_found=yes])
    CPPFLAGS=$weft_flags
])
AS_CASE([$weft_found,$with_$1],
    [yes,*], [weft_state=yes; AC_DEFINE([HAVE_]UPPER, [1], [Build $1.])],
    [no,yes], [AC_MSG_ERROR([--with-$1 needs $2: install $3])],
    [no,no], [weft_state="no (--without-$1)"],
    [weft_state="no (install $3)"])
weft_summary="$weft_summary
  $1: $weft_state"
AC_SUBST(UPPER[_CFLAGS])
AM_CONDITIONAL([HAVE_]UPPER, [test $weft_found = yes])
m4_popdef([UPPER])
])
