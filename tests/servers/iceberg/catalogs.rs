//! Where a table can be: in which catalog, behind which login, and on which store.

use serde_json::json;

use crate::support::iceberg::{self, TOKEN, Table};
use crate::support::lake::{Lake, ids};
use crate::support::{Pipeline, assert_contains, kafka, sandbox, wait_until};

#[test]
fn the_shipped_pipeline_lands_wikimedias_changes() {
    // The shipped names are fixed, so an earlier run in this sandbox has used them.
    let (pipeline, table) = (Pipeline::new(1), Table::new("hive", "changes_lake"));
    table.run("drop", &[]);
    pipeline.define(include_str!("../../../config/wiki-lake.toml"));
    pipeline.overlay("name = '$NAME'\nspout.topics = ['$NAME']");
    // One an hour, from 2024-02-29 00:00.
    let change = |id: u64| {
        json!({ "id": id, "title": format!("Página {id}"), "bot": id.is_multiple_of(2), "user": "unread",
                "timestamp": 1_709_164_800 + id * 3600, "length": { "new": id } })
    };
    kafka::produce_values(&pipeline.name, &Vec::from_iter((0..72).map(|id| change(id).to_string())));
    assert_contains(&pipeline.ok("check"), &["ok  sinks.lake"]);
    assert!(!table.exists());
    pipeline.run_to_end();

    assert_eq!(table.ids(""), Vec::from_iter(0..72));
    let expected = json!({ "id": 25, "title": "Página 25", "bot": false, "length": { "old": null, "new": 25 },
                           "changed_at": "2024-03-01T01:00:00" });
    assert_eq!(table.rows("id = 25"), [expected]);
    let opened = |filter| table.files(filter).len();
    assert_eq!([opened(""), opened("changed_at >= '2024-03-02T00:00:00'"), opened("id = 25")], [12, 4, 1]);
    table.assert_sound();
    assert_eq!(table.metadata()["format-version"], 2);
    pipeline.ok("audit");
}

/// Makes a table, and takes turns at it with the other engine. Returns its location.
fn takes_turns(lake: &Lake) -> String {
    lake.land(ids(0..10));
    lake.table.append(ids(10..20));
    lake.land(ids(20..30));
    lake.assert_holds(0..30);
    assert_eq!(lake.table.orphans(), [""; 0]);
    let location = lake.table.metadata()["location"].as_str().unwrap().to_owned();
    assert!(lake.table.files("").iter().all(|file| file["path"].as_str().unwrap().contains(&lake.pipeline.name)));
    location
}

#[test]
fn a_new_table_goes_where_its_catalog_puts_it() {
    let [hive, rest] = ["hive", "rest"].map(|catalog| takes_turns(&Lake::of_ids(catalog, "")));
    assert!(hive.starts_with(&format!("hdfs://{}/warehouse/external/", sandbox::address(8020))), "{hive}");
    assert!(rest.starts_with("file:") && rest.contains("/iceberg/rest/default/"), "{rest}");
}

#[test]
fn a_table_can_be_on_each_store() {
    let folder = tempfile::tempdir().unwrap();
    let hdfs = format!("hdfs://{}/$NAME/a table", sandbox::address(8020));
    let local = format!("file://{}/$NAME", folder.path().display());
    for (catalog, location) in [("hive", &*hdfs), ("rest", &hdfs), ("hive", &local), ("rest", "s3://lake/$NAME")] {
        let lake = Lake::of_ids(catalog, &format!("location = '{location}'"));
        assert_eq!(takes_turns(&lake), lake.pipeline.fill(location));
    }
}

#[test]
#[ignore = "long: needs root, for a network namespace"]
fn hive_3_lists_a_table_and_fences_a_zombie() {
    assert_contains(&takes_turns(&Lake::of_ids("hive3", "")), &["/warehouse/hive3/"]);
    assert!(Lake::of_ids("hive3", "").outlive_a_zombie("heartbeat", false));
    Lake::of_ids("hive3", "").outlive_a_zombie("alter_table", false);
}

#[test]
fn a_sink_chooses_between_two_catalogs() {
    let lake =
        Lake::of_ids("rest", "[sinks.listed]\ntype = 'iceberg'\ntable = '$NAME'\ncreate = true\ncatalog = 'hive'");
    lake.land(ids(0..10));
    lake.assert_holds(0..10);
    assert_eq!(Table::new("hive", &lake.pipeline.name).ids(""), Vec::from_iter(0..10));
}

/// With these keys in `[iceberg]`, besides `url`.
fn logged_in(catalog: &'static str, keys: &str) -> Lake {
    let lake = Lake::of_ids(catalog, "");
    lake.pipeline.define(&format!(
        "name = '$NAME'\nspout = {{ topics = ['$NAME'], format = 'json', schema = 'id BIGINT' }}\n\
         sinks.lake = {{ type = 'iceberg', table = 'default.$NAME', create = true, commit_interval = '50ms' }}\n\
         [iceberg]\nurl = '{}'\n{keys}",
        iceberg::url()
    ));
    lake
}

#[test]
fn a_warehouse_has_routes_of_its_own() {
    let lake = logged_in("prefixed", &format!("token = '{TOKEN}'\nwarehouse = 'prefixed'"));
    assert_contains(&takes_turns(&lake), &["/iceberg/prefixed/"]);
    assert!(!Table::new("rest", &lake.pipeline.name).exists());
}

#[test]
fn an_oauth_token_is_renewed_before_it_expires() {
    let lake = logged_in("rest", "client_id = 'brief'\nclient_secret = 'landfall-secret'");
    let process = lake.pipeline.start();
    lake.await_landed(ids(0..1));
    let (began, mut count) = (std::time::Instant::now(), 1);
    wait_until("the first token has expired", || {
        lake.await_landed(ids(count..count + 1));
        count += 1;
        began.elapsed().as_secs() > 4
    });
    let log = process.stop();
    assert!(!log.contains("401") && !log.contains("landfall-secret"), "{log}");
    lake.assert_holds(0..count);
}

#[test]
fn a_login_that_the_catalog_refuses_is_named_without_its_secret() {
    for (keys, cause) in [
        ("", "the token is missing, wrong or expired"),
        ("token = 'hunter2'", "the token is missing, wrong or expired"),
        ("client_id = 'landfall'\nclient_secret = 'hunter2'", "invalid_client"),
        ("token = 'landfall-token'\nwarehouse = 'nowhere'", "no such warehouse"),
    ] {
        let complaint = logged_in("rest", keys).pipeline.fails("check");
        assert!(complaint.contains(cause) && !complaint.contains("hunter2"), "{keys}: {complaint}");
    }
}

#[test]
fn a_table_that_we_cannot_write_is_refused_and_left_alone() {
    for (property, reason) in [("format-version=1", "version 1"), ("format-version=3", "version 3")] {
        let lake = Lake::of_ids("rest", "");
        lake.table.run("create", &["id long", "", property]);
        let before = lake.table.metadata();
        lake.send(ids(0..1));
        for words in ["check", "run --until-end"] {
            assert_contains(&lake.pipeline.fails(words), &[&lake.table.name, reason]);
        }
        assert_eq!(lake.table.metadata(), before);
    }
}

#[test]
fn a_missing_table_or_one_of_hives_own_is_refused() {
    for catalog in ["hive", "rest"] {
        let lake = Lake::new(catalog, 1, "id BIGINT", "");
        assert_contains(&lake.pipeline.fails("run --until-end"), &[&lake.table.name, "create"]);
    }
    let lake = Lake::of_ids("hive", "");
    lake.pipeline.define(
        "name = '$NAME'\nspout.topics = ['$NAME']\nsinks.hive = { type = 'hive', table = '$NAME', create = true }",
    );
    lake.land(ids(0..1));
    lake.define("id BIGINT", "create = true");
    lake.pipeline.overlay("name = '$NAME-2'");
    assert_contains(&lake.pipeline.fails("check"), &[&lake.table.name, "Iceberg"]);
}

#[test]
fn a_hive_table_and_an_iceberg_table_stay_level() {
    let hive = "[sinks.hive]\ntype = 'hive'\ntable = '$NAME_old'\ncreate = true\n";
    let lake = Lake::of_ids("hive", hive);
    lake.land(ids(0..100));
    lake.land(ids(100..200));
    lake.assert_holds(0..200);
    assert_eq!(sandbox::sql(&lake.pipeline.fill("SELECT count(DISTINCT id), count(id) FROM $NAME_old")), ["200\t200"]);
    lake.pipeline.ok("audit");
}

#[test]
fn a_template_names_many_tables() {
    for catalog in ["hive", "rest"] {
        let lake = Lake::new(catalog, 2, "id BIGINT, kind STRING", "create = true\npartitioned_by = ['bucket(2, id)']");
        lake.pipeline.overlay("workers = 2\nsinks.lake.table = 'default.$NAME_{kind}'");
        let kinds = ["a", "EU", "x.y"];
        let records = |range: std::ops::Range<u64>| range.map(|id| json!({ "id": id, "kind": kinds[id as usize % 3] }));
        lake.land(records(0..30));
        lake.land(records(30..60));
        for (first, suffix) in (0..).zip(["a", "eu", "x_y"]) {
            let table = Table::new(catalog, &format!("{}_{suffix}", lake.pipeline.name));
            assert_eq!(table.ids(""), Vec::from_iter((first..60).step_by(3)));
            table.assert_sound();
        }
        lake.pipeline.ok("audit");
    }
}
