//! An Iceberg table of a metastore that asks for Kerberos.

use crate::realm::{HDFS, HIVE, KEYTAB, OPEN_KAFKA, assert_refused, pipeline};
use crate::support::{Sink, sandbox};

#[test]
fn a_keytab_makes_and_fills_a_table() {
    let pipeline = pipeline(&[Sink::Iceberg], &[KEYTAB, OPEN_KAFKA, HDFS, HIVE]);
    for ids in [0..1000, 1000..2000] {
        pipeline.produce(ids);
        pipeline.run_to_end();
    }
    pipeline.ok("check");
    pipeline.ok("audit");
    Sink::Iceberg.assert_holds(&pipeline, 0..2000);
    let owner = sandbox::run(&["dfs", "-stat", "%u", &pipeline.fill("/warehouse/external/$NAME_iceberg/data")]);
    assert_eq!(owner, "landfall\n");
}

#[test]
fn a_user_without_rights_is_refused() {
    let guest = KEYTAB.replace("landfall", "guest");
    assert_refused([(pipeline(&[Sink::Iceberg], &[&guest, OPEN_KAFKA, HDFS, HIVE]), &["sinks.iceberg", "guest"])]);
}
