# shellcheck shell=bash
# The metastore and HiveServer2 reach the service `s3` by Hadoop's S3A, whose jars take 300 MB.

POM+=([hive-s3]=$HERE/hive/variants/s3.pom.xml)
HIVE_LIBRARIES+=(hive-s3)
# By default, S3A would also ask the metadata service, and Hive would keep the keys from its own tasks.
HIVE_SETTINGS+=("fs.s3a.endpoint=$S3_ENDPOINT" fs.s3a.endpoint.region=us-east-1 fs.s3a.path.style.access=true
    fs.s3a.aws.credentials.provider=org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider
    "fs.s3a.access.key=$S3_USER" "fs.s3a.secret.key=$S3_PASSWORD" "fs.s3a.buffer.dir=$STATE/hive/tmp"
    hive.conf.hidden.list=javax.jdo.option.ConnectionPassword)
