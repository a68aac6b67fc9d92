#!/bin/sh
# usage: build.sh CONFIGURE OUTPUT_FOLDER MAKE
set -eu
configure=$(realpath "$1")
mkdir -p "$2/work"
cd "$2/work"
"$configure" --disable-shared --disable-cxx --disable-doc >configure.log
"$3" --silent --jobs "$(nproc)" lib/libjemalloc_pic.a
cp lib/libjemalloc_pic.a include/jemalloc/jemalloc.h ..
