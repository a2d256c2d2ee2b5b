//! A pipeline from JSON records into one Iceberg table.

use std::ops::Range;

use rdkafka::producer::Producer;
use serde_json::{Value, json};

use super::gate::Gate;
use super::iceberg::{self, TOKEN, Table};
use super::sandbox::{self, address};
use super::{Pipeline, assert_each_once, kafka, wait_until};

pub struct Lake {
    pub pipeline: Pipeline,
    /// `default.$NAME`, which the sink `lake` writes.
    pub table: Table,
}

impl Lake {
    /// `settings` are further lines of the sink's.
    pub fn new(catalog: &'static str, partitions: i32, schema: &str, settings: &str) -> Self {
        let pipeline = Pipeline::new(partitions);
        let lake = Self { table: Table::new(catalog, &pipeline.name), pipeline };
        lake.define(schema, settings);
        lake
    }

    /// For records that have only an `id`, which it commits at once to a table that it makes.
    pub fn of_ids(catalog: &'static str, settings: &str) -> Self {
        Self::new(catalog, 1, "id BIGINT", &format!("create = true\ncommit_interval = '50ms'\n{settings}"))
    }

    pub fn define(&self, schema: &str, settings: &str) {
        let catalog = match self.table.catalog {
            "hive" => String::new(),
            "hive3" => {
                sandbox::run(&["up", "hive3"]);
                format!("hive.metastore = ['thrift://{}']", address(9183))
            }
            _ => iceberg::rest_section(),
        };
        self.pipeline.define(&format!(
            "name = '$NAME'\nspout = {{ topics = ['$NAME'], format = 'json', schema = '{schema}' }}\n{catalog}\n\
             [sinks.lake]\ntype = 'iceberg'\ntable = 'default.$NAME'\n{settings}"
        ));
    }

    /// They go to the topic's partitions in turn.
    pub fn send(&self, records: impl IntoIterator<Item = Value>) {
        let producer = kafka::producer(&[]);
        for (record, partition) in records.into_iter().zip((0..self.pipeline.partitions).cycle()) {
            let json = record.to_string();
            kafka::send(
                &producer,
                kafka::Record::to(&self.pipeline.name).partition(partition).payload(json.as_bytes()),
            );
        }
        producer.flush(kafka::TIMEOUT).unwrap();
    }

    #[track_caller]
    pub fn land(&self, records: impl IntoIterator<Item = Value>) {
        self.send(records);
        self.pipeline.run_to_end();
    }

    /// For a process that is running.
    #[track_caller]
    pub fn await_landed(&self, records: impl IntoIterator<Item = Value>) {
        self.send(records);
        self.pipeline.await_no_lag();
    }

    #[track_caller]
    pub fn assert_holds(&self, ids: impl IntoIterator<Item = u64>) {
        assert_each_once(&self.table.name, self.table.ids(""), ids);
        self.table.assert_sound();
    }

    /// Until the next `overlay`, processes start with the gate between them and the catalog.
    pub fn behind_gate(&self) -> Gate {
        let is_rest = self.table.catalog == "rest";
        let gate = Gate::before(if is_rest {
            8181
        } else if self.table.catalog == "hive3" {
            9183
        } else {
            9083
        });
        self.pipeline.overlay(&match &gate.address {
            address if is_rest => format!("iceberg = {{ url = 'http://{address}', token = '{TOKEN}' }}"),
            address => format!("hive.metastore = ['thrift://{address}']"),
        });
        gate
    }

    /// A process freezes in the middle of a commit, and its request with that text stays on its way. The request arrives,
    /// and the process wakes, either just after a successor's claim, or after commits of that and of another engine.
    /// Returns whether the table could be read right after the request arrived.
    pub fn outlive_a_zombie(&self, request: &'static str, wakes_after_claim: bool) -> bool {
        let gate = self.behind_gate();
        let mut zombie = self.pipeline.start();
        self.await_landed(ids(0..100));
        gate.hold(request, || self.send(ids(100..200)));
        zombie.signal("STOP");
        let owners = || self.table.metadata()["properties"][self.pipeline.fill("landfall.$NAME.lake")].clone();
        let before = owners();

        self.send(ids(200..300));
        self.pipeline.overlay(if wakes_after_claim { "sinks.lake.commit_interval = '1h'" } else { "" });
        let successor = self.pipeline.start();
        wait_until("the successor has claimed", || owners() != before);
        if !wakes_after_claim {
            self.pipeline.await_no_lag();
            self.table.append(ids(300..310));
        }
        gate.release();
        let is_readable = || self.table.attempt("metadata", &[]).is_ok();
        let stayed_readable = is_readable();
        zombie.signal("TERM");
        zombie.signal("CONT");
        zombie.exit_code();
        wait_until("the table can be read", is_readable);
        if wakes_after_claim {
            self.assert_holds(0..100);
            self.table.append(ids(300..310));
        } else {
            self.assert_holds(0..310);
        }
        successor.stop();
        self.pipeline.run_to_end();
        self.assert_holds(0..310);
        stayed_readable
    }
}

pub fn ids(range: Range<u64>) -> impl Iterator<Item = Value> {
    range.map(|id| json!({ "id": id }))
}
