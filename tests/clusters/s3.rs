//! A Hive that can read S3.

use serde_json::json;

use crate::support::stores::Store::S3;
use crate::support::{Pipeline, assert_contains, kafka, sandbox};

#[test]
fn hive_reads_a_table_in_a_bucket() {
    let pipeline = Pipeline::new(1);
    let sink = |format: &str| {
        let keys = S3.keys(&format!("{format}/k={{k}}"));
        format!("[sinks.{format}]\n{keys}format = '{format}'\nhive_table = '$NAME_{format}'\ncreate = true\n")
    };
    let formats = ["parquet", "orc", "text"];
    let spout = "spout = { topics = ['$NAME'], format = 'json', schema = 'id INT, k STRING' }";
    pipeline.define(&format!("name = '$NAME'\n{spout}\n{}", formats.map(sink).concat()));
    for (id, k) in [(1, "a/b c"), (2, "x"), (3, "a/b c")] {
        kafka::produce_values(&pipeline.name, &[json!({ "id": id, "k": k }).to_string()]);
        pipeline.run_to_end();
    }
    assert_contains(&pipeline.ok("check"), &["the table's columns fit"]);
    let audit = pipeline.ok("audit");
    for format in formats {
        let mut rows = sandbox::sql(&pipeline.fill(&format!("SELECT * FROM $NAME_{format}")));
        rows.sort();
        assert_eq!(rows, ["1\ta/b c", "2\tx", "3\ta/b c"]);
        assert_contains(&audit, &[&format!("{format}: counted 3 rows")]);
        S3.assert_tidy(&pipeline, format);
    }
}
