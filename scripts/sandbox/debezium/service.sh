# shellcheck shell=bash
# PostgreSQL 15 from conda-forge, as a source of changes, and Debezium's embedded engine to capture them.

define_process debezium/database postgres 5442

debezium_programs() { echo "$(conda_prefix postgresql=15)/bin"; }

debezium_up() {
    local dir="$STATE/debezium" programs run
    programs=$(debezium_programs)
    run=(env "PATH=$programs:$PATH")
    # It refuses to run as root, so root takes another number.
    ((EUID != 0)) || run=(unshare --user --map-user=1000 --map-group=1000 "${run[@]}")
    [[ -d $dir/data ]] || must debezium/database "${run[@]}" initdb --no-sync -A trust -U source -E UTF8 --locale=C "$dir/data"
    spawn debezium/database "${run[@]}" -- -D "$dir/data" -h 127.0.0.1 -p "$(port 5442)" -k '' -c wal_level=logical \
        -c fsync=off -c timezone=UTC -c max_replication_slots=100
    await debezium/database "$programs/pg_isready" -q -h 127.0.0.1 -p "$(port 5442)" -U source -d postgres
    must debezium/database javac -proc:none -nowarn -cp "$(classpath debezium)" -d "$dir/classes" "$HERE/debezium/Capture.java"
}

# psql DATABASE SQL: prints the rows, with tabs between their values.
tool_psql() {
    exec "$(debezium_programs)/psql" -XqAt -F $'\t' -v ON_ERROR_STOP=1 -h 127.0.0.1 -p "$(port 5442)" -U source -d "$1" -c "$2"
}

tool_pgbench() { exec "$(debezium_programs)/pgbench" -h 127.0.0.1 -p "$(port 5442)" -U source "$@"; }

# debezium DATABASE [KEY=VALUE...]: sends its changes to the topics DATABASE.SCHEMA.TABLE, until it is killed.
tool_debezium() {
    local dir="$STATE/debezium"
    exec java -Xmx512m "${SMALL_JVM[@]}" -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -cp "$dir/classes:$(classpath debezium)" \
        Capture "127.0.0.1:$(port 9092)" "name=$1" "topic.prefix=$1" "slot.name=$1" "database.dbname=$1" \
        connector.class=io.debezium.connector.postgresql.PostgresConnector plugin.name=pgoutput \
        database.hostname=127.0.0.1 "database.port=$(port 5442)" database.user=source database.password= \
        "offset.storage.file.filename=$dir/$1.offsets" offset.flush.interval.ms=1000 "${@:2}"
}
