import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Table;
import org.apache.iceberg.UpdateProperties;
import org.apache.iceberg.catalog.Catalog;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.SupportsNamespaces;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.exceptions.CommitFailedException;
import org.apache.iceberg.types.Types.NestedField;

/** The commands of `sandbox iceberg`. Each prints lines of JSON. */
public class Tool {
    private static final String USAGE = """
        usage: sandbox iceberg COMMAND CATALOG.DATABASE.TABLE ARGUMENT...    (catalogs: hive hive3 rest prefixed)
          scan [FILTER [TAG|BRANCH|SNAPSHOT]] | files [FILTER] | metadata | verify | unreferenced | exists
          create COLUMNS [PARTITIONING [KEY=VALUE...]] | drop | create-database (given CATALOG.DATABASE)
          append JSON_LINES [BRANCH] | delete FILTER | delete-equal COLUMN JSON_LINES | compact | rewrite-manifests
          add-column COLUMN [PARENT] | drop-column NAME | rename-column NAME NEW | widen COLUMN | move-first NAME
          add-partition TRANSFORM | drop-partition TRANSFORM | set KEY=VALUE... | unset KEY
          tag NAME [SNAPSHOT] | branch NAME [SNAPSHOT] | rollback SNAPSHOT | expire | lose FILE
        COLUMNS:      id long not null, price decimal(9,2), at struct<x double, tags list<string>, seen map<string, date>>
        PARTITIONING: region, day(at), bucket(4, id), truncate(2, name)
        FILTER:       id >= 5 and name = 'x' and at is not null""";

    public static void main(String[] words) throws IOException {
        System.out.print(run(List.of(words)));
        // The pool of metastore clients would keep the JVM.
        System.exit(0);
    }

    static String run(List<String> words) throws IOException {
        if (words.size() < 2 || !words.get(1).contains(".")) throw new IllegalArgumentException(USAGE);
        String[] name = words.get(1).split("\\.", 2);
        List<String> arguments = words.subList(2, words.size());
        StringBuilder lines = new StringBuilder();
        for (Object line : onCatalog(words.get(0), Catalogs.named(name[0]), name[1], arguments)) {
            lines.append(Values.JSON.writeValueAsString(line)).append('\n');
        }
        return lines.toString();
    }

    private static List<?> onCatalog(String command, Catalog catalog, String name, List<String> arguments) throws IOException {
        TableIdentifier table = TableIdentifier.parse(name);
        switch (command) {
            case "exists" -> {
                return List.of(catalog.tableExists(table));
            }
            case "create-database" -> ((SupportsNamespaces) catalog).createNamespace(Namespace.of(name.split("\\.")), new HashMap<>());
            case "create" -> {
                Schema schema = new Schema(new Syntax(arguments.get(0)).columns());
                Map<String, String> properties = pairs(arguments.subList(Math.min(2, arguments.size()), arguments.size()));
                String location = properties.remove("location");
                catalog.createTable(table, schema, new Syntax(optional(arguments, 1)).partitioning(schema), location, properties);
            }
            case "drop" -> catalog.dropTable(table, true);
            default -> {
                // The library gives up some changes, such as a new tag, as soon as it loses a race.
                for (int attempt = 1; ; attempt++) {
                    try {
                        return read(command, catalog.loadTable(table), arguments);
                    } catch (CommitFailedException lost) {
                        if (attempt == 5) throw lost;
                    }
                }
            }
        }
        return List.of();
    }

    private static List<?> read(String command, Table table, List<String> arguments) throws IOException {
        return switch (command) {
            case "scan" -> Reads.scan(table, new Syntax(optional(arguments, 0)).filter(), snapshot(table, optional(arguments, 1)));
            case "count" -> List.of(Reads.count(table));
            case "files" -> Reads.files(table, new Syntax(optional(arguments, 0)).filter());
            case "metadata" -> List.of(Reads.metadata(table));
            case "unreferenced" -> Reads.unreferenced(table);
            case "verify" -> new Verifier(table).faults();
            default -> {
                change(command, table, arguments);
                yield List.of();
            }
        };
    }

    private static void change(String command, Table table, List<String> arguments) throws IOException {
        String first = optional(arguments, 0), second = optional(arguments, 1);
        switch (command) {
            case "append" -> Writes.append(table, Values.records(table.schema(), first), second.isEmpty() ? "main" : second);
            case "delete" -> Writes.deleteByPosition(table, new Syntax(first).filter());
            case "delete-equal" -> Writes.deleteByEquality(table, first, Values.records(table.schema(), second));
            case "compact" -> Writes.compact(table);
            case "rewrite-manifests" -> table.rewriteManifests().clusterBy(file -> 0).commit();
            case "add-column" -> {
                NestedField column = new Syntax(first).column();
                String parent = second.isEmpty() ? null : second;
                var update = table.updateSchema().allowIncompatibleChanges();
                if (column.isRequired()) update.addRequiredColumn(parent, column.name(), column.type()).commit();
                else update.addColumn(parent, column.name(), column.type()).commit();
            }
            case "drop-column" -> table.updateSchema().deleteColumn(first).commit();
            case "rename-column" -> table.updateSchema().renameColumn(first, second).commit();
            case "move-first" -> table.updateSchema().moveFirst(first).commit();
            case "widen" -> {
                NestedField column = new Syntax(first).column();
                table.updateSchema().updateColumn(column.name(), column.type().asPrimitiveType()).commit();
            }
            case "add-partition" -> table.updateSpec().addField(new Syntax(first).term()).commit();
            case "drop-partition" -> table.updateSpec().removeField(new Syntax(first).term()).commit();
            case "set" -> {
                UpdateProperties update = table.updateProperties();
                pairs(arguments).forEach(update::set);
                update.commit();
            }
            case "unset" -> table.updateProperties().remove(first).commit();
            case "tag" -> table.manageSnapshots().createTag(first, snapshot(table, second)).commit();
            case "branch" -> table.manageSnapshots().createBranch(first, snapshot(table, second)).commit();
            case "rollback" -> table.manageSnapshots().rollbackTo(snapshot(table, first)).commit();
            case "expire" -> table.expireSnapshots().expireOlderThan(System.currentTimeMillis()).retainLast(1).commit();
            case "lose" -> table.io().deleteFile(first);
            default -> throw new IllegalArgumentException(USAGE);
        }
    }

    /** The id of a tag, a branch or a snapshot; without a name, of the current snapshot if there is one. */
    private static Long snapshot(Table table, String name) {
        if (name.isEmpty()) return table.currentSnapshot() == null ? null : table.currentSnapshot().snapshotId();
        return table.refs().containsKey(name) ? table.refs().get(name).snapshotId() : Long.parseLong(name);
    }

    private static String optional(List<String> arguments, int index) {
        return index < arguments.size() ? arguments.get(index) : "";
    }

    private static Map<String, String> pairs(List<String> arguments) {
        Map<String, String> pairs = new HashMap<>();
        for (String pair : arguments) pairs.put(pair.split("=", 2)[0], pair.split("=", 2)[1]);
        return pairs;
    }
}
