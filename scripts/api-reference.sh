#!/bin/sh
# Prints the reference of the C API as Markdown: each header's comments as text, and what they describe
# as code. The call macros at a header's end are left out, since they mirror its functions.
set -eu
cd "$(dirname "$0")/../include/taper"

echo '# API reference'
# shellcheck disable=SC2046
awk '
    function text_of(comment) {
        gsub(/^\/\* | ?\*\/$/, "", comment); gsub(/\n \*( |$)/, "\n", comment); gsub(/\n \*\n/, "\n\n", comment)
        gsub(/</, "\\&lt;", comment)
        return comment
    }
    function flush(   name) {
        if (code == "") { if (comment != "") print "\n" text_of(comment); comment = ""; return }
        if (code !~ /^(typedef|static|#)/ && match(code, /[a-z][A-Za-z0-9_]*\(/)) name = substr(code, RSTART, RLENGTH - 1)
        else if (code ~ /^typedef/ && match(code, /[A-Z][A-Za-z0-9]*;\n$/)) name = substr(code, RSTART, RLENGTH - 2)
        else if (match(code, /^#define [A-Za-z0-9]*_FIELDS/)) name = substr(code, 9, RLENGTH - 15)
        if (name != "") print "\n### " name
        print "\n```c\n" code "```"
        if (comment != "") print "\n" text_of(comment)
        code = comment = ""
    }
    FNR == 1 { flush(); print "\n## " FILENAME; is_over = 0 }
    /^#ifdef __cplusplus/, /^#(else|endif)/ { next }
    is_over || /^#(include|ifndef TAPER|define TAPER_[A-Z]*_H|endif)|^TAPER_(BEGIN_API|DEFINE_OPTIONS)|clang-format/ { next }
    /^TAPER_END_API/ { flush(); is_over = 1; next }
    /^\/\* ----/ && !is_open { flush(); sub(/-+ /, "**"); sub(/ -+ \*\//, "** */") }
    /^\/\*/ && code == "" { flush(); in_comment = 1 }
    in_comment { comment = comment (comment == "" ? "" : "\n") $0; in_comment = $0 !~ /\*\/$/; next }
    /^$/ && !is_open { flush(); next }
    {
        code = code $0 "\n"
        is_open = /\{$/ ? 1 : /^\}/ ? 0 : is_open
        if (!is_open && (/;( \/\*.*)?$/ || /\}$/ || (code ~ /^#/ && !/\\$/))) flush()
    }
    END { flush() }' $(printf '%s\n' *.h | grep -vx 'macros.h')
