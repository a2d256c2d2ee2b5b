# shellcheck shell=bash
# Gives a script a running sandbox, and undoes that when the script ends, however it ends.
# Sourcing it moves to the top of the checkout.

CALLER_DIR=$PWD
cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit
SANDBOX=$PWD/scripts/sandbox/sandbox

# On a cluster's edge node, these would bring that cluster's addresses and security to what is meant for the sandbox.
unset HADOOP_HOME HADOOP_CONF_DIR HIVE_CONF_DIR HBASE_CONF_DIR HADOOP_USER_NAME "${!LANDFALL_@}"

sandbox() { "$SANDBOX" "$@"; }

# The caller's sandbox if SANDBOX_DIR names one; otherwise a fresh one, clear of the usual ports.
start_test_sandbox() {
    if [[ ${SANDBOX_DIR:-} ]]; then borrow_sandbox; else start_fresh_sandbox 1000; fi
    sandbox up solr smtp s3 >&2
}

# start_fresh_sandbox DEFAULT_PORT_SHIFT [MODE [SERVICE...]]
start_fresh_sandbox() {
    SANDBOX_DIR=$(mktemp -d -t landfall-sandbox.XXXXXX)
    export SANDBOX_DIR SANDBOX_PORT_SHIFT=${SANDBOX_PORT_SHIFT:-$1} SANDBOX_MODE=${2:-plain}
    on_exit discard_sandbox
    echo "Starting the servers in $SANDBOX_DIR" >&2
    sandbox up "${@:3}" >&2
}

# end_sandbox EXIT_STATUS: what the script's end would do, so that another sandbox can follow.
end_sandbox() {
    "$CLEAN_UP" "$1"
    trap - EXIT
}

# discard_sandbox EXIT_STATUS
discard_sandbox() {
    sandbox down
    # Above 128 is an interruption, which leaves nothing to investigate.
    if (($1 > 0 && $1 <= 128)) && compgen -G "$SANDBOX_DIR/*/*.log" >/dev/null; then
        find "$SANDBOX_DIR" -mindepth 2 -maxdepth 2 ! -name '*.log' -exec rm -rf {} +
        echo "The servers' logs are kept in $SANDBOX_DIR" >&2
    else
        rm -rf "$SANDBOX_DIR"
    fi
}

borrow_sandbox() {
    SANDBOX_DIR=$(cd "$CALLER_DIR" && realpath -m "$SANDBOX_DIR")
    export SANDBOX_DIR SANDBOX_PORT_SHIFT=${SANDBOX_PORT_SHIFT:-0}
    RAN_BEFORE=$(running_processes)
    on_exit return_sandbox
    sandbox up >&2
}

# return_sandbox EXIT_STATUS
return_sandbox() {
    local process services
    # A fault test that was cut short may have left a server down or frozen.
    if [[ $RAN_BEFORE ]]; then
        mapfile -t services < <(cut -d/ -f1 <<<"$RAN_BEFORE")
        sandbox up "${services[@]}" >/dev/null || true
    fi
    for process in $(running_processes); do
        grep -qxF "$process" <<<"$RAN_BEFORE" || sandbox down "$process"
    done
    (($1 == 0)) || echo "The servers' logs are in $SANDBOX_DIR" >&2
}

running_processes() { sandbox status | sed 's/\.pid .*//'; }

# on_exit FUNCTION: calls it with the exit status. A second Ctrl-C must not leave servers behind.
on_exit() {
    CLEAN_UP=$1
    trap 'EXIT_STATUS=$?; trap "" HUP INT TERM; "$CLEAN_UP" "$EXIT_STATUS"' EXIT
    trap 'exit 129' HUP
    trap 'exit 130' INT
    trap 'exit 143' TERM
}
