import java.io.IOException;
import java.util.HashMap;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.connector.kafka.source.reader.deserializer.KafkaRecordDeserializationSchema;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.consumer.ConsumerRecord;

/** What all of Flink's jobs share: the DataStream API in streaming mode, exactly once, with a checkpoint every 10 s. */
class Streams {
    static final String OUTPUT = System.getenv("HDFS") + "/" + System.getenv("NAME");

    static StreamExecutionEnvironment environment() {
        var settings = new HashMap<>(Map.of(
            "parallelism.default", "2",
            "pipeline.object-reuse", "true",
            "restart-strategy.type", "none",
            "execution.checkpointing.interval", "10 s",
            "execution.checkpointing.mode", "EXACTLY_ONCE",
            "execution.checkpointing.dir", OUTPUT + "/_checkpoints"));
        for (String key : new String[] {"rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host"})
            settings.put(key, "127.0.0.1");
        return StreamExecutionEnvironment.createLocalEnvironment(Configuration.fromMap(settings));
    }

    static void finish(StreamExecutionEnvironment env) throws Exception {
        env.execute();
        Runtime.getRuntime().halt(0); // the output is committed; shutting down is not timed
    }

    interface Decoder<T> extends java.io.Serializable {
        void decode(ConsumerRecord<byte[], byte[]> record, Collector<T> out) throws IOException;
    }

    static <T> DataStream<T> source(StreamExecutionEnvironment env, TypeInformation<T> type, Decoder<T> decoder) {
        return env.fromSource(KafkaSource.<T>builder()
            .setBootstrapServers(System.getenv("BOOTSTRAP"))
            .setTopics(System.getenv("TOPIC"))
            .setGroupId(System.getenv("NAME"))
            .setStartingOffsets(OffsetsInitializer.earliest())
            .setBounded(OffsetsInitializer.latest())
            .setProperty("max.poll.records", "10000")
            .setProperty("max.partition.fetch.bytes", "4194304")
            .setProperty("receive.buffer.bytes", "-1")
            .setProperty("fetch.max.wait.ms", "50")
            .setDeserializer(new KafkaRecordDeserializationSchema<T>() {
                public void deserialize(ConsumerRecord<byte[], byte[]> record, Collector<T> out) throws IOException {
                    decoder.decode(record, out);
                }

                public TypeInformation<T> getProducedType() {
                    return type;
                }
            }).build(), WatermarkStrategy.noWatermarks(), "kafka");
    }
}
