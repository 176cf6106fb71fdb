# WEFT_CUDA: looks for the CUDA Toolkit, and chooses the GPU architectures to compile for.
AC_DEFUN([WEFT_CUDA], [
AC_ARG_WITH([cuda], [AS_HELP_STRING([--with-cuda@<:@=DIR@:>@],
    [build the CUDA module with the toolkit in DIR (default: if one is found)])])
AC_ARG_WITH([cuda-arch], [AS_HELP_STRING([--with-cuda-arch=LIST],
    [GPU architectures, such as 80,90; the last also gets PTX (default: the usual ones)])])
AC_ARG_VAR([CUDA_HOME], [where the CUDA Toolkit is, unless --with-cuda says])
AC_ARG_VAR([NVCCFLAGS], [more flags for nvcc, such as -ccbin g++-12])

weft_have_cuda=no
AS_IF([test "$with_cuda" != no], [_WEFT_CUDA_FIND])
AS_IF([test "$weft_have_cuda" = yes], [_WEFT_CUDA_VERSION])
AS_IF([test "$weft_have_cuda" = yes], [_WEFT_CUDA_ARCHITECTURES])
AC_SUBST([CUDA_CPPFLAGS])
AC_SUBST([NVCC])
AC_SUBST([NVCC_GENCODE])
AC_SUBST([NVCC_GENCODE_PTX])
# Static, so that a program with it starts where there is neither a toolkit nor a driver.
AC_SUBST([CUDART_LIBS], ["-L$weft_cuda_root/lib64 -L$weft_cuda_root/lib -lcudart_static -ldl -lrt"])
WEFT_OPTIONAL([cuda], [HAVE_CUDA], [$weft_cuda_missing],
    [$weft_cuda_version in $weft_cuda_root, for architectures$weft_cuda_architectures])
])

# Sets weft_cuda_root, NVCC and CUDA_CPPFLAGS from the first place that has nvcc and cuda.h.
AC_DEFUN([_WEFT_CUDA_FIND], [
AC_MSG_CHECKING([for the CUDA Toolkit])
AS_CASE([$with_cuda],
    [yes|""], [weft_nvcc=`command -v nvcc` && weft_nvcc=`readlink -f "$weft_nvcc"`
               set x "$CUDA_HOME" "${weft_nvcc%/bin/nvcc}" /usr/local/cuda /usr
               weft_cuda_missing="the CUDA Toolkit is missing (name its folder with --with-cuda=DIR)"],
    [set x "$with_cuda"
     weft_cuda_missing="$with_cuda lacks bin/nvcc or include/cuda.h"])
shift
for weft_cuda_root
do
    test -n "$weft_cuda_root" && test -x "$weft_cuda_root/bin/nvcc" || continue
    for weft_cuda_include in "$weft_cuda_root/include" "$weft_cuda_root"/targets/*/include; do
        AS_IF([test -f "$weft_cuda_include/cuda.h"], [weft_have_cuda=yes; break 2])
    done
done
AS_IF([test "$weft_have_cuda" = yes],
      [AC_MSG_RESULT([$weft_cuda_root])
       NVCC=$weft_cuda_root/bin/nvcc
       # Naming /usr/include would break the C++ library's #include_next.
       test "$weft_cuda_include" = /usr/include || CUDA_CPPFLAGS="-isystem $weft_cuda_include"],
      [AC_MSG_RESULT([no])])
])

AC_DEFUN([_WEFT_CUDA_VERSION], [
weft_cuda_version=`$AWK '$[]1 == "@%:@define" && $[]2 == "CUDA_VERSION" {
    print int($[]3 / 1000) "." $[]3 % 1000 / 10 }' "$weft_cuda_include/cuda.h"`
AS_CASE([$weft_cuda_version], [12.*|13.*], [],
    [weft_have_cuda=no
     weft_cuda_missing="$weft_cuda_root has CUDA $weft_cuda_version, and Weft needs 12 or 13"])
])

# Sets NVCC_GENCODE, and NVCC_GENCODE_PTX for the first architecture's PTX alone; and proves that
# nvcc can compile with the former.
AC_DEFUN([_WEFT_CUDA_ARCHITECTURES], [
weft_cuda_architectures=
AS_CASE([$with_cuda_arch],
    [yes|no|""], [for weft_arch in 70 75 80 86 89 90 100 120; do
                      "$NVCC" --list-gpu-code 2>/dev/null | grep -qx "sm_$weft_arch" &&
                          weft_cuda_architectures="$weft_cuda_architectures $weft_arch"
                  done],
    [weft_cuda_architectures=" `AS_ECHO(["$with_cuda_arch"]) | sed 's/sm_//g; s/,/ /g'`"])
for weft_arch in $weft_cuda_architectures; do
    NVCC_GENCODE="$NVCC_GENCODE -gencode arch=compute_$weft_arch,code=sm_$weft_arch"
    : ${NVCC_GENCODE_PTX:="-gencode arch=compute_$weft_arch,code=compute_$weft_arch"}
done
NVCC_GENCODE="$NVCC_GENCODE -gencode arch=compute_$weft_arch,code=compute_$weft_arch"

AC_MSG_CHECKING([whether nvcc compiles for architectures$weft_cuda_architectures])
echo '__global__ void probe() {}' >conftest.cu
AS_IF(["$NVCC" $NVCCFLAGS $NVCC_GENCODE -fatbin conftest.cu -o conftest.fatbin >&AS_MESSAGE_LOG_FD 2>&1],
      [],
      [weft_have_cuda=no
       weft_cuda_missing="$NVCC cannot compile a kernel (see config.log, NVCCFLAGS and --with-cuda-arch)"])
rm -f conftest.cu conftest.fatbin
AC_MSG_RESULT([$weft_have_cuda])
])
