//! Values as users' programs really write them, through `landfall try`.

use std::io::Write;

use serde_json::Value;

use crate::{Outcome, landfall};

fn tried(format: &str, schema: &str, bolts: &str, input: impl AsRef<[u8]>) -> Outcome {
    let pipeline = format!(
        "name = 'p'\nspout = {{ topics = ['t'], format = {{ {format} }}, schema = '{schema}' }}
         bolts = [{bolts}]\nsinks.out = {{ type = 'hive', table = 't' }}"
    );
    landfall("try pipeline.toml --json", &pipeline, input)
}

/// Each row as JSON, or the reason why it went no further.
fn outcomes(outcome: &Outcome) -> String {
    let spell = |line: &String| match line.split_once(r#""row":"#) {
        Some((_, row)) => row[..row.len() - 1].to_owned(),
        None => serde_json::from_str::<Value>(line).unwrap()["reason"].as_str().unwrap().to_owned(),
    };
    Vec::from_iter(outcome.lines().iter().map(spell)).join(" ")
}

const JSON: &str = "type = 'json'";

#[test]
fn each_lands_as_its_writer_meant_it() {
    let envelope = r#"{"schema":{"type":"struct","fields":[{"type":"int64","field":"id"},{"type":"string","field":"name"}]},"payload":{"id":7,"name":"Ann"}}"#;
    for (format, schema, input, rows) in [
        (JSON, "id INT", r#"[{"id":1},{"id":2}]"#, r#"{"id":1} {"id":2}"#),
        (JSON, "id INT", r#"{"id":1} {"id":2}"#, r#"{"id":1} {"id":2}"#),
        (JSON, "s STRING", r#"{"id":1,"s":"cut \ud83d"}"#, "{\"s\":\"cut \u{fffd}\"}"),
        (
            JSON,
            "after STRUCT<id: INT>",
            concat!(r#"{"after": "{\"id\":1}"}"#, "\n", r#""{\"after\":{\"id\":2}}""#),
            r#"{"after":{"id":1}} {"after":{"id":2}}"#,
        ),
        (JSON, "x DOUBLE", "{\"x\":NaN}\n{\"x\":1.5,\"unlisted\":Infinity}", r#"{"x":"NaN"} {"x":1.5}"#),
        (JSON, "s STRING, t BIGINT", r#"{"s":"ABC","t":41,"T":1772355899990}"#, r#"{"s":"ABC","t":41}"#),
        (JSON, "id BIGINT, name STRING", envelope, r#"{"id":7,"name":"Ann"}"#),
        ("type = 'csv', delimiter = '|+|'", "id INT, s STRING", "1|+|a", r#"{"id":1,"s":"a"}"#),
        (
            "type = 'json', nulls = ['', '0000-00-00']",
            "d DATE, t TIMESTAMP",
            "{\"t\":\"0000-00-00 00:00:00\"}\n{\"d\":\"0000-00-00\"}\n{\"d\":\"\"}",
            r#"{"d":null,"t":null} {"d":null,"t":null} {"d":null,"t":null}"#,
        ),
        (
            "type = 'json', decimal_format = 'base64'",
            "p DECIMAL(10,2)",
            "{\"p\":\"B88=\"}\n{\"p\":{\"scale\":2,\"value\":\"B88=\"}}\n{\"p\":\"9876\"}",
            r#"{"p":19.99} {"p":19.99} {"p":-5368.38}"#,
        ),
        (
            "type = 'regex', pattern = 'combined'",
            "path STRING, bytes INT",
            r#"::1 - - [01/Mar/2026:09:05:00 +0000] "GET /a HTTP/1.1" 304 - "-" "curl""#,
            r#"{"path":"/a","bytes":null}"#,
        ),
    ] {
        assert_eq!(outcomes(&tried(format, schema, "", input)), rows, "{input}");
    }
}

#[test]
fn gzipped_input_is_one_record_whose_raw_value_stays_gzipped() {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    encoder.write_all(b"{\"id\":1}\n{\"id\":2}\n").unwrap();
    let (input, select) =
        (encoder.finish().unwrap(), "{ type = 'select', fields = ['id', 'substr(hex(_value), 1, 4) AS v'] }");
    assert_eq!(outcomes(&tried(JSON, "id INT", select, &input)), r#"{"id":1,"v":"1F8B"} {"id":2,"v":"1F8B"}"#);
    assert!(landfall("infer", "", input).lines().contains(&"id BIGINT".to_owned()));
}

#[test]
fn a_header_in_another_order_ends_a_trial() {
    let outcome = tried("type = 'csv'", "a INT, b INT", "", "1,2\nb,a\n2,1");
    assert!(outcome.complaint().contains("spout stops at offset 2 of t/0: `b,a` is a header"), "{}", outcome.err);
}

#[test]
fn dedupe_does_not_multiply_the_rows_of_one_record() {
    let dedupe = "{ type = 'dedupe', key = 'id', within = '1h' }";
    let reason = "`dedupe` drops whole records, and this one holds several rows; write the rows to a topic with \
                  a `kafka` sink, and dedupe that topic in another pipeline";
    let outcome = tried(JSON, "id INT", dedupe, "[{\"id\":1},{\"id\":2}]\n[{\"id\":3}]");
    assert_eq!(outcomes(&outcome), format!("{reason} {reason} {{\"id\":3}}"));
}

#[test]
fn a_lookup_reads_a_local_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "Rate;Code\n1,5;7\n").unwrap();
    let lookup = |keys: &str| {
        let keys = format!("file = '{}', row_key = 'id', schema = 'rate DOUBLE', {keys}", file.path().display());
        tried(JSON, "id INT", &format!("{{ type = 'lookup', {keys} }}"), "{\"id\":7}\n{\"id\":8}")
    };
    let outcome = lookup("key_column = 'code', format = { type = 'csv', delimiter = ';', decimal_comma = true }");
    assert_eq!(outcomes(&outcome), r#"{"id":7,"rate":1.5} {"id":8,"rate":null}"#);
    for (keys, complaint) in [
        ("cache = '1s'", "bolts[0].key_column: this key is required with `file`"),
        ("family = 'f'", "bolts[0].family: it applies only with `table`"),
        ("table = 't'", "bolts[0].table: set either `table`, for HBase, or `file`"),
        ("key_column = 'id'", "the header `Rate;Code`, split at \";\": it has no field `id`"),
    ] {
        let outcome = lookup(keys);
        assert!(outcome.complaint().contains(complaint), "{}", outcome.err);
    }
}
