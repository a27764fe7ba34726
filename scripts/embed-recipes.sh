#!/bin/sh
# Prints each recipe file as a C initializer, {"name", "text"}, so that the program holds them.
set -eu

for file; do
    printf '{"%s",\n' "$(basename "$file" .yaml)"
    sed -e 's/[\\"?]/\\&/g' -e 's/.*/ "&\\n"/' "$file"
    printf '},\n'
done
