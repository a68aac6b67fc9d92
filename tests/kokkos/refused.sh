#!/usr/bin/env bash
# Checks that what the adapter does not support fails to compile, with advice.
# usage: tests/kokkos/refused.sh COMPILER KOKKOS_FLAG..., from the repository's root
set -euo pipefail
source=tests/kokkos/refused.cpp
errors=$("$@" -std=c++17 -Iinclude -fsyntax-only "$source" 2>&1 | grep 'error:' || true)
mapfile -t messages < <(sed -n 's|.*/\* says: \(.*\) \*/|\1|p' "$source")
missing=0
for words in "${messages[@]}"; do
    if [[ $errors != *"$words"* ]]; then
        echo "no error says: $words"
        missing=$((missing + 1))
    fi
done
echo "${#messages[@]} refusals, $missing missing"
((${#messages[@]} > 0 && missing == 0))
