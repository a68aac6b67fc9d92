# shellcheck shell=bash
# Installing what is missing, for ./dev and .ci/run.

say() {
    echo "dev: $*" >&2
}

die() {
    say "$@"
    exit 1
}

# install_packages PACKAGE[:PROGRAM]...
install_packages() {
    local entry missing=() as_root=()
    for entry in $(printf '%s\n' "$@" | sort -u); do
        [[ $entry == *:* ]] && command -v "${entry#*:}" >/dev/null && continue
        dpkg-query -W -f '${db:Status-Status}\n' "${entry%:*}" 2>/dev/null |
            grep -x installed >/dev/null || missing+=("${entry%:*}")
    done
    ((${#missing[@]} > 0)) || return 0

    if ! command -v apt-get >/dev/null; then
        say "no apt-get here; assuming that you have the equivalents of: ${missing[*]}"
        return
    fi
    say "installing with apt-get: ${missing[*]}"
    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "there is no sudo; install them as root, then try again"
        as_root=(sudo)
    fi
    # One unreachable source must not stop us: the install says if it matters.
    "${as_root[@]}" apt-get update -qq >&2 || say "some package lists could not be updated"
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends "${missing[@]}" >&2
}

# install_python_packages VENV REQUIREMENTS_FILE
install_python_packages() {
    cmp -s "$2" "$1/requirements.txt" && return
    say "installing with pip, into $1: $(grep -v '^#' "$2" | paste -sd ' ')"
    python3 -m venv "$1" &&
        "$1/bin/pip" install --quiet --disable-pip-version-check --requirement "$2" >&2 &&
        cp "$2" "$1/requirements.txt"
}
