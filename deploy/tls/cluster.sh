#!/usr/bin/env bash
# Start a TLS scheduler here and workers on other hosts over SSH. Ctrl-C stops them all.
# Usage: cluster.sh ADDRESS HOST...
#   ADDRESS is this machine as the hosts see it, such as tls://head:8786; the host "local" needs no SSH.
#   DASK_CONFIG and the dask command must have the same paths on every host.
#   WORKERS sets the processes on each host (default: the cores of this one), and SSH the ssh command.
#   With GPU_THREADS set, dask-cuda starts one worker for each GPU instead, with that many threads.
set -euo pipefail
: "${DASK_CONFIG:?run make-certificates.sh, then the export that it prints}"
address=${1:?give the address of this machine, such as tls://head:8786}
shift
dask=$(command -v dask)
trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT

common=(--no-dashboard --dashboard-address 127.0.0.1:0 --preload dspur.preload)
"$dask" scheduler --host "$address" "${common[@]}" &
kind=(worker --nworkers "${WORKERS:-$(nproc)}" --nthreads 1 --preload-nanny dspur.preload)
if [[ -n ${GPU_THREADS:-} ]]; then
    kind=(cuda worker --nthreads "$GPU_THREADS")
fi
worker=(env "DASK_CONFIG=$DASK_CONFIG" "$dask" "${kind[@]}" "$address" "${common[@]}"
    --death-timeout 60)
read -ra ssh <<< "${SSH:-ssh}"
for host in "$@"; do
    if [[ $host == local ]]; then
        "${worker[@]}" &
    else
        # With a terminal, the workers end when the connection does.
        "${ssh[@]}" -tt -- "$host" "exec $(printf '%q ' "${worker[@]}")" < /dev/null &
    fi
done
wait
