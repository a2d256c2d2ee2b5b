import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

/** Files of one format in HDFS. */
class Folder implements Output {
    static final Configuration HADOOP = new Configuration();

    interface Format {
        void read(Path file, Digest digest) throws IOException;
    }

    private final Format format;

    Folder(Format format) {
        this.format = format;
    }

    static Path path(String name) {
        return new Path(System.getenv("HDFS") + "/" + name);
    }

    static FileSystem hdfs() throws IOException {
        return path("").getFileSystem(HADOOP);
    }

    public void read(String name, Digest digest) throws IOException {
        read(path(name), format, digest);
    }

    static void read(Path folder, Format format, Digest digest) throws IOException {
        visibleFiles(folder).parallelStream().forEach(file -> {
            try {
                digest.fileBytes.add(file.getLen());
                format.read(file.getPath(), digest);
            } catch (IOException failure) {
                throw new UncheckedIOException(failure);
            }
        });
    }

    /** As for Hive, names that begin with a dot or an underscore are not data. */
    private static List<FileStatus> visibleFiles(Path folder) throws IOException {
        var files = new ArrayList<FileStatus>();
        for (FileStatus entry : hdfs().listStatus(folder, path -> !path.getName().matches("[._].*"))) {
            if (entry.isDirectory()) files.addAll(visibleFiles(entry.getPath()));
            else files.add(entry);
        }
        return files;
    }

    public void drop(String name) throws IOException {
        delete(name);
    }

    /** With any folder beside it, such as that of its dead letters. */
    static void delete(String name) throws IOException {
        for (FileStatus folder : hdfs().globStatus(path(name + "*"))) hdfs().delete(folder.getPath(), true);
    }
}
