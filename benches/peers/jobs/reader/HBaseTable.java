import java.io.IOException;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.util.Bytes;

/** A table of one region, with a row for each counted sentence. */
class HBaseTable implements Output {
    private static final byte[] FAMILY = Bytes.toBytes("cfwc"), WORDS = Bytes.toBytes("words"), COUNT = Bytes.toBytes("count");

    public void create(String name) throws IOException {
        try (Connection hbase = connect()) {
            hbase.getAdmin().createTable(TableDescriptorBuilder.newBuilder(TableName.valueOf(name))
                .setColumnFamily(ColumnFamilyDescriptorBuilder.of(FAMILY)).build());
        }
    }

    public void read(String name, Digest digest) throws IOException {
        try (Connection hbase = connect()) {
            for (Result row : hbase.getTable(TableName.valueOf(name)).getScanner(new Scan().setCacheBlocks(false))) {
                byte[] count = row.getValue(FAMILY, COUNT);
                digest.add(Bytes.toString(row.getRow()) + '|' + Bytes.toString(row.getValue(FAMILY, WORDS)) + '|'
                    + (count != null && count.length == 4 ? Bytes.toInt(count) : "not 4 bytes"));
            }
        }
    }

    public void drop(String name) throws IOException {
        try (Connection hbase = connect()) {
            hbase.getAdmin().disableTable(TableName.valueOf(name));
            hbase.getAdmin().deleteTable(TableName.valueOf(name));
        }
    }

    private static Connection connect() throws IOException {
        var settings = HBaseConfiguration.create();
        settings.set("hbase.zookeeper.quorum", System.getenv("ZOOKEEPER"));
        return ConnectionFactory.createConnection(settings);
    }
}
