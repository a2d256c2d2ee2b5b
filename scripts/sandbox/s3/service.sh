# shellcheck shell=bash
# MinIO, from conda-forge, with the buckets `lake` and `archive`.

# Port 9000 moved by a thousand is another sandbox's HiveServer2, so a shift also adds one.
S3_PORT=$((SHIFT ? 9001 : 9000))
S3_ENDPOINT=http://127.0.0.1:$(port $S3_PORT) S3_USER=landfall S3_PASSWORD=landfall-secret

define_process s3/server server $S3_PORT

s3_up() {
    local bucket prefix
    prefix=$(conda_prefix minio-server=2025.01.20)
    spawn s3/server env MINIO_UPDATE=off MINIO_BROWSER=off MINIO_CALLHOME_ENABLE=off MINIO_SITE_REGION=us-east-1 \
        "MINIO_ROOT_USER=$S3_USER" "MINIO_ROOT_PASSWORD=$S3_PASSWORD" "$prefix/bin/minio" \
        -- --address "${S3_ENDPOINT#*//}" --certs-dir "$STATE/s3/certs" --quiet "$STATE/s3/data"
    await s3/server
    probe s3/server s3 GET /
    for bucket in lake archive; do
        "$HERE/sandbox" s3 GET "/$bucket?location=" &>/dev/null || must s3/server "$HERE/sandbox" s3 PUT "/$bucket"
    done
}

# s3 METHOD /BUCKET[/KEY][?QUERY] [CURL OPTIONS...]: a signed request. Older curls need the query sorted and escaped.
tool_s3() {
    (($# >= 2)) || die "usage: sandbox s3 METHOD /BUCKET[/KEY][?QUERY] [CURL OPTIONS...]"
    exec curl -sS --fail-with-body --noproxy '*' --aws-sigv4 aws:amz:us-east-1:s3 --user "$S3_USER:$S3_PASSWORD" \
        -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' -X "$1" "$S3_ENDPOINT$2" "${@:3}"
}
