import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.concurrent.atomic.LongAdder;
import java.util.zip.CRC32;

/** A number of rows, the sum of their CRC-32s, and the size of their files. digests.py computes what it should be. */
class Digest {
    private final LongAdder rows = new LongAdder(), checksum = new LongAdder();
    final LongAdder fileBytes = new LongAdder();

    void add(byte[] row, int start, int length) {
        var crc = new CRC32();
        crc.update(row, start, length);
        rows.increment();
        checksum.add(crc.getValue());
    }

    void add(String row) {
        byte[] bytes = row.getBytes(UTF_8);
        add(bytes, 0, bytes.length);
    }

    public String toString() {
        return rows + " " + checksum + " " + fileBytes;
    }
}
