import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.apache.storm.Config;
import org.apache.storm.DaemonConfig;
import org.apache.storm.LocalCluster;
import org.apache.storm.hbase.bolt.HBaseBolt;
import org.apache.storm.hbase.bolt.mapper.SimpleHBaseMapper;
import org.apache.storm.hdfs.bolt.HdfsBolt;
import org.apache.storm.hdfs.bolt.format.DefaultFileNameFormat;
import org.apache.storm.hdfs.bolt.format.DelimitedRecordFormat;
import org.apache.storm.hdfs.bolt.rotation.FileSizeRotationPolicy;
import org.apache.storm.hdfs.bolt.sync.CountSyncPolicy;
import org.apache.storm.kafka.spout.FirstPollOffsetStrategy;
import org.apache.storm.kafka.spout.KafkaSpout;
import org.apache.storm.kafka.spout.KafkaSpoutConfig;
import org.apache.storm.shade.org.apache.zookeeper.server.NIOServerCnxnFactory;
import org.apache.storm.shade.org.apache.zookeeper.server.ZooKeeperServer;
import org.apache.storm.topology.*;
import org.apache.storm.topology.base.BaseBasicBolt;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;

/** The workloads on Storm, at least once, in one worker. It ends when every record is acknowledged. */
public class StormJob {
    static final int SYNC_EVERY = 1000;
    static final int RECORDS = Integer.parseInt(System.getenv("RECORDS"));
    static final CountDownLatch UNACKED = new CountDownLatch(RECORDS);

    public static void main(String[] args) throws Exception {
        var conf = new Config();
        conf.setNumAckers(1);
        conf.setMaxSpoutPending(20_000);
        conf.put(Config.TOPOLOGY_PRODUCER_BATCH_SIZE, 500);
        conf.put(Config.TOPOLOGY_BATCH_FLUSH_INTERVAL_MILLIS, 10);
        conf.put(Config.TOPOLOGY_STATS_SAMPLE_RATE, 0.0005);
        conf.put(Config.TOPOLOGY_DISABLE_LOADAWARE_MESSAGING, true);
        // Idle executors sleep at once; by default they spin first, which would be billed as CPU time.
        conf.put(Config.TOPOLOGY_BOLT_WAIT_PROGRESSIVE_LEVEL2_COUNT, 0);
        conf.put(Config.TOPOLOGY_BACKPRESSURE_WAIT_PROGRESSIVE_LEVEL2_COUNT, 0);
        conf.put(Config.TOPOLOGY_BOLT_WAIT_PROGRESSIVE_LEVEL3_SLEEP_MILLIS, 2);

        var topology = new TopologyBuilder();
        topology.setSpout("kafka", new Spout(), 2);
        switch (System.getenv("WORKLOAD")) {
            case "wordcount-sync" -> {
                topology.setBolt("count", new CountWords(), 2).localOrShuffleGrouping("kafka");
                topology.setBolt("hdfs", textFiles(), 2).localOrShuffleGrouping("count");
            }
            case "hbase" -> {
                conf.put("hbase", Map.of("hbase.zookeeper.quorum", System.getenv("ZOOKEEPER"), "hbase.rootdir", "unused"));
                var mapper = new SimpleHBaseMapper()
                    .withRowKeyField("key").withColumnFamily("cfwc").withColumnFields(new Fields("words", "count"));
                var puts = new HBaseBolt(System.getenv("NAME"), mapper).withConfigKey("hbase").withBatchSize(5000);
                topology.setBolt("count", new CountWords(), 2).localOrShuffleGrouping("kafka");
                topology.setBolt("hbase", puts, 2).localOrShuffleGrouping("count");
            }
            default -> throw new IllegalArgumentException("unknown WORKLOAD");
        }
        cluster().submitTopology("bench", conf, topology.createTopology());
        // Now and then the last few tuples are never acknowledged. The harness repeats such a run.
        for (long left = RECORDS; !UNACKED.await(15, TimeUnit.SECONDS); left = UNACKED.getCount())
            if (left < RECORDS && left == UNACKED.getCount()) Runtime.getRuntime().halt(75);
        Runtime.getRuntime().halt(0); // the output is synced; shutting down is not timed
    }

    /** LocalCluster's own ZooKeeper would listen on every interface, so it is given one on loopback. */
    static LocalCluster cluster() throws Exception {
        var data = Files.createTempDirectory("zookeeper").toFile();
        var zookeeper = new NIOServerCnxnFactory();
        zookeeper.configure(new InetSocketAddress("127.0.0.1", 0), 0);
        zookeeper.startup(new ZooKeeperServer(data, data, 2000));
        return new LocalCluster.Builder().withSupervisors(1).withPortsPerSupervisor(1)
            .withDaemonConf(Config.STORM_ZOOKEEPER_SERVERS, List.of("127.0.0.1"))
            .withDaemonConf(Config.STORM_ZOOKEEPER_PORT, zookeeper.getLocalPort())
            .withDaemonConf(Config.STORM_LOCAL_HOSTNAME, "127.0.0.1")
            .withDaemonConf(DaemonConfig.NIMBUS_MONITOR_FREQ_SECS, 1) // or the start waits up to 10 s for the scheduler
            .withDaemonConf(DaemonConfig.SUPERVISOR_MONITOR_FREQUENCY_SECS, 1)
            .build();
    }

    static HdfsBolt textFiles() {
        return new HdfsBolt().withFsUrl(System.getenv("HDFS"))
            .withFileNameFormat(new DefaultFileNameFormat().withPath("/" + System.getenv("NAME")))
            .withRecordFormat(new DelimitedRecordFormat().withFieldDelimiter("|"))
            .withRotationPolicy(new FileSizeRotationPolicy(128, FileSizeRotationPolicy.Units.MB))
            .withSyncPolicy(new CountSyncPolicy(SYNC_EVERY))
            .withTickTupleIntervalSeconds(1); // the last, partial batch waits for a tick
    }

    static class Spout extends KafkaSpout<String, String> {
        Spout() {
            super(KafkaSpoutConfig.builder(System.getenv("BOOTSTRAP"), System.getenv("TOPIC"))
                .setProcessingGuarantee(KafkaSpoutConfig.ProcessingGuarantee.AT_LEAST_ONCE)
                .setFirstPollOffsetStrategy(FirstPollOffsetStrategy.EARLIEST)
                .setRecordTranslator(record -> new Values(record.key(), record.value()), new Fields("key", "value"))
                .setOffsetCommitPeriodMs(200) // the spout keeps every uncommitted offset in sorted sets
                .setPollTimeoutMs(10)
                .setProp("group.id", System.getenv("NAME"))
                .setProp("max.poll.records", 2000)
                .setProp("max.partition.fetch.bytes", 4 << 20)
                .setProp("receive.buffer.bytes", -1)
                .setProp("fetch.max.wait.ms", 50)
                .build());
        }

        public void ack(Object id) {
            super.ack(id);
            UNACKED.countDown();
        }
    }

    static class CountWords extends BaseBasicBolt {
        public void execute(Tuple tuple, BasicOutputCollector out) {
            String text = tuple.getString(1);
            int words = 0;
            char previous = ' ';
            for (int i = 0; i < text.length(); previous = text.charAt(i++))
                words += previous <= ' ' & text.charAt(i) > ' ' ? 1 : 0;
            out.emit(new Values(tuple.getString(0), text, words));
        }

        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declare(new Fields("key", "words", "count"));
        }
    }
}
