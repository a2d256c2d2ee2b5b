use arrow::array::Array;
use landfall_core::config::parse;
use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::encode::as_text;
use crate::registry::RegistryConfig;
use crate::registry::mock::MockRegistry;

#[derive(Deserialize)]
struct Spout {
    changes: ChangeFormat,
    format: InputFormat,
    schema: Option<String>,
    key_format: Option<InputFormat>,
    registry: Option<RegistryConfig>,
}

const LISTED: &str = "format = 'json'\nschema = 'id INT, a STRING, b STRING'\n";

fn reader(toml: &str) -> Result<ChangeReader> {
    let Spout { changes, format, schema, key_format, registry } = parse(toml)?;
    let shape = Shape {
        schema: schema.as_deref(),
        key_format: key_format.as_ref(),
        registry: registry.as_ref(),
        skips_tombstones: true,
        ..Shape::default()
    };
    ChangeReader::plan(&changes, &format, &shape, Named { before: true, primary_key: true })
}

/// A line for each row, filtered record and reject. `_` is an absent value, and `-` a null. An empty key or value is none.
async fn read(reader: &ChangeReader, records: &[[impl AsRef<[u8]>; 2]]) -> Vec<String> {
    let some = |bytes| Some(bytes).filter(|bytes: &&[u8]| !bytes.is_empty());
    let batch =
        RawBatch::of(&Vec::from_iter(records.iter().map(|[key, value]| (some(key.as_ref()), some(value.as_ref())))));
    let (mut account, mut lines) = (Account::default(), Vec::new());
    for TableChanges { table, rows, .. } in
        reader.read(&batch, (0..batch.len() as u32).collect(), &mut account).await.unwrap()
    {
        let changes = rows.changes.clone().unwrap();
        let columns = Vec::from_iter(rows.columns.columns().iter().map(|values| as_text(values).unwrap()));
        lines.extend((0..rows.len()).map(|row| {
            let cells = columns.iter().enumerate().map(|(column, values)| match values.is_valid(row) {
                true => values.value(row),
                false if changes.is_absent(column, row) => "_",
                false => "-",
            });
            (
                rows.origin(row),
                format!("{table} {:?} {}", changes.op(row), Vec::from_iter(cells).join(" ")).trim().to_owned(),
            )
        }));
    }
    let added: usize = account.added.iter().map(|(_, rows)| rows).sum();
    lines.extend(account.filtered.iter().map(|&record| (record, "filtered".to_owned())));
    lines.extend(account.rejected.into_iter().map(|reject| (reject.record, reject.reason)));
    assert_eq!(lines.len(), records.len() + added, "{lines:?}");
    lines.sort_by_key(|(record, _)| *record);
    lines.into_iter().map(|(_, line)| line).collect()
}

/// Each case is a key, a value, and what becomes of the record, with ` & ` between its rows.
async fn check(toml: &str, cases: &[(&str, &str, &str)]) {
    let records = Vec::from_iter(cases.iter().map(|&(key, value, _)| [key, value]));
    let expected = Vec::from_iter(cases.iter().flat_map(|(.., outcome)| outcome.split(" & ")));
    assert_eq!(read(&reader(toml).unwrap(), &records).await, expected);
}

#[tokio::test]
async fn debezium() {
    let key = r#"{"id": 1}"#;
    let cases = [
        (key, r#"{"op":"r","before":null,"after":{"id":1,"a":"x"}}"#, "Snapshot 1 x -"),
        (key, r#"{"op":"u","after":{"id":1,"a":"__debezium_unavailable_value","b":null}}"#, "Update 1 _ -"),
        (
            key,
            r#"{"op":"u","after":{"id":1,"a":"no __debezium_unavailable_value","b":[ "__debezium_unavailable_value" ]}}"#,
            "Update 1 no __debezium_unavailable_value _",
        ),
        (key, r#"{"op":"u","before":{"id":1},"after":{"id":2,"a":"x"}}"#, "Delete 1 - - & Insert 2 x -"),
        (key, r#"{"op":"d","before":{"id":1,"a":"x"},"after":null}"#, "Delete 1 x -"),
        (key, r#"{"op":"d","before":null}"#, "Delete 1 - -"),
        (key, "", "Tombstone 1 - -"),
        (key, r#"{"schema":null,"payload":null}"#, "Tombstone 1 - -"),
        ("", "", "filtered"),
        ("", r#"{"op":"t"}"#, "Truncate - - -"),
        ("", r#"{"op":"m"}"#, "filtered"),
        ("", r#"{"ts_ms":1}"#, "filtered"),
        ("", r#"{"status":"END","id":"5:6","event_count":2}"#, "filtered"),
        ("", r#"{"source":{},"ddl":"ALTER TABLE t ADD c INT"}"#, "filtered"),
        ("", r#"{"id":1}"#, "it has no `op`; if Debezium's events were flattened, read them as `upsert`"),
        ("", r#"{"op":"x"}"#, "`x` is no known `op`"),
        ("", r#"{"op":"c","after":[1]}"#, "`[1]` is not a JSON object"),
        ("", r#"{"op":"c","after":{"a":"x"}}"#, "`id` is in the primary key, and the change has no value for it"),
        ("", r#"{"op":"d"}"#, "it deletes a row, but lacks the values of its primary key"),
    ];
    check(&format!("{LISTED}changes = {{ type = 'debezium', primary_key = ['ID'] }}"), &cases).await;
    check(&format!("{LISTED}changes = 'debezium'"), &cases).await;
}

#[tokio::test]
async fn an_envelope_gives_the_types_and_a_bad_value_keeps_no_row_alive() {
    let decimal = json!({"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}, "field": "due"});
    let fields = json!([{"type": "int32", "field": "id"}, decimal, {"type": "int64", "name": "io.debezium.time.MicroTimestamp", "field": "at"}]);
    let schema = json!({"type": "struct", "fields": [{"type": "struct", "fields": fields, "field": "after"}]});
    let event = |payload: Value| format!(r#"{{"schema":{schema},"payload":{payload}}}"#);
    let key = json!({"schema": {"type": "struct", "fields": [fields[0]]}, "payload": {"id": 1}}).to_string();
    let insert = event(json!({"op": "c", "after": {"id": 1, "due": "B88=", "at": 1_500_000}}));
    let delete = event(json!({"op": "d", "before": {"id": 1, "due": "?"}}));
    let cases = [
        (&*key, &*insert, "Insert 1 19.99 1970-01-01 00:00:01.500"),
        (&key, &delete, "Delete 1 - -"),
        (&key, "", "Tombstone 1 - -"),
    ];
    check("format = 'json'\nchanges = 'debezium'", &cases).await;
    check("format = 'json'\nchanges = 'debezium'\nschema = 'id BIGINT, due DECIMAL(9,2), at TIMESTAMP'", &cases).await;
}

#[tokio::test]
async fn maxwell() {
    let key = r#"{"database":"d","table":"t","pk.id":1}"#;
    let event = |rest: &str| format!(r#"{{"database":"d","table":"t",{rest}}}"#);
    let cases = [
        (key, &*event(r#""type":"bootstrap-start","data":{}"#), "filtered"),
        (key, &event(r#""type":"bootstrap-insert","data":{"id":1,"a":"x"}"#), "Snapshot 1 x -"),
        (
            r#"["d","t",[{"id":1}]]"#,
            &event(r#""type":"update","data":{"id":1,"a":"y"},"old":{"a":"x"}"#),
            "Update 1 y _",
        ),
        (key, &event(r#""type":"update","data":{"id":1,"b":"y"},"old":{"a":"y"}"#), "Update 1 - y"),
        (
            key,
            &event(r#""type":"update","data":{"id":2,"a":"y","b":null},"old":{"id":1}"#),
            "Delete 1 y - & Insert 2 y -",
        ),
        (key, &event(r#""type":"update","data":{"a":"z"},"old":{"id":2}"#), "Update 2 z _"),
        (key, &event(r#""type":"update","data":{"a":"z"},"old":{"id":2,"a":"y","b":"x"}"#), "Update 2 z x"),
        (key, &event(r#""type":"update","data":{"id":3},"old":{"id":2}"#), "Rekey 2 - - & Insert 3 _ _"),
        (key, &event(r#""type":"delete","data":{"id":2}"#), "Delete 2 - -"),
        ("", &event(r#""type":"table-alter","sql":"""#), "filtered"),
        ("", &event(r#""type":"table-drop""#), "Truncate - - -"),
        ("", r#"{"database":"d","table":"other","type":"table-drop"}"#, "filtered"),
        ("", &event(r#""type":"table-alter","sql":"alter table t drop partition p0""#), "Truncate - - -"),
        (
            "",
            r#"{"type":"table-alter","old":{"database":"d","table":"t"},"def":{"database":"d","table":"u"}}"#,
            "Truncate - - -",
        ),
        ("", r#"{"database":"d","type":"database-drop"}"#, "Truncate - - -"),
        ("", r#"{"database":"e","type":"database-drop"}"#, "filtered"),
    ];
    check(&format!("{LISTED}changes = 'maxwell'"), &cases).await;
}

#[tokio::test]
async fn canal() {
    let event = |rest: &str| format!(r#"{{"database":"d","table":"t","pkNames":["id"],{rest}}}"#);
    let cases = [
        (
            "",
            &*event(r#""type":"INSERT","data":[{"id":"1","a":"x"},{"id":"?"},{"id":"3"}]"#),
            "Insert 1 x - & Insert 3 - - & field `id`: `?` does not fit int: it is not a number",
        ),
        (
            "",
            &event(
                r#""type":"UPDATE","data":[{"id":"1","a":null,"b":"y"},{"id":"4","a":"z","b":null}],"old":[{"a":"x"},{"id":"3"}]"#,
            ),
            "Update 1 - y & Delete 3 z - & Insert 4 z -",
        ),
        ("", &event(r#""type":"ALTER","isDdl":true,"data":null"#), "filtered"),
        ("", &event(r#""type":"TRUNCATE","isDdl":true,"data":null"#), "Truncate - - -"),
        ("", &event(r#""type":"ALTER","isDdl":true,"sql":"ALTER TABLE t TRUNCATE PARTITION p""#), "Truncate - - -"),
        (
            "",
            r#"{"database":"d","table":"u","type":"RENAME","isDdl":true,"sql":"RENAME TABLE t TO u"}"#,
            "Truncate - - -",
        ),
        ("", r#"{"database":"d","table":"v","type":"RENAME","isDdl":true,"sql":"RENAME TABLE u TO v"}"#, "filtered"),
        ("", r#"{"database":"","table":"","type":"QUERY","isDdl":true,"sql":"DROP DATABASE d"}"#, "Truncate - - -"),
    ];
    check(&format!("{LISTED}changes = 'canal'"), &cases).await;
}

#[tokio::test]
async fn goldengate() {
    let cases = [
        ("", r#"{"table":"S.T","op_type":"I","after":{"ID":1,"A":"x"}}"#, "Insert 1 x -"),
        ("", r#"{"table":"S.T","op_type":"U","before":{},"after":{"ID":1,"B":null}}"#, "Update 1 _ -"),
        (
            "",
            r#"{"table":"S.T","op_type":"U","before":{"ID":1,"A":"x","B":"y"},"after":{"ID":2}}"#,
            "Delete 1 x y & Insert 2 x y",
        ),
        ("", r#"{"table":"S.OTHER_T","op_type":"D","before":{"ID":2}}"#, "filtered"),
        ("", r#"{"table":"S.T","op_type":"D","before":{"ID":2}}"#, "Delete 2 - -"),
        ("", r#"{"table":"S.T","op_type":"T"}"#, "filtered"),
    ];
    check(
        &format!(
            "{LISTED}changes = {{ type = 'goldengate', primary_key = ['id'], tables = ['t'], truncates = 'skip' }}"
        ),
        &cases,
    )
    .await;
}

#[tokio::test]
async fn upserts() {
    let json = [
        ("7", r#"{"a":"x"}"#, "Upsert 7 x -"),
        (r#"{"id":7}"#, r#"{"id":7,"__deleted":"true"}"#, "Delete 7 - -"),
        ("", r#"{"id":8}"#, "Upsert 8 - -"),
        ("8", "", "Delete 8 - -"),
        ("8", r#"{"a":"__debezium_unavailable_value","b":null}"#, "Update 8 _ -"),
        ("Struct{id=8}", r#"{"id":8}"#, "the record's key is `Struct{id=8}`, but its `id` is `8`"),
        ("", "", "it deletes a row, but lacks the values of its primary key"),
    ];
    let changes = "changes = { type = 'upsert', primary_key = ['id'] }";
    check(&format!("{LISTED}{changes}"), &json).await;
    check(
        &format!("{}{changes}", LISTED.replace("json", "csv")),
        &[
            ("7", "7,x,y", "Upsert 7 x y"),
            ("7", "", "Delete 7 - -"),
            (r#"{"id":7}"#, "7,x,y", "Upsert 7 x y"),
            (r#"{"id":7}"#, ",x,y", "Upsert 7 x y"),
            (r#"{"id":77}"#, "7,x,y", "the record's key is `77`, but its `id` is `7`"),
            ("77", "7,x,y", "the record's key is `77`, but its `id` is `7`"),
        ],
    )
    .await;
    let by_text = format!("{}{}", LISTED.replace("json", "csv"), changes.replace("'id'", "'a'"));
    let cases = [
        (" 7", r#"1," 7",y"#, "Upsert 1  7 y"),
        (" 7", "", "Delete -  7 -"),
        // A tombstone with this key would delete another row.
        (r#"{"a":"\t"}"#, r"1,\t,y", r"the record's key is `\t`, but its `a` is `\t`"),
    ];
    check(&by_text, &cases).await;
    let literal = [
        (r#""q""#, "", r#"Delete - "q" -"#),
        (r#"{"a":"x"}"#, "", r#"Delete - {"a":"x"} -"#),
        ("null", "", "Delete - null -"),
        (r#"{"a":"x"}"#, "1,x,y", r#"the record's key is `{"a":"x"}`, but its `a` is `x`"#),
        ("x", "1,x,y", "Upsert 1 x y"),
    ];
    check(&format!("key_format = 'text'\n{by_text}"), &literal).await;
    check(&format!("key_format = 'text'\n{LISTED}{changes}"), &[("7", "", "Delete 7 - -")]).await;
}

#[tokio::test]
async fn a_whole_number_in_a_primary_key_is_guessed_to_be_an_integer() {
    let cases = [
        (r#"{"NR":1}"#, r#"{"op":"c","after":{"nr":1,"price":10}}"#, "Insert 1 10.0"),
        (r#"{"NR":9007199254740993}"#, r#"{"op":"d","before":{"nr":9007199254740993}}"#, "Delete 9007199254740993 -"),
    ];
    check("format = 'json'\nchanges = 'debezium'", &cases).await;
}

#[tokio::test]
async fn the_tables_of_one_topic_never_mix() {
    let records = [
        ["", r#"{"database":"d","table":"t","type":"insert","data":{"id":1,"a":"x"}}"#],
        ["", r#"{"database":"d","table":"../u","type":"insert","data":{"id":1}}"#],
    ];
    let changes = "changes = { type = 'maxwell', primary_key = ['id'] }";
    assert_eq!(
        read(&reader(&format!("format = 'json'\n{changes}")).unwrap(), &records).await,
        ["d_t Insert 1 x", "d____u Insert 1"]
    );
    let listed = read(&reader(&format!("{LISTED}{changes}")).unwrap(), &records).await;
    assert!(listed[1].starts_with("the topic holds the changes of both `d.t` and `d.../u`"), "{listed:?}");
}

#[tokio::test]
async fn a_statement_truncates_each_table_that_has_had_rows_even_in_an_earlier_run() {
    let insert = |database: &str, table: &str| json!({"database": database, "table": table, "pkNames": ["id"], "type": "INSERT", "data": [{"id": 1}]});
    let statement = |sql: &str| json!({"database": "d", "type": "QUERY", "isDdl": true, "sql": sql});
    let records = |events: &[Value]| Vec::from_iter(events.iter().map(|event| [String::new(), event.to_string()]));
    let [first, second] = [(); 2].map(|()| reader("format = 'json'\nchanges = 'canal'").unwrap());
    let events = records(&[statement("DROP TABLE IF EXISTS a"), insert("d", "a"), insert("d", "b"), insert("e", "a")]);
    for _ in 0..2 {
        assert_eq!(read(&first, &events).await, ["filtered", "d_a Insert 1", "d_b Insert 1", "e_a Insert 1"]);
    }

    let topic = RawBatch::of(&[]).partition.topic.clone();
    second.guesses().unwrap().agree(&topic, first.guesses().unwrap().proposal(&topic).unwrap()).unwrap();
    let mut events = vec![statement("DROP TABLE c"); 4];
    events.push(statement("DROP DATABASE d"));
    assert_eq!(read(&second, &records(&events)).await[3..], ["filtered", "d_a Truncate -", "d_b Truncate -"]);
    assert_eq!(second.guesses().unwrap().proposal(&topic), None);
}

#[tokio::test]
async fn a_stand_in_for_a_value_deletes_no_other_row() {
    let toml = format!("{LISTED}changes = {{ type = 'debezium', primary_key = ['a'] }}");
    let records =
        ["", "x"].map(|a| [r#"{"id":1}"#.to_owned(), json!({"op": "d", "before": {"id": 1, "a": a}}).to_string()]);
    let lines = read(&reader(&toml).unwrap(), &records).await;
    assert!(lines[0].starts_with("`a` is not in the record's key") && lines[1] == "Delete 1 x -", "{lines:?}");
}

#[tokio::test]
async fn tables_whose_types_are_spelled_alike_do_not_mix() {
    let insert = |[database, table]: [&str; 2]| {
        [String::new(), json!({"database": database, "table": table, "type": "insert", "data": {"id": 1}}).to_string()]
    };
    let reader = reader("format = 'json'\nchanges = { type = 'maxwell', primary_key = ['id'] }").unwrap();
    let lines = read(&reader, &[["s_a", "c"], ["s", "a_c"]].map(insert)).await;
    assert!(lines[1].starts_with("the topic holds the changes of both `s_a.c` and `s.a_c`"), "{lines:?}");
}

#[tokio::test]
async fn flattened_events_in_avro_keep_their_marks() {
    let fields = ["id", "a", "__deleted"].map(|name| json!({"name": name, "type": "string"}));
    let registry = MockRegistry::start();
    registry.register(
        "test-value",
        json!({"id": 1, "schema": json!({"type": "record", "name": "Value", "fields": fields}).to_string()}),
    );
    let record = |values: [&str; 3]| {
        let values = values.map(|text| [&[text.len() as u8 * 2][..], text.as_bytes()].concat()).concat();
        [Vec::new(), [vec![0, 0, 0, 0, 1], values].concat()]
    };
    let records = [["1", "x", "false"], ["1", "__debezium_unavailable_value", "false"], ["1", "x", "true"]].map(record);
    let toml = format!(
        "format = 'avro'\nschema = 'id INT, a STRING'\nchanges = {{ type = 'upsert', primary_key = ['id'] }}\nregistry.url = 'http://{}'",
        registry.address
    );
    assert_eq!(read(&reader(&toml).unwrap(), &records).await, ["Upsert 1 x", "Update 1 _", "Delete 1 x"]);
}

#[tokio::test]
async fn debezium_in_avro() {
    let row = json!({"type": "record", "name": "Value", "fields": [{"name": "id", "type": "int"}, {"name": "a", "type": ["null", "string"]}]});
    let fields = json!([{"name": "before", "type": ["null", row]}, {"name": "after", "type": ["null", "Value"]}, {"name": "op", "type": "string"}]);
    let envelope = json!({"type": "record", "name": "Envelope", "fields": fields});
    let key = json!({"type": "record", "name": "Key", "fields": [{"name": "id", "type": "int"}]});
    let registry = MockRegistry::start();
    registry.register("test-value", json!({"id": 1, "schema": envelope.to_string()}));
    registry.register("test-key", json!({"id": 2, "schema": key.to_string()}));
    // These are few enough bytes to spell: a number is doubled, and so is a length or the index of a union's branch.
    let row = |id: u8, text: &str| [&[2, id * 2, 2, text.len() as u8 * 2], text.as_bytes()].concat();
    let record = |before: &[u8], after: &[u8], op: u8| {
        [vec![0, 0, 0, 0, 2, 2], [&[0, 0, 0, 0, 1], before, after, &[2, op]].concat()]
    };
    let records = [
        record(&[0], &row(1, "x"), b'c'),
        record(&[0], &row(1, "__debezium_unavailable_value"), b'u'),
        record(&row(1, "x"), &row(2, "x"), b'u'),
        record(&row(1, "x"), &[0], b'd'),
        [vec![0, 0, 0, 0, 2, 2], Vec::new()],
        record(&[0], &[0], b't'),
    ];
    for schema in ["", "schema = 'id BIGINT, a STRING'"] {
        let toml =
            format!("format = 'avro'\nchanges = 'debezium'\nregistry.url = 'http://{}'\n{schema}", registry.address);
        let expected =
            ["Insert 1 x", "Update 1 _", "Delete 1 x", "Insert 2 x", "Delete 1 x", "Tombstone 1 -", "Truncate - -"];
        assert_eq!(read(&reader(&toml).unwrap(), &records).await, expected);
    }
}
