# shellcheck shell=bash
# Gets the binary of the last release, from which the upgrade suite starts. See docs/internals/sandbox.md.
# Source it before servers.sh, which leaves the caller's folder.

RELEASED_COMMIT=ad77dc0f1e9a3b7b0e8c10062a28d3a6c51c5b2d
if [[ ${RELEASED_LANDFALL:-} ]]; then RELEASED_LANDFALL=$(realpath -m "$RELEASED_LANDFALL"); fi

# need_released: exports RELEASED_LANDFALL, which is the caller's binary or else the cached one. Call it in the checkout.
need_released() {
    if [[ ! ${RELEASED_LANDFALL:-} ]]; then
        RELEASED_LANDFALL=${XDG_CACHE_HOME:-$HOME/.cache}/landfall/released/landfall-${RELEASED_COMMIT:0:7}
        [[ -x $RELEASED_LANDFALL ]] || build_released "$RELEASED_LANDFALL"
    fi
    if [[ ! -f $RELEASED_LANDFALL || ! -x $RELEASED_LANDFALL ]]; then
        echo "RELEASED_LANDFALL names $RELEASED_LANDFALL, which is not a program." >&2
        exit 1
    fi
    export RELEASED_LANDFALL
}

# build_released BINARY: in a subshell, whose traps are its own.
build_released() (
    if ! git cat-file -e "$RELEASED_COMMIT^{commit}" 2>/dev/null; then
        echo "The upgrade suite and the benchmarks build the released commit ${RELEASED_COMMIT:0:7}, which this checkout does not have." >&2
        if [[ $(git rev-parse --is-shallow-repository 2>/dev/null) == true ]]; then
            echo "This is a shallow clone: run 'git fetch --unshallow', or set RELEASED_LANDFALL to that release's binary." >&2
        else
            echo "Use a clone with the whole history, or set RELEASED_LANDFALL to that release's binary." >&2
        fi
        exit 1
    fi
    mkdir -p "${1%/*}"
    # Beside the binary, so that it appears whole, by a rename.
    work=$(mktemp -d "${1%/*}/build.XXXXXX")
    trap 'rm -rf "$work"' EXIT
    trap 'exit 129' HUP
    trap 'exit 130' INT
    trap 'exit 143' TERM
    echo "Building the released commit ${RELEASED_COMMIT:0:7} into $1 (once)" >&2
    git archive "$RELEASED_COMMIT" | tar -x -C "$work"
    env -C "$work" CARGO_TARGET_DIR="$work/target" cargo build --release --locked --bin landfall >&2
    mv "$work/target/release/landfall" "$1"
)
