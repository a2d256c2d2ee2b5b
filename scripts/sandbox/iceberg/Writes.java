import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.iceberg.AppendFiles;
import org.apache.iceberg.DataFile;
import org.apache.iceberg.FileFormat;
import org.apache.iceberg.FileScanTask;
import org.apache.iceberg.PartitionKey;
import org.apache.iceberg.RewriteFiles;
import org.apache.iceberg.RowDelta;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Snapshot;
import org.apache.iceberg.StructLike;
import org.apache.iceberg.Table;
import org.apache.iceberg.data.GenericFileWriterFactory;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.data.InternalRecordWrapper;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.deletes.PositionDelete;
import org.apache.iceberg.encryption.EncryptedOutputFile;
import org.apache.iceberg.expressions.Evaluator;
import org.apache.iceberg.expressions.Expression;
import org.apache.iceberg.io.OutputFileFactory;
import org.apache.iceberg.util.StructLikeMap;

/** A second engine, which changes a table's rows through Iceberg's own library. */
class Writes {
    static void append(Table table, List<Record> rows, String branch) throws IOException {
        AppendFiles append = table.newAppend().toBranch(branch);
        write(table, rows).forEach(append::appendFile);
        append.commit();
    }

    static void deleteByPosition(Table table, Expression filter) throws IOException {
        Evaluator matches = new Evaluator(table.schema().asStruct(), filter);
        RowDelta delta = table.newRowDelta().validateFromSnapshot(table.currentSnapshot().snapshotId()).validateDeletedFiles();
        for (FileScanTask task : Reads.all(table.newScan().filter(filter).planFiles())) {
            List<Record> rows = Reads.rows(table, task.file(), table.schema());
            if (rows.stream().noneMatch(row -> matches.eval(wrap(table, row)))) continue;
            var writer = writers(table).build().newPositionDeleteWriter(newFile(table), task.spec(), task.partition());
            try (writer) {
                for (int position = 0; position < rows.size(); position++) {
                    if (matches.eval(wrap(table, rows.get(position)))) writer.write(PositionDelete.<Record>create().set(task.file().location(), position));
                }
            }
            delta.addDeletes(writer.toDeleteFile()).validateDataFilesExist(List.of(task.file().location()));
        }
        delta.commit();
    }

    /** The rows hold the column, and whatever else decides their partition. */
    static void deleteByEquality(Table table, String column, List<Record> rows) throws IOException {
        Schema key = table.schema().select(column);
        var writers = writers(table).equalityFieldIds(new int[] {key.findField(column).fieldId()}).equalityDeleteRowSchema(key).build();
        RowDelta delta = table.newRowDelta();
        for (var partition : byPartition(table, rows).entrySet()) {
            var writer = writers.newEqualityDeleteWriter(newFile(table), table.spec(), partition.getKey());
            try (writer) {
                partition.getValue().forEach(row -> writer.write(GenericRecord.create(key).copy(column, row.getField(column))));
            }
            delta.addDeletes(writer.toDeleteFile());
        }
        delta.commit();
    }

    /** Rewrites all rows into one file for each partition. It fails if another engine has meanwhile replaced one of the files. */
    static void compact(Table table) throws IOException {
        Snapshot snapshot = table.currentSnapshot();
        List<FileScanTask> tasks = Reads.all(table.newScan().planFiles());
        if (tasks.isEmpty()) return;
        RewriteFiles rewrite = table.newRewrite().validateFromSnapshot(snapshot.snapshotId()).dataSequenceNumber(snapshot.sequenceNumber());
        tasks.forEach(task -> rewrite.deleteFile(task.file()));
        write(table, Reads.all(IcebergGenerics.read(table).build())).forEach(rewrite::addFile);
        rewrite.commit();
    }

    private static List<DataFile> write(Table table, List<Record> rows) throws IOException {
        List<DataFile> files = new ArrayList<>();
        for (var partition : byPartition(table, rows).entrySet()) {
            var writer = writers(table).build().newDataWriter(newFile(table), table.spec(), partition.getKey());
            try (writer) {
                partition.getValue().forEach(writer::write);
            }
            files.add(writer.toDataFile());
        }
        return files;
    }

    private static Map<StructLike, List<Record>> byPartition(Table table, List<Record> rows) {
        Map<StructLike, List<Record>> partitions = StructLikeMap.create(table.spec().partitionType());
        PartitionKey key = new PartitionKey(table.spec(), table.schema());
        for (Record row : rows) {
            key.partition(wrap(table, row));
            partitions.computeIfAbsent(key.copy(), any -> new ArrayList<>()).add(row);
        }
        return partitions;
    }

    private static StructLike wrap(Table table, Record row) {
        return new InternalRecordWrapper(table.schema().asStruct()).wrap(row);
    }

    private static GenericFileWriterFactory.Builder writers(Table table) {
        return new GenericFileWriterFactory.Builder(table).dataFileFormat(FileFormat.PARQUET).deleteFileFormat(FileFormat.PARQUET);
    }

    /** Its name ends in `-java.parquet`, which tells it from landfall's. */
    private static EncryptedOutputFile newFile(Table table) {
        return OutputFileFactory.builderFor(table, 0, 0).format(FileFormat.PARQUET).suffix("java").build().newOutputFile();
    }
}
