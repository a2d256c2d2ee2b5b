# shellcheck shell=bash
# Trino from conda-forge, with its Iceberg connector on the metastore. Its catalog `hive` needs the service of that name.

define_process trino/server io.trino.server.TrinoServer 8080

trino_up() {
    local dir="$STATE/trino" home
    home=$(conda_prefix trino-server=434)/opt/trino-server
    mkdir -p "$dir/plugin" "$dir/etc/catalog"
    # It would load every connector that it finds.
    ln -sfn "$home/plugin/iceberg" "$dir/plugin/iceberg"
    printf '%s\n' node.environment=sandbox node.bind-ip=127.0.0.1 node.internal-address=127.0.0.1 \
        "http-server.http.port=$(port 8080)" "discovery.uri=http://127.0.0.1:$(port 8080)" http-server.log.enabled=false \
        web-ui.enabled=false tracing.enabled=false >"$dir/etc/config.properties"
    printf '%s\n' connector.name=iceberg "hive.metastore.uri=thrift://127.0.0.1:$(port 9083)" \
        "hive.s3.endpoint=$S3_ENDPOINT" "hive.s3.aws-access-key=$S3_USER" "hive.s3.aws-secret-key=$S3_PASSWORD" \
        hive.s3.path-style-access=true >"$dir/etc/catalog/hive.properties"
    spawn trino/server env -C "$dir" "AWS_REGION=us-east-1" AWS_EC2_METADATA_DISABLED=true java -Xmx2g -XX:TieredStopAtLevel=1 \
        -XX:ReservedCodeCacheSize=256m -Djdk.attach.allowAttachSelf=true -Dfile.encoding=UTF-8 -Duser.timezone=UTC \
        -Dconfig=etc/config.properties -cp "$home/lib/*" -- "$dir/"
    await trino/server
    probe trino/server trino 'SELECT count(*) FROM system.runtime.nodes, hive.information_schema.schemata'
}

# trino QUERY: prints each row as a JSON array.
tool_trino() { exec python3 "$HERE/trino/query.py" "http://127.0.0.1:$(port 8080)" "$@"; }
