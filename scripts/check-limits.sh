#!/usr/bin/env bash
# Gives the program $1 a file past each limit, under a cap of 1 GB, and ten times the rows, images and
# text. It goes by the clock, so run it on a quiet machine.
# shellcheck disable=SC2317
set -euo pipefail

taper=$(realpath "$1") work=$(mktemp -d) status=0
trap 'rm -r "$work"' EXIT
cd "$work"
export TAPER_NUM_THREADS=1

milliseconds() { echo $(($(date +%s%N) / 1000000)); }
repeated() { awk -v n="$1" -v text="$2" 'BEGIN { for (i = 0; i < n; i++) printf "%s", text }'; }

# refused WORDS ARGUMENT...
refused() {
    local start message
    start=$(milliseconds)
    message=$(ulimit -v 1000000 && "$taper" "${@:2}" 2>&1) && message="it was accepted"
    local took=$(($(milliseconds) - start))
    printf '%5d ms  %.150s\n' $took "$message"
    [[ $message == *"$1"* && $took -lt 1000 ]] || { echo "FAILED: expected \"$1\" within a second" && status=1; }
}

truncate -s 3G large.yaml && refused '4 MiB' train large.yaml
{ printf 'model: ' && repeated 1000000 '['; } >deep.yaml && refused 64 train deep.yaml
{ printf '{"model": ' && repeated 1000000 '['; } >deep.json && refused deep.json train deep.json
echo "train: {<<: [&a0 {}$(for i in $(seq 30); do printf ', &a%d {<<: [*a%d, *a%d]}' "$i" $((i - 1)) $((i - 1)); done)]}" >bomb.yaml
refused 'million nodes' train bomb.yaml
{ printf 'a,y\n"' && repeated 1700000 0123456789 && printf '",1\n'; } >cell.csv
refused '16 MiB' train csv data.path=cell.csv data.target=y
repeated 3000000 a, >wide.csv && refused 'million columns' train csv data.path=wide.csv data.target=a

mkdir -p photos/{a,b} && printf 'P5 1 1 255\nx' >photos/a/1.pgm
for case in '65,535:P5 70000 1 255' '256 million:P5 17000 17000 255' '512 MiB:P5 1 1 255'; do
    echo "${case#*:}" >photos/b/1.pgm
    truncate -s "$([[ $case == 512* ]] && echo 3G || echo 300M)" photos/b/1.pgm
    refused "${case%:*}" train images data.path=photos
done

printf '\x93NUMPY\x02\x00\x00\x00\x00\x70' >x.npy && truncate -s 3G x.npy
refused '1 MiB' train csv data.name=npy data.path=x.npy data.target=x.npy
mkdir mnist && printf '\0\0\x08\x03\x7f\0\0\0\0\0\0\x1c\0\0\0\x1c' | tee mnist/train-{images-idx3,labels-idx1}-ubyte >/dev/null
refused 'should have' train fashion-mlp data.path=mnist
mkdir model && echo '{"model_type": "gpt2", "n_layer": 1, "n_embd": 12, "vocab_size": 2}' >model/config.json
echo '{"model": {"type": "WordLevel", "vocab": {"a": 0, "b": 1}, "unk_token": "a"}}' >model/tokenizer.json
printf '\0\0\0\x20\0\0\0\0{' >model/model.safetensors && truncate -s 600M model/model.safetensors
refused '100 MB' generate model --prompt a
truncate -s 3G model/tokenizer.json && seq 1000 >text.txt
refused '256 MiB' train char-gpt data.path=text.txt data.tokenizer=model/tokenizer.json

# grows WHAT MAKER COUNT ARGUMENT...: an epoch on that many, and on ten times as many.
grows() {
    local count start times=()
    for count in "$3" $((10 * $3)); do
        rm -rf data run && "$2" "$count"
        start=$(milliseconds)
        "$taper" train "${@:4}" data.path=data train.epochs=1 train.out=run >log 2>&1 || { cat log && exit 1; }
        times+=($(($(milliseconds) - start)))
    done
    echo "Ten times the $1: ${times[0]} ms, and then ${times[1]} ms"
    [ "${times[1]}" -le $((12 * times[0])) ] || { echo 'FAILED' && status=1; }
}

rows() { awk -v n="$1" 'BEGIN { print "id,x,town,y"; for (i = 0; i < n; i++) print "r" i "," rand() ",t" i % 50 "," i % 3 }' >data; }
letters() { seq "$1" | tr -d '\n' | head -c "$1" >data || true; }
pictures() {
    mkdir -p data/{0,1}
    awk -v n="$1" 'BEGIN { for (i = 0; i < n; i++) { f = "data/" i % 2 "/" i ".pgm"; printf "P5 4 4 255\n%016d", i >f; close(f) } }'
}
grows rows rows 50000 csv data.target=y
grows images pictures 5000 images model.name=mlp model.hidden=8 data.image_size=4
grows text letters 1000000 char-gpt model.width=4 model.heads=1 model.depth=1
exit $status
