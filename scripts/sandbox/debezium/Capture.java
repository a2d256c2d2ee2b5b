import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.Future;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** Runs Debezium's embedded engine, and sends its events to Kafka at least once, as Kafka Connect would. */
public final class Capture {
    /** The brokers, and then each of the engine's settings as KEY=VALUE. */
    public static void main(String[] arguments) {
        var settings = new Properties();
        for (String pair : List.of(arguments).subList(1, arguments.length)) {
            settings.setProperty(pair.split("=", 2)[0], pair.split("=", 2)[1]);
        }
        Map<String, Object> kafka = Map.of("bootstrap.servers", arguments[0], "enable.metrics.push", false);
        var producer = new KafkaProducer<>(kafka, new StringSerializer(), new StringSerializer());
        DebeziumEngine.ChangeConsumer<ChangeEvent<String, String>> consumer = (events, committer) -> {
            var sent = new ArrayList<Future<?>>();
            for (var event : events) {
                sent.add(producer.send(new ProducerRecord<>(event.destination(), event.key(), event.value())));
            }
            producer.flush();
            try {
                for (var record : sent) record.get();
            } catch (java.util.concurrent.ExecutionException error) {
                throw new IllegalStateException(error);
            }
            for (var event : events) committer.markProcessed(event);
            committer.markBatchFinished();
        };
        DebeziumEngine.CompletionCallback exit = (succeeded, message, error) -> {
            System.err.println(message);
            if (error != null) error.printStackTrace();
            Runtime.getRuntime().halt(succeeded ? 0 : 1);
        };
        DebeziumEngine.create(Json.class).using(settings).using(exit).notifying(consumer).build().run();
    }
}
