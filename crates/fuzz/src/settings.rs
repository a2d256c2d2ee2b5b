//! What people type: column lists, SQL and templates, and the samples that they give to `landfall infer`.

use std::sync::LazyLock;

use landfall_core::record::schema::parse_columns;
use landfall_core::record::{Account, Rows};
use landfall_expr::testing::{select, texts};
use landfall_expr::{Selection, Template};
use landfall_formats::file::FileFormat;
use landfall_formats::infer::infer;

use crate::Target;
use crate::spout::{configure, feed_one, write};

pub const COLUMNS: Target = Target { name: "columns", feed: |input| typed(input, columns), seeds: column_seeds };
pub const SQL: Target = Target { name: "sql", feed: |input| typed(input, sql), seeds: sql_seeds };
pub const TEMPLATES: Target = Target { name: "templates", feed: |input| typed(input, template), seeds: template_seeds };
pub const INFER: Target = Target { name: "infer", feed: sample, seeds: sample_seeds };

const EXPRESSIONS: &str = include_str!("../../../tests/data/hive_expressions.txt");

/// The one that those expressions see.
static ROW: LazyLock<Rows> = LazyLock::new(|| {
    let record = texts(&[None]);
    // For `_type`, which a spout sets.
    record.source.record_types.get_or_init(|| vec!["Order"].into());
    select(&Vec::from_iter(EXPRESSIONS.lines().filter_map(|line| line.strip_prefix("@ "))), &record)
});

fn typed(input: &[u8], feed: fn(&str) -> bool) -> bool {
    str::from_utf8(input).is_ok_and(feed)
}

fn columns(list: &str) -> bool {
    parse_columns(list).is_ok()
}

fn column_seeds() -> Vec<Vec<u8>> {
    vec![
        "id BIGINT COMMENT 'a, b', `a``b` DECIMAL(10, 2), c VARCHAR(5),\n t TIMESTAMP".into(),
        "(a ARRAY<STRUCT<x: INT, `y z`: MAP<STRING, DOUBLE PRECISION>>>, d date)".into(),
    ]
}

/// An expression that can be planned may reject a row, but must not fail.
fn sql(expression: &str) -> bool {
    let Ok(selection) = Selection::plan(&[format!("{expression} AS x")], ROW.columns.schema_ref()) else {
        return false;
    };
    write(&selection.apply(&ROW, &mut Account::default()).unwrap(), &FileFormat::default());
    true
}

fn sql_seeds() -> Vec<Vec<u8>> {
    let cases = EXPRESSIONS.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(" => "));
    cases.map(|(expression, _)| format!("CAST(({expression}) AS STRING)").into()).collect()
}

fn template(text: &str) -> bool {
    let Ok(template) = Template::plan(text, ROW.columns.schema_ref()) else { return false };
    template.render(&ROW, |value, rendered| rendered.push_str(value.unwrap_or("null"))).unwrap();
    true
}

fn template_seeds() -> Vec<Vec<u8>> {
    vec!["/{s}/{{{`i`}}}/{_topic}-{_partition}/dt={_timestamp:%Y-%m-%d %H}/{nothing}".into()]
}

/// What it prints must be the settings of a spout.
fn sample(input: &[u8]) -> bool {
    let lines = Vec::from_iter(input.split(|&byte| byte == b'\n'));
    infer(&lines).map(|inferred| feed_one(&configure(&inferred.toml), None, input)).is_ok()
}

fn sample_seeds() -> Vec<Vec<u8>> {
    vec![
        r#"{"id": 1, "at": "2024-02-29T13:05:09Z", "tags": ["a"], "to": {"zip": "007", "x y": 1.5}}"#.into(),
        "Orders\nid;day;price;note\n1;29.02.2024;1.234,50;\"a;b\"\n2;01.03.2024;0,5;\n".into(),
        "id,at,ok\n1,1700000000000,true\n2,1700000000001,false".into(),
        r#"127.0.0.1 - - [29/Feb/2024:13:05:09 +0100] "GET / HTTP/1.1" 200 5 "-" "curl""#.into(),
    ]
}
