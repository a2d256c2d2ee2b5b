# shellcheck shell=bash
# Builds for the tests.

# cargo_test ARGUMENT...: `cargo test` on the release build of the dependencies, which the demo uses too. Our own crates
# are built lightly and incrementally instead, so that an edit costs seconds.
cargo_test() {
    local crate setting own=()
    for crate in landfall crates/*; do
        for setting in opt-level=1 incremental=true codegen-units=256; do
            own+=(--config "profile.release.package.${crate/crates\//landfall-}.$setting")
        done
    done
    # Always the whole workspace, since another choice of crates would give the dependencies other features.
    cargo test --release --locked --workspace "${own[@]}" "$@"
}
