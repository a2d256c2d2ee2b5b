import static org.apache.spark.sql.functions.*;

import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.api.java.UDF1;
import org.apache.spark.sql.streaming.DataStreamWriter;
import org.apache.spark.sql.streaming.Trigger;
import org.apache.spark.sql.types.DataTypes;

/** The workloads on Spark Structured Streaming: micro-batches into the exactly-once file sink. */
public class SparkJob {
    static final String CHANGE = "id bigint, type string, title string, user string, bot boolean, server_url string,"
        + " timestamp bigint, comment string, length struct<old: int, new: int>";

    public static void main(String[] args) throws Exception {
        SparkSession spark = SparkSession.builder().master("local[2]")
            .config("spark.ui.enabled", false)
            .config("spark.driver.host", "127.0.0.1")
            .config("spark.driver.bindAddress", "127.0.0.1")
            .config("spark.log.level", "WARN")
            .getOrCreate();
        Dataset<Row> records = spark.readStream().format("kafka")
            .option("kafka.bootstrap.servers", System.getenv("BOOTSTRAP"))
            .option("subscribe", System.getenv("TOPIC"))
            .option("groupIdPrefix", System.getenv("NAME"))
            .option("startingOffsets", "earliest")
            .option("maxOffsetsPerTrigger", 4_000_000) // a million records, about 128 MB of text, per task and file
            .option("kafka.max.poll.records", 10_000)
            .option("kafka.max.partition.fetch.bytes", 4 << 20)
            .option("kafka.receive.buffer.bytes", -1)
            .option("kafka.fetch.max.wait.ms", 50)
            .load();

        DataStreamWriter<Row> writer = switch (System.getenv("WORKLOAD")) {
            case "wordcount" -> {
                // Cheaper than size(split(...)), which runs a regular expression and builds an array.
                var words = udf((UDF1<byte[], Integer>) SparkJob::countWords, DataTypes.IntegerType).apply(col("value"));
                yield records
                    .select(concat_ws("|", col("key").cast("string"), col("value").cast("string"), words.cast("string")))
                    .writeStream().format("text");
            }
            // inline(array(...)) keeps the optimizer from parsing each event again for the filter.
            case "json" -> records.selectExpr("inline(array(from_json(cast(value as string), '" + CHANGE + "')))")
                .where("not bot")
                .select(col("id"), col("type"), col("title"), col("user"), col("server_url"), col("timestamp"),
                    col("comment"), col("length.old").as("length_old"), col("length.new").as("length_new"))
                .writeStream().format("orc").option("compression", "snappy");
            default -> throw new IllegalArgumentException("unknown WORKLOAD");
        };
        String output = System.getenv("HDFS") + "/" + System.getenv("NAME");
        writer.option("checkpointLocation", output + "/_checkpoints")
            .trigger(Trigger.AvailableNow()).start(output).awaitTermination();
        Runtime.getRuntime().halt(0); // the output is committed; shutting down is not timed
    }

    static int countWords(byte[] text) {
        int words = 0, previous = ' ';
        for (byte next : text) {
            words += previous <= ' ' & (next & 0xff) > ' ' ? 1 : 0;
            previous = next & 0xff;
        }
        return words;
    }
}
