import static org.apache.iceberg.types.Types.NestedField.optional;
import static org.apache.iceberg.types.Types.NestedField.required;

import java.io.IOException;
import java.time.LocalDateTime;
import java.time.OffsetDateTime;
import java.time.ZoneOffset;
import java.util.StringJoiner;
import org.apache.hadoop.fs.Path;
import org.apache.iceberg.Schema;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.data.parquet.GenericParquetReaders;
import org.apache.iceberg.hadoop.HadoopInputFile;
import org.apache.iceberg.io.CloseableIterable;
import org.apache.iceberg.mapping.MappingUtil;
import org.apache.iceberg.parquet.Parquet;
import org.apache.iceberg.types.Types;

/** The fields of order.avsc as columns. With an identifier field, Flink would shuffle even its appends. */
class Orders {
    static final Schema SCHEMA = new Schema(
        required(1, "id", Types.LongType.get()),
        optional(2, "customer_id", Types.LongType.get()),
        optional(3, "product", Types.StringType.get()),
        optional(4, "country", Types.StringType.get()),
        optional(5, "status", Types.StringType.get()),
        optional(6, "quantity", Types.IntegerType.get()),
        optional(7, "price", Types.DoubleType.get()),
        optional(8, "gift", Types.BooleanType.get()),
        optional(9, "ordered_at", Types.TimestampType.withoutZone()),
        optional(10, "note", Types.StringType.get()));

    static void parquet(Path file, Digest digest) throws IOException {
        add(Parquet.read(HadoopInputFile.fromPath(file, Folder.HADOOP)).project(SCHEMA).withNameMapping(MappingUtil.create(SCHEMA))
            .createReaderFunc(stored -> {
                if (stored.getFieldCount() != SCHEMA.columns().size()) throw new IllegalStateException(file + " is " + stored);
                return GenericParquetReaders.buildReader(SCHEMA, stored);
            }).build(), digest);
    }

    static void add(CloseableIterable<Record> orders, Digest digest) throws IOException {
        try (orders) {
            for (Record order : orders) {
                var line = new StringJoiner("|");
                for (int column = 0; column < SCHEMA.columns().size(); column++) line.add(cell(order.get(column)));
                digest.add(line.toString());
            }
        }
    }

    private static String cell(Object value) {
        if (value instanceof Double number) return Long.toString(Double.doubleToLongBits(number));
        if (value instanceof Boolean flag) return flag ? "1" : "0";
        if (value instanceof LocalDateTime time) return cell(time.atOffset(ZoneOffset.UTC));
        if (value instanceof OffsetDateTime time) return Long.toString(time.toInstant().toEpochMilli());
        return String.valueOf(value);
    }
}
