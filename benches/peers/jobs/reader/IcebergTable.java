import java.io.IOException;
import java.util.Map;
import org.apache.iceberg.CatalogUtil;
import org.apache.iceberg.Table;
import org.apache.iceberg.catalog.Catalog;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.data.IcebergGenerics;

/** An unpartitioned table of orders in HDFS. It is made here, so that every engine gets the same columns and codec. */
class IcebergTable implements Output {
    private static final Catalog CATALOG = CatalogUtil.buildIcebergCatalog("rest", Map.of(
        "type", "rest",
        "uri", System.getenv("CATALOG"),
        "token", System.getenv("CATALOG_TOKEN"),
        "io-impl", "org.apache.iceberg.hadoop.HadoopFileIO"), Folder.HADOOP);

    public void create(String name) {
        CATALOG.buildTable(TableIdentifier.of("default", name), Orders.SCHEMA)
            .withLocation(Folder.path(name).toString())
            .withProperty("format-version", "2")
            .withProperty("write.parquet.compression-codec", "zstd")
            .withProperty("write.parquet.compression-level", "1") // landfall's level; Java's default of 3 costs more
            .withProperty("write.target-file-size-bytes", Integer.toString(128 << 20))
            .create();
    }

    public void read(String name, Digest digest) throws IOException {
        Table table = CATALOG.loadTable(TableIdentifier.of("default", name));
        if (table.currentSnapshot() == null) return;
        digest.fileBytes.add(Long.parseLong(table.currentSnapshot().summary().get("total-files-size")));
        Orders.add(IcebergGenerics.read(table).build(), digest);
    }

    public void drop(String name) throws IOException {
        CATALOG.dropTable(TableIdentifier.of("default", name), false);
        Folder.delete(name);
    }
}
