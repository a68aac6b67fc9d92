# shellcheck shell=bash
# What `run` and `release` share: a user's programs, the ways to link them, and the runner.
# Each check starts in an empty folder outside the checkout.

here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
root=$(realpath "$here/../..")
version=$(grep -oP "^  version: '\K[^']+" "$root/meson.build")
strict=(-Wall -Wextra -Wpedantic -Wshadow -Werror)
read -ra cc <<<"${CC:-cc}"
emulator=()

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
export XDG_CACHE_HOME=$stage/cache

consumer=$stage/consumer
cp -r "$here/consumer" "$consumer"
awk '/^```/ && inside {exit} inside; /^```c$/ {inside = 1}' "$root/README.md" >"$consumer/first.c"

fail() {
    echo "$*"
    exit 1
}

# use_tree FOLDER: sets `prefix` and `libdir` from what was installed with that as DESTDIR.
use_tree() {
    local pc
    pc=$(find "$(realpath "$1")" -name adtape.pc)
    [[ -f $pc ]] || fail "there is no adtape.pc in $1"
    libdir=${pc%/pkgconfig/adtape.pc}
    prefix=$(realpath "$1")$(sed -n 's/^prefix=//p' "$pc")
    sed -i "s|^prefix=.*|prefix=$prefix|" "$libdir"/pkgconfig/*.pc
}

# flags PKG_CONFIG_ARG...: sets `flags` from the tree's adtape.pc, or that of $package.
flags() {
    local text
    text=$(PKG_CONFIG_PATH=$libdir/pkgconfig pkg-config "$@" "${package:-adtape}")
    read -ra flags <<<"$text"
}

needed_libraries() {
    readelf --dynamic "$1" | grep NEEDED
}

# build_programs FOLDER FLAG...
build_programs() {
    local name
    mkdir -p "$1"
    for name in first batch colour; do
        "${cc[@]}" -std=c11 -O2 "${strict[@]}" "$consumer/$name.c" "${@:2}" -o "$1/$name"
    done
}

# run_programs FOLDER
# The gradient of 2 a + sin(a b) at (3, 4) is (2 + 4 cos 12, 3 cos 12).
run_programs() {
    local output
    output=$("${emulator[@]}" "$1/first")
    [[ $output == *5.37542*2.53156* ]] || fail "the README's program printed: $output"
    output=$("${emulator[@]}" "$1/batch")
    [[ $output == "$version" ]] || fail "the library's version is $output, not $version"
}

# colouring_is_refused FOLDER
colouring_is_refused() {
    local output module=libadtape-colpack-$version.so
    # If this system has adtape installed, an empty file hides its module.
    [[ $(/sbin/ldconfig -p) != *"$module"* ]] || touch "$module"
    ! output=$(LD_LIBRARY_PATH=. "$1/colour") || fail "it coloured without the module"
    [[ $output == *"needs ColPack"*"$module"* ]] || fail "it said: $output"
}

# These three build the programs into a folder of that name, and run them.
link_shared() {
    flags --cflags --libs
    build_programs shared "${flags[@]}"
    [[ $(needed_libraries shared/first) == *"[libadtape.so.${version%.*}]"* ]] ||
        fail "it needs no libadtape.so.${version%.*}"
    LD_LIBRARY_PATH=$libdir run_programs shared
}

link_static() {
    flags --static --cflags --libs
    build_programs static "${flags[@]/#-ladtape/-l:libadtape.a}"
    [[ $(needed_libraries static/batch) != *libadtape* ]] || fail "it needs the shared library"
    run_programs static
}

link_cmake() {
    rm -rf cmake
    CC=${cc[*]} cmake -S "$consumer" -B cmake -G Ninja -DCMAKE_PREFIX_PATH="$prefix"
    cmake --build cmake
    run_programs cmake
}

link_mpi_example() {
    local example
    package=adtape-mpi flags --cflags --libs
    "${cc[@]}" "$root/examples/mpi_diffusion.c" "${flags[@]}" -lm -o mpi_diffusion
    cmake -S "$here/cmake-mpi" -B cmake-mpi -G Ninja -DCMAKE_PREFIX_PATH="$prefix"
    cmake --build cmake-mpi
    for example in ./mpi_diffusion cmake-mpi/mpi_diffusion; do
        LD_LIBRARY_PATH=$libdir "$root/tests/mpi/launch" 2 "$example" 16 4
    done
}

# run_checks TITLE FUNCTION...
run_checks() {
    local check status failures=0
    for check in "${@:2}"; do
        mkdir "$stage/$check"
        # Bash ignores `set -e` inside a condition, so the status is read afterwards.
        set +e
        (
            set -e
            cd "$stage/$check"
            "$check"
        ) >"$stage/log" 2>&1
        status=$?
        set -e
        if ((status == 0)); then
            echo "$1: ok      ${check//_/ }"
        else
            echo "$1: FAILED  ${check//_/ }"
            cat "$stage/log"
            failures=$((failures + 1))
        fi
    done
    echo "$1: $(($# - 1 - failures)) passed, $failures failed"
    ((failures == 0))
}
