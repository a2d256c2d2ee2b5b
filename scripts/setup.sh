#!/usr/bin/env bash
# scripts/setup.sh [build] [servers] [tests] [secure] [browser] [mariadb]: gets what a Debian-like machine lacks for those (by default, all but the last two).
# The other scripts source this file and call `setup`.
# shellcheck source-path=SCRIPTDIR

source "$(dirname "${BASH_SOURCE[0]}")/sandbox/lib/jdk.sh"

# Outside the checkout, so that fresh clones and worktrees reuse one build.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/landfall/target}

have() { command -v "$1" >/dev/null; }

# install_packages PACKAGE...: installs them, or names the command that would and exits.
install_packages() {
    local as_root=() sudo=''
    if ((EUID != 0)); then as_root=(sudo -n) sudo='sudo '; fi
    if ! have apt-get || ! "${as_root[@]}" true 2>/dev/null; then
        echo "Missing: $*. Run this, or its equivalent on your system, and try again:" >&2
        echo "    ${sudo}sh -c 'apt-get update && apt-get install -y $*'" >&2
        exit 1
    fi
    echo "Installing with apt-get: $*" >&2
    # One unreachable third-party source fails the update, but rarely the install.
    "${as_root[@]}" apt-get update -qq >&2 || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >&2 || {
        echo "apt-get could not install: $*. Install them another way, and try again." >&2
        exit 1
    }
}

need_rust() {
    have cargo || PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
    have cargo || {
        echo "Missing: Rust. Install it with rustup, and try again:" >&2
        echo "    curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh" >&2
        exit 1
    }
}

# librdkafka is built from source, and its configure script asks for a C++ compiler. libclang reads GSSAPI's headers.
missing_for_build() {
    have cc || echo gcc
    have c++ || echo g++
    have make || echo make
    have pkg-config || echo pkg-config
    cc -E - <<<'#include <zlib.h>' &>/dev/null || echo zlib1g-dev
    cc -E - <<<'#include <openssl/ssl.h>' &>/dev/null || echo libssl-dev
    cc -E - <<<'#include <sasl/sasl.h>' &>/dev/null || echo libsasl2-dev
    cc -E - <<<'#include <gssapi/gssapi.h>' &>/dev/null || echo libkrb5-dev
    cc -E - <<<'#include <curl/curl.h>' &>/dev/null || echo libcurl4-openssl-dev
    compgen -G '/usr/lib/llvm-*/lib/libclang.so' >/dev/null || have clang || echo libclang-dev
}

missing_for_servers() {
    use_jdk || echo openjdk-17-jdk-headless
    have mvn || echo maven
    have curl || echo curl
    have openssl || echo openssl
    have ps || echo procps
}

missing_for_tests() {
    have node || echo nodejs
    have strace || echo strace
    have ss || echo iproute2
    /usr/bin/python3 -c 'import aiosmtpd' 2>/dev/null || echo python3-aiosmtpd
    python3 -c 'import ensurepip' 2>/dev/null || echo python3-venv
    missing_for_kerberos
}

# The sandbox runs these programs from its own folder. The system's Kerberos services need no realm, and may stay off.
missing_for_secure() {
    [[ -x /usr/sbin/krb5kdc ]] || echo krb5-kdc
    [[ -x /usr/sbin/kadmin.local ]] || echo krb5-admin-server
    have kinit || echo krb5-user
    have socat || echo socat
    # For the test of clock skew.
    have faketime || echo faketime
    missing_for_kerberos
}

# Kafka's GSSAPI is a plug-in of Cyrus SASL, loaded at run time.
missing_for_kerberos() {
    compgen -G '/usr/lib*/sasl2/libgssapiv2.so*' >/dev/null || compgen -G '/usr/lib/*/sasl2/libgssapiv2.so*' >/dev/null ||
        echo libsasl2-modules-gssapi-mit
}

missing_for_browser() {
    have chromedriver || echo chromium-driver
}

# These two start no service.
missing_for_mariadb() {
    [[ -x /usr/sbin/mariadbd ]] || echo mariadb-server-core
    have mariadb || echo mariadb-client-core
}

# setup [build] [servers] [tests] [secure] [browser] [mariadb]
setup() {
    local purpose missing=()
    (($#)) || set -- build servers tests secure
    for purpose; do
        case $purpose in
        build) need_rust ;;
        servers | tests | secure | browser | mariadb) ;;
        *)
            echo "usage: scripts/setup.sh [build] [servers] [tests] [secure] [browser] [mariadb]" >&2
            exit 2
            ;;
        esac
        mapfile -t -O "${#missing[@]}" missing < <("missing_for_$purpose")
    done
    if ((${#missing[@]})); then install_packages "${missing[@]}"; fi
}

if [[ ${BASH_SOURCE[0]} == "$0" ]]; then
    set -euo pipefail
    setup "$@"
fi
