#!/bin/sh
# Writes each block of C in the pages $2... to the folder $1: PAGE-N.c if it is a whole program, and
# else PAGE-N.inc, whose name it prints.
set -eu

folder=$1
shift
awk -v folder="$folder" '
    FNR == 1 { page = FILENAME; sub(/.*\//, "", page); sub(/\.md$/, "", page); count = 0 }
    is_code && /^```/ {
        name = page "-" ++count (code ~ /int main\(/ ? ".c" : ".inc")
        printf "%s", code > (folder "/" name)
        if (name ~ /inc$/) print name
        is_code = 0
    }
    is_code { code = code $0 "\n" }
    /^```c$/ { is_code = 1; code = "#line " FNR + 1 " \"" FILENAME "\"\n" }' "$@"
