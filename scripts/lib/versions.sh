# shellcheck shell=bash
# Runs the rows of versions.txt: tests on other versions and shapes of the servers. Source it after servers.sh.

VERSIONS_TABLE=scripts/lib/versions.txt
ROWS=()
declare -A ROW_MODE ROW_VARIANTS ROW_SERVICES ROW_TESTS

read_rows() {
    local line name mode variants services
    while read -r line; do
        case $line in
        '' | '#'*) continue ;;
        '|'*) ;;
        *)
            IFS='|' read -r name mode variants services _ <<<"$line"
            name=${name// /}
            ROWS+=("$name")
            ROW_MODE[$name]=${mode// /} ROW_VARIANTS[$name]=$(xargs <<<"$variants") ROW_SERVICES[$name]=$services
            ;;
        esac
        ROW_TESTS[$name]+=${line##*|}$'\n'
    done <"$VERSIONS_TABLE"
}

# rows_named [TEXT...]: for each, the row of that name, or else those whose names contain it. With none, all.
rows_named() {
    local row text
    for row in "${ROWS[@]}"; do
        for text in "${@:-}"; do
            if [[ $row == "$text" || (" ${ROWS[*]} " != *" $text "* && $row == *"$text"*) ]]; then
                echo "$row"
                break
            fi
        done
    done
}

# list_tests BINARY [ARGUMENT...]
list_tests() {
    cargo_test --quiet --test "$1" -- --list --include-ignored "${@:2}" | sed -n 's/: test$//p'
}

# check_row ROW: a filter that matches nothing would pass, and show nothing.
check_row() {
    local words skips filters filter index found
    while read -ra words; do
        ((${#words[@]})) || continue
        skips=() filters=()
        for ((index = 1; index < ${#words[@]}; index++)); do
            if [[ ${words[index]} == --skip ]]; then skips+=(--skip "${words[++index]}"); else filters+=("${words[index]}"); fi
        done
        for filter in "${filters[@]:-}"; do
            found=$(list_tests "${words[0]}" "$filter" "${skips[@]}" </dev/null)
            if [[ ! $found ]]; then
                echo "$VERSIONS_TABLE: in the row $1, no test of '${words[0]}' matches '$filter'" >&2
                return 1
            fi
        done
    done <<<"${ROW_TESTS[$1]}"
}

# Nothing else runs the tests of tests/clusters.
check_all_have_rows() {
    local words all covered left_out
    all=$(list_tests clusters)
    covered=$(printf %s "${ROW_TESTS[@]}" | while read -ra words; do
        if [[ ${words[0]} == clusters ]]; then list_tests "${words[@]}" </dev/null; fi
    done)
    left_out=$(grep -vxFf <(echo "$covered") <<<"$all") || return 0
    printf '%s\n' "$VERSIONS_TABLE: no row runs these tests:" "$left_out" >&2
    return 1
}

# run_row ROW [TEST OPTION...]: in a subshell, whose traps and variables are its own.
run_row() (
    set -e
    local words services threads
    check_row "$1"
    export SANDBOX_VARIANTS=${ROW_VARIANTS[$1]}
    read -ra services <<<"${ROW_SERVICES[$1]}"
    start_fresh_sandbox 5000 "${ROW_MODE[$1]}" "${services[@]}"
    while read -ra words; do
        ((${#words[@]})) || continue
        # All but those of `servers` may stop and restart the servers.
        if [[ ${words[0]} == servers ]]; then threads=4; else threads=1; fi
        cargo_test --test "${words[0]}" -- --include-ignored --test-threads=$threads "${words[@]:1}" "${@:2}" </dev/null
    done <<<"${ROW_TESTS[$1]}"
)

# run_rows ROWS [TEST OPTION...]: ROWS has one a line. It goes on after one that fails, counts those in FAILED_ROWS,
# and ends with a summary.
run_rows() {
    local row began status summary=()
    FAILED_ROWS=0
    for row in $1; do
        echo "--- $row ---" >&2
        began=$SECONDS
        # Not as a condition, where bash would let the row go on after an error.
        set +e
        run_row "$row" "${@:2}"
        status=$?
        set -e
        ((status <= 128)) || exit "$status"
        if ((status == 0)); then status=ok; else status=FAILED FAILED_ROWS=$((FAILED_ROWS + 1)); fi
        summary+=("$row" "$status" $((SECONDS - began)))
    done
    if [[ $1 ]]; then printf '%-24s %-6s %5d s\n' "${summary[@]}"; fi
}
