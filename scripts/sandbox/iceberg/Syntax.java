import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.regex.Pattern;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.Schema;
import org.apache.iceberg.expressions.Expression;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.expressions.UnboundTerm;
import org.apache.iceberg.types.Type;
import org.apache.iceberg.types.Types;
import org.apache.iceberg.types.Types.NestedField;

/** Parses columns, partitioning and filters, in the forms that `Tool`'s usage shows. */
class Syntax {
    private static final Pattern TOKEN = Pattern.compile("'[^']*'|`[^`]*`|decimal\\(.*?\\)|fixed\\[\\d+]|[\\w.-]+|[<>!]=|\\S");

    private final Deque<String> tokens = new ArrayDeque<>();
    private int lastId;

    Syntax(String text) {
        TOKEN.matcher(text).results().forEach(token -> tokens.add(token.group().replace("`", "")));
    }

    private boolean take(String token) {
        return token.equals(tokens.peek()) && tokens.pop() != null;
    }

    private <T> T before(T parsed, String token) {
        if (!take(token)) throw new IllegalArgumentException("expected '" + token + "' before " + tokens);
        return parsed;
    }

    List<NestedField> columns() {
        List<NestedField> columns = new ArrayList<>();
        do columns.add(column()); while (take(","));
        return columns;
    }

    NestedField column() {
        String name = tokens.pop();
        Type type = type();
        return isRequired() ? NestedField.required(++lastId, name, type) : NestedField.optional(++lastId, name, type);
    }

    private boolean isRequired() {
        return take("not") && before(true, "null");
    }

    private Type type() {
        String name = tokens.pop();
        if (!take("<")) return Types.fromTypeName(name);
        if (name.equals("struct")) return before(Types.StructType.of(columns()), ">");
        Type key = name.equals("map") ? before(type(), ",") : null, value = type();
        boolean required = before(isRequired(), ">");
        if (key == null) return required ? Types.ListType.ofRequired(++lastId, value) : Types.ListType.ofOptional(++lastId, value);
        return required ? Types.MapType.ofRequired(++lastId, ++lastId, key, value) : Types.MapType.ofOptional(++lastId, ++lastId, key, value);
    }

    private record Transform(String name, int number, String column) {}

    private Transform transform() {
        String name = tokens.pop();
        if (!take("(")) return new Transform("identity", 0, name);
        int number = name.equals("bucket") || name.equals("truncate") ? before(Integer.parseInt(tokens.pop()), ",") : 0;
        return new Transform(name, number, before(tokens.pop(), ")"));
    }

    PartitionSpec partitioning(Schema schema) {
        PartitionSpec.Builder spec = PartitionSpec.builderFor(schema);
        while (!tokens.isEmpty()) {
            Transform transform = transform();
            switch (transform.name) {
                case "identity" -> spec.identity(transform.column);
                case "year" -> spec.year(transform.column);
                case "month" -> spec.month(transform.column);
                case "day" -> spec.day(transform.column);
                case "hour" -> spec.hour(transform.column);
                case "bucket" -> spec.bucket(transform.column, transform.number);
                case "truncate" -> spec.truncate(transform.column, transform.number);
                case "void" -> spec.alwaysNull(transform.column);
                default -> throw new IllegalArgumentException("no transform '" + transform.name + "'");
            }
            take(",");
        }
        return spec.build();
    }

    UnboundTerm<Object> term() {
        Transform transform = transform();
        return switch (transform.name) {
            case "identity" -> Expressions.ref(transform.column);
            case "year" -> Expressions.year(transform.column);
            case "month" -> Expressions.month(transform.column);
            case "day" -> Expressions.day(transform.column);
            case "hour" -> Expressions.hour(transform.column);
            case "bucket" -> Expressions.bucket(transform.column, transform.number);
            case "truncate" -> Expressions.truncate(transform.column, transform.number);
            default -> throw new IllegalArgumentException("no transform '" + transform.name + "'");
        };
    }

    Expression filter() {
        Expression all = Expressions.alwaysTrue();
        while (!tokens.isEmpty()) {
            all = Expressions.and(all, condition());
            take("and");
        }
        return all;
    }

    private Expression condition() {
        String column = tokens.pop(), operator = tokens.pop();
        return switch (operator) {
            case "is" -> take("nan") ? Expressions.isNaN(column)
                : before(take("not") ? Expressions.notNull(column) : Expressions.isNull(column), "null");
            case "=" -> Expressions.equal(column, literal());
            case "!=" -> Expressions.notEqual(column, literal());
            case "<" -> Expressions.lessThan(column, literal());
            case "<=" -> Expressions.lessThanOrEqual(column, literal());
            case ">" -> Expressions.greaterThan(column, literal());
            case ">=" -> Expressions.greaterThanOrEqual(column, literal());
            default -> throw new IllegalArgumentException("no operator '" + operator + "'");
        };
    }

    /** Iceberg converts text to the column's type, such as a date or a decimal. */
    private Object literal() {
        String token = tokens.pop();
        if (token.startsWith("'")) return token.substring(1, token.length() - 1);
        if (token.equals("true") || token.equals("false")) return Boolean.valueOf(token);
        return token.contains(".") ? (Object) Double.valueOf(token) : (Object) Long.valueOf(token);
    }
}
