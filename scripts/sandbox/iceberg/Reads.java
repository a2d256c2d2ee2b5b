import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.BiFunction;
import org.apache.iceberg.ContentFile;
import org.apache.iceberg.DataFile;
import org.apache.iceberg.FileScanTask;
import org.apache.iceberg.HasTableOperations;
import org.apache.iceberg.ManifestContent;
import org.apache.iceberg.ManifestFile;
import org.apache.iceberg.ManifestFiles;
import org.apache.iceberg.ReachableFileUtil;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Snapshot;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableMetadata;
import org.apache.iceberg.TableMetadataParser;
import org.apache.iceberg.data.GenericDataUtil;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.data.parquet.GenericParquetReaders;
import org.apache.iceberg.expressions.Expression;
import org.apache.iceberg.io.CloseableIterable;
import org.apache.iceberg.io.SupportsPrefixOperations;
import org.apache.iceberg.parquet.Parquet;
import org.apache.iceberg.types.Conversions;
import org.apache.iceberg.types.Type;

/** What Iceberg's own library sees in a table. */
class Reads {
    /** Reads every row. */
    static long count(Table table) throws IOException {
        long count = 0;
        try (CloseableIterable<Record> rows = IcebergGenerics.read(table).build()) {
            for (Record ignored : rows) count++;
        }
        return count;
    }

    static List<?> scan(Table table, Expression filter, Long snapshot) throws IOException {
        if (snapshot == null) return List.of();
        IcebergGenerics.ScanBuilder scan = IcebergGenerics.read(table).where(filter);
        // A snapshot that is named is read with the schema that it had then.
        if (table.currentSnapshot() == null || snapshot != table.currentSnapshot().snapshotId()) scan.useSnapshot(snapshot);
        return all(scan.build()).stream().map(Values::toJson).toList();
    }

    /** The data files that a reader with this filter would open. */
    static List<?> files(Table table, Expression filter) throws IOException {
        List<Object> lines = new ArrayList<>();
        for (FileScanTask task : all(table.newScan().filter(filter).includeColumnStats().planFiles())) {
            DataFile file = task.file();
            Map<String, Object> line = new LinkedHashMap<>();
            line.put("path", file.location());
            line.put("spec", file.specId());
            line.put("partition", task.spec().partitionToPath(file.partition()));
            line.put("sequence", file.dataSequenceNumber());
            line.put("records", file.recordCount());
            line.put("bytes", file.fileSizeInBytes());
            line.put("deletes", task.deletes().stream().map(ContentFile::content).toList());
            line.put("lower", byName(table, file.lowerBounds(), Reads::bound));
            line.put("upper", byName(table, file.upperBounds(), Reads::bound));
            line.put("nulls", byName(table, file.nullValueCounts(), (type, count) -> count));
            line.put("nans", byName(table, file.nanValueCounts(), (type, count) -> count));
            lines.add(line);
        }
        return lines;
    }

    private static Object bound(Type type, ByteBuffer bytes) {
        return Values.toJson(GenericDataUtil.internalToGeneric(type, Conversions.fromByteBuffer(type, bytes)));
    }

    private static <T> Map<String, Object> byName(Table table, Map<Integer, T> byId, BiFunction<Type, T, Object> show) {
        Map<String, Object> named = new TreeMap<>();
        Schema schema = table.schema();
        if (byId != null) byId.forEach((id, value) -> {
            if (schema.findField(id) != null) named.put(schema.findColumnName(id), show.apply(schema.findType(id), value));
        });
        return named;
    }

    /** The table's JSON as Iceberg understood it, with a few keys added. */
    static ObjectNode metadata(Table table) throws IOException {
        TableMetadata metadata = ((HasTableOperations) table).operations().current();
        return ((ObjectNode) Values.JSON.readTree(TableMetadataParser.toJson(metadata)))
            .put("metadata-location", metadata.metadataFileLocation())
            .put("columns", table.schema().asStruct().toString())
            .put("manifests", table.currentSnapshot() == null ? 0 : table.currentSnapshot().allManifests(table.io()).size());
    }

    /** The files below the table's location that neither its metadata nor any snapshot refers to. */
    static List<String> unreferenced(Table table) throws IOException {
        Set<String> needed = new HashSet<>();
        referenced(table).keySet().forEach(location -> needed.add(pathOf(location)));
        ReachableFileUtil.metadataFileLocations(table, false).forEach(location -> needed.add(pathOf(location)));
        List<String> spare = new ArrayList<>();
        ((SupportsPrefixOperations) table.io()).listPrefix(table.location() + "/").forEach(file -> {
            if (!needed.contains(pathOf(file.location()))) spare.add(file.location());
        });
        return spare;
    }

    /** One file has several spellings, such as file:/a and file:///a. */
    private static String pathOf(String location) {
        return location.replaceFirst("^\\w+:(//[^/]*)?", "");
    }

    /** Each file that some snapshot needs, with its size where the metadata has that. */
    static Map<String, Long> referenced(Table table) throws IOException {
        Map<String, Long> sizes = new HashMap<>();
        for (Snapshot snapshot : table.snapshots()) {
            sizes.put(snapshot.manifestListLocation(), null);
            for (ManifestFile manifest : snapshot.allManifests(table.io())) {
                if (sizes.put(manifest.path(), manifest.length()) != null) continue;
                for (ContentFile<?> file : liveFiles(table, manifest)) sizes.put(file.location(), file.fileSizeInBytes());
            }
        }
        return sizes;
    }

    static List<? extends ContentFile<?>> liveFiles(Table table, ManifestFile manifest) throws IOException {
        return manifest.content() == ManifestContent.DATA
            ? all(ManifestFiles.read(manifest, table.io(), table.specs()))
            : all(ManifestFiles.readDeleteManifest(manifest, table.io(), table.specs()));
    }

    /** All rows of one file, those that were deleted since included. */
    static List<Record> rows(Table table, ContentFile<?> file, Schema schema) throws IOException {
        return all(Parquet.read(table.io().newInputFile(file.location())).project(schema)
            .createReaderFunc(stored -> GenericParquetReaders.buildReader(schema, stored)).<Record>build());
    }

    static <T> List<T> all(CloseableIterable<T> items) throws IOException {
        try (items) {
            List<T> list = new ArrayList<>();
            items.forEach(list::add);
            return list;
        }
    }
}
