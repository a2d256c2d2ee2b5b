import java.io.File;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.flink.formats.avro.AvroToRowDataConverters;
import org.apache.flink.formats.avro.AvroToRowDataConverters.AvroToRowDataConverter;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.util.Collector;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.flink.CatalogLoader;
import org.apache.iceberg.flink.FlinkSchemaUtil;
import org.apache.iceberg.flink.TableLoader;
import org.apache.iceberg.flink.sink.FlinkSink;
import org.apache.kafka.clients.consumer.ConsumerRecord;

/** Avro into Iceberg's sink for Flink. Appends are not shuffled, and upserts are shuffled by their key. */
public class IntoIceberg {
    public static void main(String[] args) throws Exception {
        var catalog = CatalogLoader.rest("rest", new Configuration(), Map.of(
            "uri", System.getenv("CATALOG"),
            "token", System.getenv("CATALOG_TOKEN"),
            "io-impl", "org.apache.iceberg.hadoop.HadoopFileIO"));
        var table = TableLoader.fromCatalog(catalog, TableIdentifier.of("default", System.getenv("NAME")));
        table.open();
        RowType columns = FlinkSchemaUtil.convert(table.loadTable().schema());

        var env = Streams.environment();
        var rows = Streams.source(env, InternalTypeInfo.of(columns), new Avro(columns));
        var sink = FlinkSink.forRowData(rows).tableLoader(table);
        if (System.getenv("WORKLOAD").equals("upsert-iceberg")) sink.upsert(true).equalityFieldColumns(List.of("id"));
        sink.append();
        env.execute();
        // If a checkpoint falls between the ends of two writers, the sink drops the first one's last files. The harness
        // repeats such a run.
        table.open(); // The sink has closed it.
        var added = table.loadTable().currentSnapshot().summary().get("total-records");
        Runtime.getRuntime().halt(added.equals(System.getenv("RECORDS")) ? 0 : 75);
    }

    /** Flink's own format sets the schema anew for each record, which makes Avro's fast reader plan each one again. */
    static class Avro implements Streams.Decoder<RowData> {
        private final AvroToRowDataConverter converter;
        private transient GenericDatumReader<GenericRecord> reader;
        private transient BinaryDecoder decoder;
        private transient GenericRecord order;

        Avro(RowType columns) {
            converter = AvroToRowDataConverters.createRowConverter(columns);
        }

        public void decode(ConsumerRecord<byte[], byte[]> record, Collector<RowData> out) throws IOException {
            if (reader == null) reader = new GenericDatumReader<>(new Schema.Parser().parse(new File(System.getenv("ORDER_SCHEMA"))));
            decoder = DecoderFactory.get().binaryDecoder(record.value(), decoder);
            order = reader.read(order, decoder);
            out.collect((RowData) converter.convert(order));
        }
    }
}
