# Sourced by scripts that need a throw-away cluster. It is stopped and removed when the script exits.

# start_cluster SLUICE [FLAG]... returns once the cluster takes writes.
start_cluster() {
  cluster_dir=$(mktemp -d)
  "$1" dev --dir "$cluster_dir" --free-ports "${@:2}" >/dev/null 2>"$cluster_dir.log" &
  cluster_pid=$!
  trap stop_cluster EXIT
  for _ in $(seq 600); do
    [ -f "$cluster_dir/cluster.json" ] && return
    kill -0 "$cluster_pid" 2>/dev/null || break
    sleep 0.1
  done
  cat "$cluster_dir.log" >&2
  return 1
}

stop_cluster() {
  trap - EXIT
  kill "$cluster_pid" 2>/dev/null || true
  wait "$cluster_pid" || true
  rm -rf "$cluster_dir" "$cluster_dir.log"
}

# node_field NAME prints that field of every node in cluster.json that has it, with commas between.
node_field() {
  grep -Eo "\"$1\": *\"?[^\",}]+" "$cluster_dir/cluster.json" | sed -E 's/^[^:]*: *"?//' | paste -sd , -
}
