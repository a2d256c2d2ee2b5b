import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Date;
import java.util.Map;
import java.util.concurrent.atomic.LongAdder;
import org.apache.avro.LogicalTypes;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.kafka.connect.data.Field;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.data.SchemaBuilder;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.data.Timestamp;
import org.apache.kafka.connect.storage.Converter;

/** Connect has no Avro converter of its own, and Confluent's is not in Maven Central. This one reads flat records of one schema. */
public class AvroConverter implements Converter {
    static final LongAdder CONVERTED = new LongAdder();

    private GenericDatumReader<GenericRecord> reader;
    private BinaryDecoder decoder;
    private GenericRecord record;
    private Schema columns;

    public void configure(Map<String, ?> settings, boolean isKey) {
        try {
            var avro = new org.apache.avro.Schema.Parser().parse(new File(System.getenv("ORDER_SCHEMA")));
            var struct = SchemaBuilder.struct();
            avro.getFields().forEach(field -> struct.field(field.name(), column(field.schema())));
            columns = struct.build();
            reader = new GenericDatumReader<>(avro);
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }

    private static Schema column(org.apache.avro.Schema avro) {
        return switch (avro.getType()) {
            case BOOLEAN -> Schema.BOOLEAN_SCHEMA;
            case INT -> Schema.INT32_SCHEMA;
            case LONG -> avro.getLogicalType() instanceof LogicalTypes.TimestampMillis ? Timestamp.SCHEMA : Schema.INT64_SCHEMA;
            case DOUBLE -> Schema.FLOAT64_SCHEMA;
            case STRING -> Schema.STRING_SCHEMA;
            case UNION -> SchemaBuilder.type(column(avro.getTypes().get(1)).type()).optional().build();
            default -> throw new IllegalArgumentException("no column for " + avro);
        };
    }

    public SchemaAndValue toConnectData(String topic, byte[] bytes) {
        try {
            decoder = DecoderFactory.get().binaryDecoder(bytes, decoder);
            record = reader.read(record, decoder);
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
        var row = new Struct(columns);
        for (Field field : columns.fields()) {
            Object value = record.get(field.index());
            if (value instanceof CharSequence) value = value.toString();
            else if (field.schema() == Timestamp.SCHEMA) value = new Date((Long) value);
            row.put(field, value);
        }
        CONVERTED.increment();
        return new SchemaAndValue(columns, row);
    }

    public byte[] fromConnectData(String topic, Schema schema, Object value) {
        throw new UnsupportedOperationException("a sink only reads");
    }
}
