# shellcheck shell=bash
# Three Kafka brokers. The controller is a process of its own, so that killing brokers never costs the quorum.

forget_processes kafka
define_process kafka/controller kafka.Kafka 9093
define_process kafka/broker kafka.Kafka 9092
define_process kafka/broker2 kafka.Kafka 9192
define_process kafka/broker3 kafka.Kafka 9292
# shellcheck disable=SC2034
KAFKA_TOOL_PORTS=(9092 9192 9292)

kafka_up() {
    local process
    kafka_node kafka/controller 0 controller CONTROLLER
    kafka_node kafka/broker 1 broker PLAINTEXT
    kafka_node kafka/broker2 2 broker PLAINTEXT
    kafka_node kafka/broker3 3 broker PLAINTEXT
    for process in $(processes_of kafka); do await "$process"; done
}

# kafka_node PROCESS ID ROLE LISTENER
kafka_node() {
    kafka_common_properties >"$STATE/$1.properties"
    cat >>"$STATE/$1.properties" <<PROPERTIES
process.roles=$3
node.id=$2
controller.quorum.voters=0@127.0.0.1:$(port 9093)
listeners=$4://127.0.0.1:$(port "${PORTS[$1]}")
log.dirs=$STATE/$1-data
broker.rack=rack$2
replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector
default.replication.factor=3
min.insync.replicas=2
auto.leader.rebalance.enable=false
replica.lag.time.max.ms=10000
log.cleaner.dedupe.buffer.size=8388608
PROPERTIES
    kafka_format "$STATE/$1-data" "$STATE/$1.properties"
    spawn "$1" java "${SMALL_JVM[@]}" -Xmx512m -cp "$(classpath "$KAFKA_JARS")" -- "$STATE/$1.properties"
}
