import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.util.StringJoiner;
import java.util.function.Consumer;
import org.apache.hadoop.fs.Path;
import org.apache.orc.CompressionKind;
import org.apache.orc.OrcFile;
import org.apache.orc.storage.ql.exec.vector.BytesColumnVector;
import org.apache.orc.storage.ql.exec.vector.ColumnVector;
import org.apache.orc.storage.ql.exec.vector.LongColumnVector;
import org.apache.orc.storage.ql.exec.vector.VectorizedRowBatch;

class OrcFiles {
    private static final String EDITS = "struct<id:bigint,type:string,title:string,user:string,server_url:string,"
        + "timestamp:bigint,comment:string,length_old:int,length_new:int>";

    static void edits(Path file, Digest digest) throws IOException {
        read(file, CompressionKind.SNAPPY, EDITS, batch -> {
            for (int row = 0; row < batch.size; row++) digest.add(row(batch.cols, row));
        });
    }

    /** Refuses another codec or schema, with which an engine would have done other work. */
    static void read(Path file, CompressionKind codec, String schema, Consumer<VectorizedRowBatch> each) throws IOException {
        try (var reader = OrcFile.createReader(file, OrcFile.readerOptions(Folder.HADOOP)); var rows = reader.rows()) {
            if (reader.getCompressionKind() != codec || !reader.getSchema().toString().equals(schema))
                throw new IOException(file + " is " + reader.getCompressionKind() + " " + reader.getSchema() + ", not " + codec + " " + schema);
            for (var batch = reader.getSchema().createRowBatch(); rows.nextBatch(batch); ) each.accept(batch);
        }
    }

    static String row(ColumnVector[] columns, int row) {
        var line = new StringJoiner("|");
        for (ColumnVector column : columns) line.add(cell(column, row));
        return line.toString();
    }

    static String cell(ColumnVector column, int row) {
        int at = column.isRepeating ? 0 : row;
        if (!column.noNulls && column.isNull[at]) return "null";
        if (column instanceof LongColumnVector numbers) return Long.toString(numbers.vector[at]);
        var texts = (BytesColumnVector) column;
        return new String(texts.vector[at], texts.start[at], texts.length[at], UTF_8);
    }
}
