//! A table that mirrors a database's.

use crate::support::database::{Database, SPOUT};
use crate::support::iceberg::Table;
use crate::support::{Pipeline, kafka, wait_until};

#[test]
fn two_processes_apply_changes_that_move_rows_between_partitions_while_files_are_merged() {
    let pipeline = Pipeline::new(4);
    pipeline.define(&format!(
        "{SPOUT}[sinks.lake]\ntype = 'iceberg'\ntable = 'default.$NAME'\ncreate = true\ncommit_interval = '100ms'
         partitioned_by = ['region']"
    ));
    let (table, processes) = (Table::new("hive", &pipeline.name), [pipeline.start(), pipeline.start()]);
    let mut database = Database::new(&pipeline, 200);
    wait_until("both have partitions", || kafka::members(&pipeline.name).len() == 2);
    let mut change = || {
        database.change(150);
        pipeline.await_no_lag();
    };
    (0..6).for_each(|_| change());
    wait_until("files have been merged", || {
        change();
        let is_merge = |snapshot: &serde_json::Value| snapshot["summary"]["operation"] == "replace";
        table.snapshots().iter().any(is_merge)
    });
    change();
    processes.into_iter().for_each(|process| drop(process.stop()));
    database.assert_equals_iceberg(&table);
    table.assert_sound();
}
