#!/usr/bin/env bash
# Writes small runs of today's formats, with their data, into the new folder $2. Do so once for each
# format version: they are never written again.
#   make.sh build/taper tests/stored/VERSION
set -euo pipefail

taper=$(realpath "$1")
mkdir "$2" && cd "$2"
export TAPER_ISA=portable

awk 'BEGIN { print "size,colour,words,kind,price"; split("red green blue", colours)
    for (i = 1; i <= 40; i++) printf "%s,%s,%s,%s,%g\n", i % 7 ? i * 13 % 41 : "", colours[i % 3 + 1],
        i % 3 ? "a bad cab" : "dab a cad", i % 3 ? "small" : "large", i * 13 % 41 * 2.5 + i % 3 }' >table.csv
seq 100 199 >text.txt
for i in $(seq 10); do
    mkdir -p "images/$((i % 2))"
    awk -v i="$i" 'BEGIN { printf "P5 4 4 255\n"; for (p = 0; p < 16; p++) printf "%c", 48 + p * i % 20 + i % 2 * 50 }' >"images/$((i % 2))/$i.pgm"
done

# store NAME INPUT RECIPE KEY=VALUE...: it stops within an epoch, and what goes on from there is recorded.
store() {
    "$taper" train "${@:3}" data.batch_size=3 train.steps=4 schedule.name=constant train.device=cpu train.out="$1"
    sed -i "s|$PWD/|../|" "$1/config.yaml"
    rm "$1"/{report.html,findings.json}
    if [ "$2" = - ]; then "$taper" generate "$1" --prompt 12 --temperature 0 --max-tokens 8; else "$taper" predict "$1" "$2" | sed -n 1p; fi >"$1.used"
    "$taper" eval "$1" >"$1.scored"
    cp -r "$1" later
    "$taper" train later/config.yaml --resume train.out=later train.steps=8
    "$taper" eval later >"$1.resumed"
    rm -r later
}

store classes table.csv csv data.path=table.csv data.target=kind model.hidden=4 optimizer.lr=0.02
store values table.csv csv data.path=table.csv data.target=price model.hidden=4 optimizer.name=sgd optimizer.lr=0.02 optimizer.momentum=0.9
store pictures images/0/2.pgm images data.path=images data.image_size=4 optimizer.name=sgd optimizer.lr=0.02 \
    model.name=sequential 'model.layers=[conv2d 2 3, batch_norm, relu, dropout 0.2, flatten, linear]'
store texts table.csv text-classifier data.path=table.csv data.text=price data.target=size model.name=bert model.width=4 model.heads=1 model.depth=1
store language - char-gpt data.path=text.txt data.context=8 model.width=4 model.heads=1 model.depth=1 optimizer.lr=0.02
