#!/bin/sh
# Runs the quickstart twice with the program $1. Fails unless it reaches 91% and repeats exactly.
set -eu

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
for run in first second; do "$1" train fashion-cnn "train.out=$scratch/$run" >/dev/null; done
cmp "$scratch/first/model.safetensors" "$scratch/second/model.safetensors"

accuracy=$("$1" eval "$scratch/first" | sed 's/.*"accuracy": \([0-9.]*\).*/\1/')
echo "The quickstart repeats exactly. Its accuracy is $accuracy, and must be at least 0.91."
awk -v accuracy="$accuracy" 'BEGIN { exit !(accuracy + 0 >= 0.91) }'
