# shellcheck shell=bash
# Iceberg's Java library: its REST catalog, and a reader and second writer of the tables in that catalog and in the metastores.

define_process iceberg/server IcebergServer 8181

ICEBERG_URL=http://127.0.0.1:$(port 8181) ICEBERG_TOKEN=landfall-token

# iceberg_java: compiles the classes if they have changed, and sets ICEBERG_JAVA to the command that runs one.
iceberg_java() {
    local dir="$STATE/iceberg" jars source host=127.0.0.1 secure=()
    jars=$(classpath iceberg)
    for source in "$HERE"/iceberg/*.java; do
        [[ $dir/classes/Tool.class -nt $source ]] || javac -proc:none -nowarn -cp "$jars" -d "$dir/classes" "$HERE"/iceberg/*.java
    done
    if [[ $MODE == secure ]]; then host=localhost jars=$CLIENT/conf:$jars secure=("${KERBEROS_JVM[@]}"); fi
    ICEBERG_JAVA=(java -Xmx1g "${SMALL_JVM[@]}" "${secure[@]}" -cp "$dir/classes:$jars:$STATE/hdfs/conf" -Dfile.encoding=UTF-8
        --add-opens=java.base/java.net=ALL-UNNAMED -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -Daws.disableEc2Metadata=true
        "-Dsandbox.folder=$dir" "-Dsandbox.hive=thrift://$host:$(port 9083)" "-Dsandbox.hive3=thrift://$host:$(port 9183)"
        "-Dsandbox.s3.endpoint=$S3_ENDPOINT" "-Dsandbox.s3.key=$S3_USER" "-Dsandbox.s3.secret=$S3_PASSWORD")
}

iceberg_up() {
    iceberg_java
    # The first argument only marks the process as this sandbox's.
    spawn iceberg/server "${ICEBERG_JAVA[@]}" -- "$STATE/iceberg/" "$(port 8181)"
    await iceberg/server
}

# iceberg COMMAND CATALOG.DATABASE.TABLE ARGUMENT...: in the server if that runs, and otherwise in a JVM of its own.
tool_iceberg() {
    local word form=()
    if [[ $MODE != secure ]] && alive iceberg/server; then
        for word in "${@:-help}"; do form+=(--data-urlencode "word=$word"); done
        exec curl -sS --fail-with-body --noproxy '*' -m "$TIMEOUT" -H "Authorization: Bearer $ICEBERG_TOKEN" "${form[@]}" "$ICEBERG_URL/tool"
    fi
    log_in hdfs
    iceberg_java
    exec "${ICEBERG_JAVA[@]}" Tool "$@"
}
