//! The tutorial and the guides, word for word. Each page ends by reading its result with the store's own reader.

#[path = "../support/guide.rs"]
mod guide;

use guide::follow;

use crate::support::iceberg;

#[test]
#[ignore = "waits for a killed process's session to end"]
fn tutorial() {
    follow(include_str!("../../docs/getting-started/tutorial.md"), "purchases");
}

#[test]
fn archive_a_topic() {
    follow(include_str!("../../docs/guides/archive-a-topic.md"), "clicks");
}

#[test]
#[ignore = "asks HiveServer2, which is slow"]
fn many_tables() {
    follow(include_str!("../../docs/guides/many-tables.md"), "erp");
}

#[test]
fn mirror_a_database() {
    iceberg::url();
    follow(include_str!("../../docs/guides/mirror-a-database.md"), "accounts");
}

#[test]
#[ignore = "asks HiveServer2, which is slow"]
fn existing_table() {
    follow(include_str!("../../docs/guides/existing-table.md"), "visits");
}

#[test]
fn migration() {
    follow(include_str!("../../docs/guides/migration.md"), "weblogs");
}

#[test]
fn moving_to_iceberg() {
    iceberg::url();
    follow(include_str!("../../docs/guides/moving-to-iceberg.md"), "sales");
}

#[test]
fn backfill() {
    follow(include_str!("../../docs/guides/backfill.md"), "readings");
}

#[test]
fn operations() {
    follow(include_str!("../../docs/guides/operations.md"), "events");
}
