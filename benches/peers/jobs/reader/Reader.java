import java.io.BufferedReader;
import java.io.InputStreamReader;

/**
 * Not a peer: it makes, reads back and drops the outputs with the servers' Java clients. One JVM serves a whole benchmark.
 * A request is a line `create|read|drop KIND NAME`. Its answer is a line that begins with `ok` or `failed`.
 */
public class Reader {
    public static void main(String[] args) throws Exception {
        var requests = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = requests.readLine()) != null; ) {
            String[] words = line.split(" ");
            try {
                System.out.println("ok " + answer(words[0], output(words[1]), words[2]));
            } catch (Exception | LinkageError failure) {
                failure.printStackTrace();
                System.out.println("failed " + failure.toString().replace('\n', ' '));
            }
        }
        System.exit(0);
    }

    static String answer(String verb, Output output, String name) throws Exception {
        var digest = new Digest();
        switch (verb) {
            case "create" -> output.create(name);
            case "read" -> output.read(name, digest);
            case "drop" -> output.drop(name);
            default -> throw new IllegalArgumentException("no request " + verb);
        }
        return digest.toString();
    }

    static Output output(String kind) {
        return switch (kind) {
            case "text" -> new Folder(TextFiles::lines);
            case "counts" -> new TextFiles.Counts();
            case "orc" -> new Folder(OrcFiles::edits);
            case "parquet" -> new Folder(Orders::parquet);
            case "iceberg" -> new IcebergTable();
            case "hbase" -> new HBaseTable();
            case "hive" -> new HiveTable();
            default -> throw new IllegalArgumentException("no output " + kind);
        };
    }
}
