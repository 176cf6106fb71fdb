#!/usr/bin/env bash
# Builds an installation's examples in a new folder, and runs them and its tools. It is what
# `make installcheck` does.
#
# Usage: run-examples.sh BINDIR LIBDIR DOCDIR
set -euo pipefail

bin=$1
export PKG_CONFIG_PATH=$2/pkgconfig WEFT_TCP_INTERFACES=lo WEFT_CALIBRATION=off
unset WEFT_MODULE_PATH LD_LIBRARY_PATH MAKEFLAGS MFLAGS MAKELEVEL

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp "$3"/examples/{Makefile,*.c} "$work"
make -C "$work" put_get ping_pong

# prints TEXT COMMAND...
prints() { timeout 120 "${@:2}" | tee "$work/output" && grep -q -F "$1" "$work/output"; }

prints "The initiator read back: Hello through Weft" "$work/put_get"
prints "The ball was hit 2000 times" "$work/ping_pong"
if [[ -e $bin/weft-perf ]]; then
    prints '"verified":true' "$bin/weft-perf" put_bw --size 1M --iters 4 --verify --json
fi
