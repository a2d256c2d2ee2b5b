import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import java.util.StringTokenizer;
import org.apache.flink.api.common.serialization.SimpleStringEncoder;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.MemorySize;
import org.apache.flink.connector.file.sink.FileSink;
import org.apache.flink.core.fs.Path;
import org.apache.flink.orc.vector.Vectorizer;
import org.apache.flink.orc.writer.OrcBulkWriterFactory;
import org.apache.flink.streaming.api.functions.sink.filesystem.bucketassigners.BasePathBucketAssigner;
import org.apache.flink.streaming.api.functions.sink.filesystem.rollingpolicies.DefaultRollingPolicy;
import org.apache.flink.streaming.api.operators.*;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.hadoop.hive.ql.exec.vector.*;

/** The workloads that Flink writes to files. */
public class IntoFiles {
    static final Path OUTPUT = new Path(Streams.OUTPUT);

    public static void main(String[] args) throws Exception {
        var env = Streams.environment();
        env.configure(Configuration.fromMap(Map.of("pipeline.generic-types", "false"))); // fail rather than fall back to slow Kryo
        switch (System.getenv("WORKLOAD")) {
            case "wordcount" -> Streams.source(env, Types.STRING, (record, out) -> {
                String sentence = new String(record.value(), UTF_8);
                out.collect(new String(record.key(), UTF_8) + '|' + sentence + '|' + countWords(sentence));
            }).sinkTo(textFiles());
            case "json" -> Streams.source(env, TypeInformation.of(Change.class), (record, out) -> {
                Change change = Change.READER.readValue(record.value());
                if (!change.bot) out.collect(change);
            }).sinkTo(orcFiles());
            case "running-count" -> Streams.source(env, Types.STRING, (record, out) -> out.collect(new String(record.value(), UTF_8)))
                .transform("local counts", Types.<Tuple2<String, Long>>TUPLE(Types.STRING, Types.LONG), new LocalCounts())
                .keyBy(pair -> pair.f0, Types.STRING)
                .reduce((total, more) -> Tuple2.of(total.f0, total.f1 + more.f1))
                .map(pair -> pair.f0 + '|' + pair.f1, Types.STRING)
                .sinkTo(textFiles());
            default -> throw new IllegalArgumentException("unknown WORKLOAD");
        }
        Streams.finish(env);
    }

    static int countWords(String text) {
        int words = 0;
        char previous = ' ';
        for (int i = 0; i < text.length(); previous = text.charAt(i++))
            words += previous <= ' ' & text.charAt(i) > ' ' ? 1 : 0;
        return words;
    }

    static FileSink<String> textFiles() {
        return FileSink.forRowFormat(OUTPUT, new SimpleStringEncoder<String>())
            .withBucketAssigner(new BasePathBucketAssigner<>())
            .withRollingPolicy(DefaultRollingPolicy.builder()
                .withMaxPartSize(MemorySize.ofMebiBytes(128)).withRolloverInterval(Duration.ofHours(1)).build())
            .build();
    }

    static FileSink<Change> orcFiles() {
        var options = new Properties();
        options.setProperty("orc.compress", "SNAPPY");
        var writer = new OrcBulkWriterFactory<>(new Columns(), options, new org.apache.hadoop.conf.Configuration());
        return FileSink.forBulkFormat(OUTPUT, writer).withBucketAssigner(new BasePathBucketAssigner<>()).build();
    }

    /** Adds words up before the shuffle, and hands its sums on ahead of each checkpoint. */
    static class LocalCounts extends AbstractStreamOperator<Tuple2<String, Long>>
            implements OneInputStreamOperator<String, Tuple2<String, Long>>, BoundedOneInput {
        private final HashMap<String, long[]> counts = new HashMap<>();

        public void processElement(StreamRecord<String> sentence) {
            for (var words = new StringTokenizer(sentence.getValue()); words.hasMoreTokens(); )
                counts.computeIfAbsent(words.nextToken(), word -> new long[1])[0]++;
        }

        public void prepareSnapshotPreBarrier(long checkpoint) {
            endInput();
        }

        public void endInput() {
            counts.forEach((word, count) -> output.collect(new StreamRecord<>(Tuple2.of(word, count[0]))));
            counts.clear();
        }
    }

    @JsonIgnoreProperties(ignoreUnknown = true)
    public static class Change {
        static final ObjectReader READER = new ObjectMapper().readerFor(Change.class);
        public long id, timestamp;
        public String type, title, user, server_url, comment;
        public boolean bot;
        public Length length = new Length();
    }

    public static class Length {
        public Integer old;
        @com.fasterxml.jackson.annotation.JsonProperty("new")
        public Integer current;
    }

    static class Columns extends Vectorizer<Change> {
        Columns() {
            super("struct<id:bigint,type:string,title:string,user:string,server_url:string,"
                + "timestamp:bigint,comment:string,length_old:int,length_new:int>");
        }

        public void vectorize(Change change, VectorizedRowBatch batch) {
            int row = batch.size++;
            ColumnVector[] columns = batch.cols;
            ((LongColumnVector) columns[0]).vector[row] = change.id;
            text(columns[1], row, change.type);
            text(columns[2], row, change.title);
            text(columns[3], row, change.user);
            text(columns[4], row, change.server_url);
            ((LongColumnVector) columns[5]).vector[row] = change.timestamp;
            text(columns[6], row, change.comment);
            nullable(columns[7], row, change.length.old);
            nullable(columns[8], row, change.length.current);
        }

        static void text(ColumnVector column, int row, String value) {
            byte[] bytes = value.getBytes(UTF_8);
            ((BytesColumnVector) column).setRef(row, bytes, 0, bytes.length);
        }

        static void nullable(ColumnVector column, int row, Integer value) {
            column.isNull[row] = value == null;
            if (value == null) column.noNulls = false;
            else ((LongColumnVector) column).vector[row] = value;
        }
    }
}
