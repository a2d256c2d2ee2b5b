# shellcheck shell=bash
# Debian's Prometheus. It is only unpacked, since installing the package starts a service on every address.

# prometheus ARGS...: runs it in the foreground.
tool_prometheus() {
    local dir=$CACHE/prometheus new
    if [[ ! -x $dir/usr/bin/prometheus ]]; then
        mkdir -p "$CACHE"
        new=$(mktemp -d "$dir.XXXXXX")
        (cd "$new" && apt-get download -qq prometheus >&2 && dpkg-deb -x prometheus_*.deb . && rm prometheus_*.deb) ||
            die "apt-get could not download prometheus; try apt-get update"
        mv -T "$new" "$dir"
    fi
    exec "$dir/usr/bin/prometheus" "$@"
}
