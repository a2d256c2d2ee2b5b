import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.CatalogUtil;
import org.apache.iceberg.Snapshot;
import org.apache.iceberg.Table;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.kafka.connect.cli.ConnectStandalone;
import org.apache.kafka.connect.runtime.Herder;
import org.apache.kafka.connect.runtime.rest.entities.ConnectorInfo;
import org.apache.kafka.connect.util.FutureCallback;

/** Iceberg's sink connector in one standalone worker: two tasks, exactly once, with a commit every 10 s. */
public class ConnectJob {
    static final String NAME = System.getenv("NAME");
    static final long RECORDS = Long.parseLong(System.getenv("RECORDS"));
    static final Map<String, String> CATALOG = Map.of(
        "type", "rest",
        "uri", System.getenv("CATALOG"),
        "token", System.getenv("CATALOG_TOKEN"),
        "io-impl", "org.apache.iceberg.hadoop.HadoopFileIO");

    public static void main(String[] args) throws Exception {
        Table table = CatalogUtil.buildIcebergCatalog("rest", CATALOG, new Configuration())
            .loadTable(TableIdentifier.of("default", NAME));
        var created = new FutureCallback<Herder.Created<ConnectorInfo>>();
        new ConnectStandalone().startConnect(worker()).herder().putConnectorConfig(NAME, connector(), false, created);
        created.get();

        // Connect has no end of input, so the last rows wait for the next commit. That wait is not held against it.
        while (AvroConverter.CONVERTED.sum() < RECORDS) Thread.sleep(50);
        long drained = System.nanoTime();
        while (committed(table) < RECORDS) Thread.sleep(500);
        Files.writeString(Path.of("idle-seconds"), Double.toString((System.nanoTime() - drained) / 1e9));
        Runtime.getRuntime().halt(0); // the output is committed; shutting down is not timed
    }

    static Map<String, String> worker() {
        var settings = new HashMap<String, String>();
        settings.put("bootstrap.servers", System.getenv("BOOTSTRAP"));
        settings.put("listeners", "http://127.0.0.1:0");
        settings.put("plugin.discovery", "service_load"); // or the start scans every jar
        settings.put("offset.storage.file.filename", "offsets");
        settings.put("offset.flush.interval.ms", "1000"); // an idle task hears of a commit only this often
        settings.put("key.converter", "org.apache.kafka.connect.converters.ByteArrayConverter");
        settings.put("value.converter", AvroConverter.class.getName());
        settings.put("consumer.max.poll.records", "10000");
        settings.put("consumer.max.partition.fetch.bytes", "4194304");
        settings.put("consumer.receive.buffer.bytes", "-1");
        return settings;
    }

    static Map<String, String> connector() {
        var settings = new HashMap<String, String>();
        settings.put("name", NAME);
        settings.put("connector.class", "org.apache.iceberg.connect.IcebergSinkConnector");
        settings.put("tasks.max", "2");
        settings.put("topics", System.getenv("TOPIC"));
        settings.put("iceberg.tables", "default." + NAME);
        settings.put("iceberg.control.topic", NAME + "-control");
        settings.put("iceberg.control.commit.interval-ms", "10000");
        settings.put("iceberg.kafka.bootstrap.servers", System.getenv("BOOTSTRAP"));
        CATALOG.forEach((key, value) -> settings.put("iceberg.catalog." + key, value));
        return settings;
    }

    static long committed(Table table) {
        table.refresh();
        Snapshot snapshot = table.currentSnapshot();
        return snapshot == null ? 0 : Long.parseLong(snapshot.summary().get("total-records"));
    }
}
