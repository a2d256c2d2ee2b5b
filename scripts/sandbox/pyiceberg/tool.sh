# shellcheck shell=bash
# pyiceberg, on the REST catalog's tables on the local disk and on S3.

# pyiceberg DATABASE.TABLE [FILTER]
tool_pyiceberg() {
    local version=0.12.0
    local environment=$CACHE/pyiceberg-$version
    if [[ ! -e $environment.done ]]; then
        echo "sandbox: fetching pyiceberg (once)" >&2
        python3 -m venv "$environment" || die "pyiceberg needs Python's venv, which is Debian's python3-venv"
        "$environment/bin/pip" install --quiet --disable-pip-version-check "pyiceberg[pyarrow]==$version" >&2
        touch "$environment.done"
    fi
    exec env AWS_EC2_METADATA_DISABLED=true NO_PROXY=127.0.0.1 PYICEBERG_CATALOG__REST__{"URI=$ICEBERG_URL","TOKEN=$ICEBERG_TOKEN"} \
        PYICEBERG_CATALOG__REST__S3__{"ENDPOINT=$S3_ENDPOINT","ACCESS_KEY_ID=$S3_USER","SECRET_ACCESS_KEY=$S3_PASSWORD","REGION=us-east-1"} \
        "$environment/bin/python" "$HERE/pyiceberg/scan.py" "$@"
}
