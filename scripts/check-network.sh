#!/usr/bin/env bash
# Trains on two ranks in two network namespaces, which only TCP joins, and compares the losses with
# those of one process. It needs root, iproute2 and Open MPI, and leaves this machine's network alone.
#   check-network.sh build/taper
set -euo pipefail

taper=$(realpath "$1") work=$(mktemp -d) names=("taper-$$-1" "taper-$$-2")
trap 'for name in "${names[@]}"; do ip netns delete "$name"; done; rm -r "$work"' EXIT
cd "$work"

for name in "${names[@]}"; do ip netns add "$name"; done
ip link add wire netns "${names[0]}" type veth peer name wire netns "${names[1]}"
for i in 0 1; do
    ip -n "${names[i]}" address add "10.77.0.$((i + 1))/24" dev wire
    ip -n "${names[i]}" link set wire up
    ip -n "${names[i]}" link set lo up
done

# In place of ssh. A name of its own keeps Open MPI from taking it for the same machine.
cat >enter <<END
#!/bin/sh
shift
exec ip netns exec ${names[1]} unshare --uts sh -c "hostname second; \$*"
END
chmod +x enter

train=("$taper" train fashion-mlp schedule.name=constant optimizer.lr=1e-4 train.steps=50 train.log_every=1 train.threads=1)
"${train[@]}" train.out=alone >/dev/null
ip netns exec "${names[0]}" mpirun --allow-run-as-root --bind-to none --host 10.77.0.1,10.77.0.2 \
    --mca plm_rsh_agent "$work/enter" --mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include wire \
    --mca oob_tcp_if_include wire "${train[@]}" train.out=together >/dev/null

losses_of() { sed -n 's/.*"split": "train", "loss": \([^,}]*\).*/\1/p' "$1/metrics.jsonl"; }
bytes=$(ip netns exec "${names[1]}" cat /sys/class/net/wire/statistics/tx_bytes)
paste <(losses_of alone) <(losses_of together) | awk -v bytes="$bytes" '
    { gap = $1 > $2 ? $1 - $2 : $2 - $1; if (gap > worst) worst = gap }
    END {
        printf "%d losses, at most %g from those of one process; the second rank sent %.0f MB\n", NR, worst, bytes / 1e6
        exit !(NR == 50 && worst <= 1e-4 && bytes > 1e8)
    }'
