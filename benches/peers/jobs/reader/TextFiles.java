import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.hadoop.fs.Path;

class TextFiles {
    /** Each line is a row, and must end with a line feed. */
    static void lines(Path file, Digest digest) throws IOException {
        try (var text = Folder.hdfs().open(file)) {
            byte[] buffer = new byte[1 << 20];
            int held = 0;
            for (int more; (more = text.read(buffer, held, buffer.length - held)) > 0; ) {
                int start = 0, end = held + more;
                for (int at = held; at < end; at++) {
                    if (buffer[at] != '\n') continue;
                    digest.add(buffer, start, at - start);
                    start = at + 1;
                }
                held = end - start;
                System.arraycopy(buffer, start, buffer, 0, held);
            }
            if (held > 0) throw new IOException(file + " has a line without an end");
        }
    }

    /** Lines of `word|count`. Counts only grow, so a word's highest is its last. */
    static class Counts implements Output {
        public void read(String name, Digest digest) throws IOException {
            var counts = new ConcurrentHashMap<String, Long>();
            Folder.read(Folder.path(name), (file, unused) -> {
                try (var text = new BufferedReader(new InputStreamReader(Folder.hdfs().open(file), UTF_8))) {
                    text.lines().map(line -> line.split("\\|", 2)).forEach(pair -> counts.merge(pair[0], Long.valueOf(pair[1]), Math::max));
                }
            }, digest);
            counts.forEach((word, count) -> digest.add(word + '|' + count));
        }

        public void drop(String name) throws IOException {
            Folder.delete(name);
        }
    }
}
