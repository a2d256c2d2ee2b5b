<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>landfall.peers</groupId>
  <artifactId>flink-iceberg</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <!-- Iceberg's runtime is built for one minor version of Flink. -->
    <dependency><groupId>org.apache.iceberg</groupId><artifactId>iceberg-flink-runtime-2.1</artifactId><version>1.12.0</version></dependency>
    <dependency><groupId>org.apache.flink</groupId><artifactId>flink-clients</artifactId><version>2.1.0</version></dependency>
    <dependency><groupId>org.apache.flink</groupId><artifactId>flink-streaming-java</artifactId><version>2.1.0</version></dependency>
    <dependency><groupId>org.apache.flink</groupId><artifactId>flink-connector-base</artifactId><version>2.1.0</version></dependency>
    <dependency><groupId>org.apache.flink</groupId><artifactId>flink-hadoop-fs</artifactId><version>2.1.0</version></dependency>
    <dependency><groupId>org.apache.flink</groupId><artifactId>flink-avro</artifactId><version>2.1.0</version></dependency>
    <dependency><groupId>org.apache.flink</groupId><artifactId>flink-table-api-java-bridge</artifactId><version>2.1.0</version></dependency>
    <dependency><groupId>org.apache.flink</groupId><artifactId>flink-table-runtime</artifactId><version>2.1.0</version></dependency>
    <dependency><groupId>org.apache.flink</groupId><artifactId>flink-metrics-dropwizard</artifactId><version>2.1.0</version></dependency>
    <dependency><groupId>org.apache.flink</groupId><artifactId>flink-connector-kafka</artifactId><version>4.0.1-2.0</version></dependency>
    <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-client-api</artifactId><version>3.4.1</version></dependency>
    <dependency><groupId>org.apache.hadoop</groupId><artifactId>hadoop-client-runtime</artifactId><version>3.4.1</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>
