#!/usr/bin/env bash
# Run the app on a SuperLink and four SuperNodes on this machine; node 1 is poisoned.
# Arguments go to `flwr run`, such as: --run-config 'aggregator="mean" rounds=5'
set -euo pipefail

export FLWR_TELEMETRY_ENABLED=0 FLWR_DISABLE_UPDATE_CHECK=1
FLWR_HOME=$(mktemp -d)
export FLWR_HOME
trap 'kill $(jobs -p) 2>/dev/null; wait; rm -rf "$FLWR_HOME"' EXIT

cat >"$FLWR_HOME/config.toml" <<TOML
[superlink.loopback]
address = "127.0.0.1:8000"
insecure = true
TOML

flower-superlink --insecure --host 127.0.0.1 --port 8000 \
    --disable-runtime-dependency-installation >"$FLWR_HOME/superlink.log" 2>&1 &
until (: </dev/tcp/127.0.0.1/8000) 2>/dev/null; do
    kill -0 $! 2>/dev/null || { cat "$FLWR_HOME/superlink.log" && exit 1; }
    sleep 1
done

for client in 0 1 2 3; do
    poisoned=$([ $client = 1 ] && echo true || echo false)
    # A node's errors reach the server's log, so only what the app prints is shown.
    FLWR_HOME=$FLWR_HOME/node$client flower-supernode --insecure --superlink 127.0.0.1:8000 \
        --host 127.0.0.1 --port $((9094 + client)) \
        --node-config "partition-id=$client poisoned=$poisoned" 2>"$FLWR_HOME/node$client.log" &
done

flwr run "$(dirname "$0")" loopback --stream "$@"
