use landfall_api::kafka::Subscription;
use landfall_api::sink::{Input, SinkPlan};
use landfall_api::{Limits, missing_section};
use landfall_core::config::parse;
use landfall_core::record::{Account, Rows};
use landfall_expr::testing::{select, show, texts};
use landfall_formats::file::{FileFormat, Room};

use super::config::Config;
use super::settings::FolderSettings;
use crate::store::Stores;

fn rows(values: &[Option<&str>]) -> Rows {
    select(&["value", "CAST('2026-03-01 23:30:00' AS TIMESTAMP) AS at", "1 AS one"], &texts(values))
}

fn plan(toml: &str) -> landfall_core::error::Result<Box<dyn SinkPlan>> {
    let (config, none): (Config, _) = (parse(&format!("format = 'orc'\n{toml}"))?, missing_section("any server"));
    let input = Input {
        schema: &rows(&[]).columns.schema(),
        fields: None,
        subscription: &Subscription::one("test"),
        limits: Limits::default(),
    };
    let stores = Stores::of_hdfs(Err(none.clone()));
    config.plan(&input, super::FolderClients { stores, metastore: Err(none.clone()), kafka: Err(none) })
}

/// The folder of each row that passes, and the reason for each that does not.
fn folders(toml: &str, values: &[Option<&str>]) -> (Vec<String>, Vec<String>) {
    let (plan, mut account) = (plan(toml).unwrap(), Account::default());
    let shown = plan.preview(&plan.prepare(&rows(values), &mut account).unwrap()).unwrap();
    let folders =
        show(&select(&["_folder"], &shown)).into_iter().map(|line| line.split_once(' ').unwrap().1.to_owned());
    (folders.collect(), account.rejected.into_iter().map(|reject| reject.reason).collect())
}

#[test]
fn no_value_leaves_the_root_or_hides_its_folder() {
    let values = [Some(".."), Some("../../etc"), Some("_landfall"), Some("a.b_c"), Some(""), None];
    let default = "/d/%5F_HIVE_DEFAULT_PARTITION__";
    let expected = ["/d/%2E.", "/d/%2E.%2F..%2Fetc", "/d/%5Flandfall", "/d/a.b_c", default, default];
    assert_eq!(folders("path = '/d/{value}'", &values).0, expected);
    assert_eq!(folders("path = '/d/k={value}'", &[None]).0, ["/d/k=__HIVE_DEFAULT_PARTITION__"]);
    assert_eq!(
        folders("path = '//d//k={value}/'", &values[..3]).0,
        ["/d/k=..", "/d/k=..%2F..%2Fetc", "/d/k=_landfall"]
    );
}

#[test]
fn folders_are_named_in_the_sinks_zone() {
    let path = "path = '/d/{_topic}/{at:%Y/%m/%d}/{at:%H:%M}'";
    assert_eq!(folders(path, &[None]).0, ["/d/test/2026/03/01/23%3A30"]);
    assert_eq!(folders(&format!("{path}\ntimezone = 'Asia/Kolkata'"), &[None]).0, ["/d/test/2026/03/02/05%3A00"]);
}

#[test]
fn a_row_whose_folder_cannot_exist_is_rejected() {
    let (fits, escaped, long) = ("x".repeat(253), "/".repeat(85), "x".repeat(151));
    let values = [Some(escaped.as_str()), Some(escaped.as_str()), Some(fits.as_str()), Some("a\0")];
    let (passed, reasons) = folders("path = '/d/k={value}'\nhive_table = 't'", &values);
    assert_eq!(passed, [format!("/d/k={fits}")]);
    assert!(
        reasons[..2].iter().all(|reason| reason.contains("257 bytes")) && reasons[2].contains("NUL"),
        "{reasons:?}"
    );
    let reasons = |toml: &str, value: &str| folders(toml, &[Some(value)]).1.concat();
    assert!(reasons("path = '/d/{one}'\nprefix = '{value}'", &long).starts_with("prefix"));
    assert!(reasons("path = '/d/{value}'\nhive_table = '{value}'", &long).starts_with("hive_table"));
    let deep = "path = '/d/a={value}/b={value}/c={value}/d={value}'\nhive_table = 't'";
    assert!(reasons(deep, &fits).contains("767"));
}

/// A table anywhere else is a mistake of the settings, which must not turn all rows into dead letters.
#[test]
fn only_a_location_that_path_can_give_is_another_values() {
    let config = parse("format = 'orc'\npath = '/d/r-{value}/data/one={one}'\nhive_table = 't_{value}'").unwrap();
    let schema = rows(&[]).columns.schema();
    let plan = FolderSettings::new(config, &schema, schema.clone(), Limits::default()).unwrap().table.unwrap();
    let paths = ["/d/r-EU/data", "/d/r-eu", "/d/eu/data", "/d/r-eu/old", "/e/r-eu/data", "/d/r-eu/data/x"];
    assert_eq!(paths.map(|path| plan.could_locate(path)), [true, false, false, false, false, false]);
}

#[test]
fn each_spill_adds_to_the_footer() {
    let rows = rows(&[Some("a")]);
    let mut encoder = FileFormat::Parquet(Default::default()).encoder(&rows.columns.schema()).unwrap();
    for spills in 1..=2 {
        encoder.write(&rows, Room { bytes: u64::MAX, records: u64::MAX }).unwrap();
        encoder.flush().unwrap();
        encoder.flush().unwrap();
        assert_eq!(encoder.footer(), spills * 3 * 1024);
    }
}

#[test]
fn mistakes_are_named() {
    for (toml, message) in [
        ("path = '/{value}'", "path: start it with a folder that has no field"),
        ("path = '/d/{value}/../x'", "path: Hive and Spark pass over"),
        ("path = '/d/_{value}'", "path: Hive and Spark pass over"),
        ("path = '/d/{valeu}'", "did you mean `value`?"),
        ("path = '/d'\nprefix = '{at:%Y/%m}'", "prefix: \"*/*\" must have"),
        ("path = '/d'\nextension = '.{value}'", "extension: no field"),
        ("path = '/d'\ntimezone = 'Mars'", "`Mars` is not a time zone"),
        ("path = '/d'\nrotate.on_change = 'two'", "rotate.on_change: there is no field `two`"),
        ("path = '/d'\ncreate = true", "create: it makes the `hive_table`"),
        ("path = '/d'\nevolve = 'add_columns'", "evolve: it adds columns"),
        ("path = '/d/{at:%Y/%m}'\nhive_table = 't'", "hive_table: Hive finds partitions only in folders such as"),
        ("path = '/d'\nhive_table = 't_{_topic}'", "put {_topic} into `path` too"),
        ("path = '/d'\nhive_table = 'a-b'", "hive_table: `a-b` is not a table name"),
        ("path = '/d/at={at:%F}'\nhive_table = 't'", "the partition key `at` would hide the field"),
        ("path = '/d/k={one}/K={value}'\nhive_table = 't'", "the same partition key twice"),
        ("path = '/d/{value}'\nsuccess_file.time = 'value'", "success_file.time: `value` must be a TIMESTAMP"),
        ("path = '/d/{at:%H}'\nsuccess_file.time = 'at'", "year included"),
    ] {
        let error = plan(toml).err().map(|error| error.to_string()).unwrap_or_default();
        assert!(error.contains(message), "{toml}: {error}");
    }
}
