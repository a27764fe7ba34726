#!/bin/sh
# Fails unless the program $1 reaches 91% in the quickstart, and repeats a short run of it exactly.
set -eu

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
for run in first second; do "$1" train fashion-cnn train.steps=200 "train.out=$scratch/$run" >/dev/null; done
cmp "$scratch/first/model.safetensors" "$scratch/second/model.safetensors"

"$1" train fashion-cnn "train.out=$scratch/whole" >/dev/null
accuracy=$("$1" eval "$scratch/whole" | sed 's/.*"accuracy": \([0-9.]*\).*/\1/')
echo "The recipe repeats exactly. Its accuracy is $accuracy, and must be at least 0.91."
awk -v accuracy="$accuracy" 'BEGIN { exit !(accuracy + 0 >= 0.91) }'
