# shellcheck shell=bash
# Spark in one process, with the REST catalog as `rest`. Its client of the metastore is too old for Hive 4.0.1.

# spark STATEMENT...
tool_spark() {
    local dir="$STATE/spark" jars
    jars=$(classpath spark)
    mkdir -p "$dir"
    printf '%s\n' rootLogger.level=off rootLogger.appenderRef.none.ref=none appender.none.{type=Null,name=none} >"$dir/log4j2.properties"
    exec env -C "$dir" SPARK_LOCAL_IP=127.0.0.1 java -Xmx2g "${SMALL_JVM[@]}" -XX:ReservedCodeCacheSize=256m -cp "$dir:$jars" \
        --add-opens=java.base/{java.{lang,lang.invoke,io,net,nio,util,util.concurrent},sun.{nio.ch,util.calendar}}"=ALL-UNNAMED" \
        -Dfile.encoding=UTF-8 -Duser.timezone=UTC -Daws.disableEc2Metadata=true \
        -Dspark.{master=local,ui.enabled=false,driver.bindAddress=127.0.0.1,driver.host=127.0.0.1,sql.shuffle.partitions=1} \
        -Dspark.sql.extensions=org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions \
        -Dspark.sql.catalog.rest=org.apache.iceberg.spark.SparkCatalog \
        -Dspark.sql.catalog.rest.{type=rest,"uri=$ICEBERG_URL","token=$ICEBERG_TOKEN",rest-metrics-reporting-enabled=false} \
        -Dspark.sql.catalog.rest.s3.{"endpoint=$S3_ENDPOINT","access-key-id=$S3_USER","secret-access-key=$S3_PASSWORD",path-style-access=true} \
        "-Dspark.sql.catalog.rest.client.region=us-east-1" "$HERE/spark/Spark.java" "$@"
}
