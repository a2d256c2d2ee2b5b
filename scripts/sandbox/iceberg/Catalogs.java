import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.iceberg.CatalogUtil;
import org.apache.iceberg.catalog.Catalog;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.SupportsNamespaces;

/** The sandbox's catalogs, by name. The system properties that start with `sandbox.` say where the servers are. */
class Catalogs {
    private static final Map<String, Catalog> OPENED = new ConcurrentHashMap<>();

    static Catalog named(String name) {
        return OPENED.computeIfAbsent(name, Catalogs::open);
    }

    private static Catalog open(String name) {
        Map<String, String> properties = new HashMap<>(Map.of(
            "io-impl", "org.apache.iceberg.io.ResolvingFileIO",
            "s3.endpoint", setting("s3.endpoint"),
            "s3.access-key-id", setting("s3.key"),
            "s3.secret-access-key", setting("s3.secret"),
            "s3.path-style-access", "true",
            "client.region", "us-east-1"));
        Configuration hadoop = new Configuration();
        hadoop.addResource("hdfs-site.xml");
        // The usual one keeps a checksum file beside each file.
        hadoop.set("fs.file.impl", RawLocalFileSystem.class.getName());
        // Otherwise a test waits for seconds whenever the two engines meet.
        hadoop.set("iceberg.hive.lock-check-max-wait-ms", "300");
        switch (name) {
            case "hive", "hive3" -> {
                hadoop.set("hive.metastore.warehouse.dir", "/warehouse/external");
                properties.putAll(Map.of("type", "hive", "uri", setting(name), "clients", "4"));
                return CatalogUtil.buildIcebergCatalog(name, properties, hadoop);
            }
            case "rest", "prefixed" -> {
                String folder = setting("folder") + "/" + name;
                // SQLite takes one writer at a time.
                properties.putAll(Map.of("type", "jdbc", "uri", "jdbc:sqlite:" + folder + ".db?synchronous=OFF", "clients", "1",
                    "jdbc.schema-version", "V1", "jdbc.strict-mode", "true", "warehouse", "file://" + folder));
                Catalog catalog = CatalogUtil.buildIcebergCatalog(name, properties, hadoop);
                SupportsNamespaces namespaces = (SupportsNamespaces) catalog;
                if (!namespaces.namespaceExists(Namespace.of("default"))) namespaces.createNamespace(Namespace.of("default"));
                return catalog;
            }
            default -> throw new IllegalArgumentException("no catalog '" + name + "'; there are: hive hive3 rest prefixed");
        }
    }

    private static String setting(String name) {
        return System.getProperty("sandbox." + name);
    }
}
