import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import org.apache.iceberg.ContentFile;
import org.apache.iceberg.FileContent;
import org.apache.iceberg.ManifestFile;
import org.apache.iceberg.PartitionKey;
import org.apache.iceberg.PartitionSpec;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Snapshot;
import org.apache.iceberg.StructLike;
import org.apache.iceberg.Table;
import org.apache.iceberg.data.InternalRecordWrapper;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.io.InputFile;
import org.apache.iceberg.types.Comparators;
import org.apache.iceberg.types.Conversions;
import org.apache.iceberg.types.Type;
import org.apache.iceberg.types.Types;
import org.apache.iceberg.util.NaNUtil;

/**
 * Holds what a table's metadata claims against its rows. Readers skip files on the strength of those claims, so a false one
 * loses rows only under some filters, and a plain scan would not show it.
 */
class Verifier {
    private final Table table;
    private final List<String> faults = new ArrayList<>();

    Verifier(Table table) {
        this.table = table;
    }

    List<String> faults() throws IOException {
        Reads.referenced(table).forEach((location, size) -> {
            InputFile file = table.io().newInputFile(location);
            if (!file.exists()) faults.add(location + " is gone, though a snapshot needs it");
            else if (size != null) expect(location + ": its size", size, file.getLength());
        });
        if (faults.isEmpty() && table.currentSnapshot() != null) checkSnapshot(table.currentSnapshot());
        return faults;
    }

    private void checkSnapshot(Snapshot snapshot) throws IOException {
        Set<String> seen = new HashSet<>();
        long dataFiles = 0, records = 0, bytes = 0;
        for (ManifestFile manifest : snapshot.allManifests(table.io())) {
            List<? extends ContentFile<?>> files = Reads.liveFiles(table, manifest);
            checkManifest(manifest, files);
            for (ContentFile<?> file : files) {
                if (!seen.add(file.location())) faults.add(file.location() + " is listed twice");
                bytes += file.fileSizeInBytes();
                if (file.content() != FileContent.DATA) continue;
                dataFiles++;
                records += file.recordCount();
                checkRows(file);
            }
        }
        Map.of("total-data-files", dataFiles, "total-records", records, "total-files-size", bytes, "total-delete-files", seen.size() - dataFiles)
            .forEach((key, found) -> expect("the summary's " + key, snapshot.summary().get(key), found.toString()));
    }

    private void checkManifest(ManifestFile manifest, List<? extends ContentFile<?>> files) {
        String path = manifest.path();
        expect(path + ": its files", manifest.addedFilesCount() + manifest.existingFilesCount(), files.size());
        expect(path + ": its rows", manifest.addedRowsCount() + manifest.existingRowsCount(), files.stream().mapToLong(ContentFile::recordCount).sum());
        if (files.stream().anyMatch(file -> file.dataSequenceNumber() < manifest.minSequenceNumber())) {
            faults.add(path + ": a file is older than its lowest sequence number");
        }
        List<Types.NestedField> fields = table.specs().get(manifest.partitionSpecId()).partitionType().fields();
        for (int index = 0; index < fields.size(); index++) {
            int position = index;
            List<Object> values = files.stream().map(file -> file.partition().get(position, Object.class)).toList();
            ManifestFile.PartitionFieldSummary summary = manifest.partitions().get(index);
            String what = path + ": " + fields.get(index).name();
            if (!summary.containsNull() && values.contains(null)) faults.add(what + " has a null, which the list denies");
            if (Boolean.FALSE.equals(summary.containsNaN()) && values.stream().anyMatch(NaNUtil::isNaN)) {
                faults.add(what + " has a NaN, which the list denies");
            }
            // Here, a missing bound means that there are only nulls.
            if (summary.lowerBound() == null && values.stream().anyMatch(Verifier::isOrdered)) faults.add(what + " has no bounds");
            checkBounds(what, fields.get(index).type(), summary.lowerBound(), summary.upperBound(), values);
        }
    }

    private void checkRows(ContentFile<?> file) throws IOException {
        Schema schema = table.schema();
        List<StructLike> rows = new ArrayList<>();
        for (Record row : Reads.rows(table, file, schema)) rows.add(new InternalRecordWrapper(schema.asStruct()).wrap(row));
        expect(file.location() + ": its rows", file.recordCount(), (long) rows.size());
        checkPartition(file, rows);
        for (int id : schema.idToName().keySet()) {
            // What is inside a list or a map has no accessor, and no reader filters by it.
            if (!schema.findType(id).isPrimitiveType() || schema.accessorForField(id) == null) continue;
            List<Object> values = rows.stream().map(schema.accessorForField(id)::get).toList();
            String what = file.location() + ": " + schema.findColumnName(id);
            expect(what + "'s values", of(file.valueCounts(), id), (long) values.size());
            expect(what + "'s nulls", of(file.nullValueCounts(), id), values.stream().filter(Objects::isNull).count());
            expect(what + "'s NaNs", of(file.nanValueCounts(), id), values.stream().filter(NaNUtil::isNaN).count());
            checkBounds(what, schema.findType(id), of(file.lowerBounds(), id), of(file.upperBounds(), id), values);
        }
    }

    private void checkPartition(ContentFile<?> file, List<StructLike> rows) {
        PartitionSpec spec = table.specs().get(file.specId());
        if (spec.fields().stream().anyMatch(field -> table.schema().findField(field.sourceId()) == null)) return;
        PartitionKey key = new PartitionKey(spec, table.schema());
        Comparator<StructLike> order = Comparators.forType(spec.partitionType());
        for (StructLike row : rows) {
            key.partition(row);
            if (order.compare(key, file.partition()) != 0) {
                faults.add(file.location() + " is in " + spec.partitionToPath(file.partition()) + ", but has a row of " + key.toPath());
                return;
            }
        }
    }

    private void checkBounds(String what, Type type, ByteBuffer lower, ByteBuffer upper, List<Object> values) {
        List<Object> ordered = values.stream().filter(Verifier::isOrdered).toList();
        if (ordered.isEmpty()) return;
        Comparator<Object> order = Comparators.forType(type.asPrimitiveType());
        Object least = ordered.stream().min(order).get(), greatest = ordered.stream().max(order).get();
        Object from = Conversions.fromByteBuffer(type, lower), to = Conversions.fromByteBuffer(type, upper);
        if (from != null && order.compare(from, least) > 0) faults.add(what + " has " + least + ", below its bound " + from);
        if (to != null && (NaNUtil.isNaN(to) || order.compare(to, greatest) < 0)) faults.add(what + " has " + greatest + ", and the upper bound " + to);
    }

    private static boolean isOrdered(Object value) {
        return value != null && !NaNUtil.isNaN(value);
    }

    private static <T> T of(Map<Integer, T> byId, int id) {
        return byId == null ? null : byId.get(id);
    }

    /** A claim that is left out is not false. */
    private void expect(String what, Object claimed, Object found) {
        if (claimed != null && !claimed.equals(found)) faults.add(what + ": the metadata says " + claimed + ", but it is " + found);
    }
}
