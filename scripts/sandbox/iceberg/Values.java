import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.OffsetDateTime;
import java.time.format.DateTimeFormatter;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.iceberg.Schema;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.types.Type;
import org.apache.iceberg.types.Types;
import org.apache.iceberg.util.ByteBuffers;

/** Iceberg's generic records as JSON, and back. Times are in ISO 8601, decimals are text, and bytes are hexadecimal. */
class Values {
    static final ObjectMapper JSON = new ObjectMapper();

    static Object toJson(Object value) {
        if (value == null || value instanceof Boolean) return value;
        if (value instanceof Record record) {
            Map<String, Object> object = new LinkedHashMap<>();
            record.struct().fields().forEach(field -> object.put(field.name(), toJson(record.getField(field.name()))));
            return object;
        }
        if (value instanceof Map<?, ?> map) {
            Map<String, Object> object = new LinkedHashMap<>();
            map.forEach((key, entry) -> object.put(toJson(key).toString(), toJson(entry)));
            return object;
        }
        if (value instanceof List<?> list) return list.stream().map(Values::toJson).toList();
        if (value instanceof BigDecimal decimal) return decimal.toPlainString();
        if (value instanceof Number) return value;
        if (value instanceof ByteBuffer bytes) return toJson(ByteBuffers.toByteArray(bytes));
        if (value instanceof byte[] bytes) return HexFormat.of().formatHex(bytes);
        if (value instanceof LocalTime time) return DateTimeFormatter.ISO_LOCAL_TIME.format(time);
        if (value instanceof LocalDateTime time) return DateTimeFormatter.ISO_LOCAL_DATE_TIME.format(time);
        if (value instanceof OffsetDateTime time) return DateTimeFormatter.ISO_OFFSET_DATE_TIME.format(time);
        return value.toString();
    }

    static List<Record> records(Schema schema, String lines) throws IOException {
        List<Record> records = new ArrayList<>();
        for (String line : lines.lines().toList()) records.add((Record) fromJson(schema.asStruct(), JSON.readTree(line)));
        return records;
    }

    private static Object fromJson(Type type, JsonNode node) {
        if (node == null || node.isNull()) return null;
        String text = node.asText();
        return switch (type.typeId()) {
            case BOOLEAN -> Boolean.valueOf(text);
            case INTEGER -> Integer.valueOf(text);
            case LONG -> Long.valueOf(text);
            case FLOAT -> Float.valueOf(text);
            case DOUBLE -> Double.valueOf(text);
            case DECIMAL -> new BigDecimal(text).setScale(((Types.DecimalType) type).scale());
            case STRING -> text;
            case UUID -> UUID.fromString(text);
            case DATE -> LocalDate.parse(text);
            case TIME -> LocalTime.parse(text);
            case TIMESTAMP -> ((Types.TimestampType) type).shouldAdjustToUTC() ? OffsetDateTime.parse(text) : LocalDateTime.parse(text);
            case FIXED -> HexFormat.of().parseHex(text);
            case BINARY -> ByteBuffer.wrap(HexFormat.of().parseHex(text));
            case STRUCT -> {
                Record record = GenericRecord.create(type.asStructType());
                type.asStructType().fields().forEach(field -> record.setField(field.name(), fromJson(field.type(), node.get(field.name()))));
                yield record;
            }
            case LIST -> {
                List<Object> list = new ArrayList<>();
                node.forEach(element -> list.add(fromJson(type.asListType().elementType(), element)));
                yield list;
            }
            case MAP -> {
                Map<Object, Object> map = new LinkedHashMap<>();
                node.fieldNames().forEachRemaining(key -> map.put(
                    fromJson(type.asMapType().keyType(), JSON.valueToTree(key)), fromJson(type.asMapType().valueType(), node.get(key))));
                yield map;
            }
            default -> throw new IllegalArgumentException("cannot write a " + type);
        };
    }
}
