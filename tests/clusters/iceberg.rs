//! With the variant `hive/postgresql`, whose metastore compares a table's metadata location itself as it alters it.

use crate::support::lake::Lake;

#[test]
fn an_alter_that_arrives_after_a_successors_claim_doubles_no_row() {
    assert!(Lake::of_ids("hive", "").outlive_a_zombie("alter_table", true));
}

#[test]
fn an_alter_that_arrives_after_later_commits_undoes_none() {
    assert!(Lake::of_ids("hive", "").outlive_a_zombie("alter_table", false));
}
