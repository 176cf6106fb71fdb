#!/bin/sh
# Generates ./configure in a clone. A release tarball does not need this.
set -eu
cd "$(dirname "$0")"
exec autoreconf --install --warnings=all,no-obsolete
