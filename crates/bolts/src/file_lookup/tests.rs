use std::collections::VecDeque;

use arrow::array::AsArray;
use arrow::datatypes::Float64Type;
use landfall_core::config::parse;
use landfall_core::sync::lock;
use landfall_expr::testing::texts;

use super::*;

/// Each reading takes the next, and the last stays.
struct Versions(std::sync::Mutex<VecDeque<&'static str>>);

#[async_trait(?Send)]
impl ReferenceFile for Versions {
    async fn read(&self, _: u64) -> Result<Option<Vec<u8>>> {
        let mut versions = lock(&self.0);
        let version = if versions.len() > 1 { versions.pop_front() } else { versions.front().copied() };
        Ok(version.map(Vec::from))
    }
}

fn lookup(versions: &[&'static str], cache: Duration) -> Box<dyn AsyncBolt> {
    let [name, key_column, row_key, schema] = ["f", "id", "CAST(value AS INT)", "name STRING"].map(str::to_owned);
    let file = Box::new(Versions(VecDeque::from(versions.to_vec()).into()));
    Config { name, key_column, format: None, row_key, schema, cache }.plan(&texts(&[]).columns.schema(), file).unwrap()
}

/// The names of the keys 1, 2 and null, and then the reasons of the rejects.
async fn names(bolt: &dyn AsyncBolt) -> Result<String> {
    let mut account = Account::default();
    let rows = bolt.apply(&texts(&[Some("1"), Some("2"), None]), &mut account).await?;
    let names = rows.columns["name"].as_string::<i32>().iter().map(|name| name.unwrap_or("∅"));
    Ok(Vec::from_iter(names.chain(account.rejected.iter().map(|reject| reject.reason.as_str()))).join(" "))
}

#[tokio::test]
async fn the_way_a_file_was_saved_changes_nothing() {
    for file in [
        "id,name\n1,Ann",
        "\u{feff}Name;More;ID\r\nAnn;a,b;01\r\nAnn;;1\r\nNobody;;\r\n;;\r\n",
        "id;\"last, first, title\";name\n1;;Ann",
        "sep=:\nid:name\n1:Ann\n",
        "[\n  {\"id\": 1, \"name\": \"Ann\"},\n  {\"id\": 3}\n]",
        "{\"id\":\"1\",\"name\":\"Ann\"}\n",
    ] {
        assert_eq!(names(&*lookup(&[file], Duration::MAX)).await.unwrap(), "Ann ∅ ∅", "{file}");
    }
    for empty in ["name,id\n", "[]"] {
        assert_eq!(names(&*lookup(&[empty], Duration::MAX)).await.unwrap(), "∅ ∅ ∅");
    }
}

#[tokio::test]
async fn a_key_with_rows_that_differ_rejects_only_its_own_rows() {
    let found = names(&*lookup(&["id,name\n1,Ann\n2,Bob\n1,Amy"], Duration::MAX)).await.unwrap();
    assert_eq!(found, "Bob ∅ rows 1 and 3 of f both have its key, and differ");
}

#[tokio::test]
async fn a_file_that_cannot_be_used_says_why() {
    for (versions, why) in [
        (&[][..], "there is no such file"),
        (&["\n"], "it is empty"),
        (&["1,Ann"], "the header `1,Ann`, split at \",\": it has no field `id`"),
        (&["id,name,name\n1,Ann,Amy"], "the header `id,name,name`, split at \",\": `name` is named twice"),
        (&["\u{feff}\r\n"], "it is empty"),
        (&["[{\"key\": 1, \"name\": \"Ann\"}]"], "none of its rows has a `id`"),
        (&["{\"name\": \"export\", \"rows\": [{\"id\": 1}]}"], "none of its rows has a `id`"),
        (&["id,name\n1,Ann\nx,Bob"], "field `id`: `x` does not fit int: it is not a number (row 2 of"),
        (&["[{\"id\":1},"], "invalid JSON"),
    ] {
        let error = lookup(versions, Duration::MAX).probe().await.unwrap_err().to_string();
        assert!(error.starts_with(&format!("file: f: {why}")), "{error}");
    }
}

#[tokio::test]
async fn a_change_counts_once_the_file_has_settled_and_the_cache_is_over() {
    let versions = ["id,name\n1,Ann", "id,name\n1,A", "id,name\n1,Amy\n2,Bob"];
    let (cached, fresh) = (lookup(&versions, Duration::MAX), lookup(&versions, Duration::ZERO));
    for bolt in [&cached, &cached, &fresh] {
        assert_eq!(names(&**bolt).await.unwrap(), "Ann ∅ ∅");
    }
    assert_eq!(names(&*fresh).await.unwrap_err().to_string(), "file: f: it is being written");
    assert_eq!(names(&*fresh).await.unwrap(), "Amy Bob ∅");
}

#[test]
fn a_key_of_the_spouts_format_that_would_do_nothing_is_refused() {
    for sound in ["type = 'json'", "type = 'csv'\ndelimiter = ';'"] {
        parse::<ReferenceFormat>(sound).unwrap().check("id INT").unwrap();
    }
    for (kind, key, value) in
        [("csv", "header", "'id'"), ("csv", "other_headers", "'stop'"), ("json", "max_fields", "500")]
    {
        let error = parse::<ReferenceFormat>(&format!("type = '{kind}'\n{key} = {value}")).unwrap_err().to_string();
        assert!(error.starts_with(&format!("{key}: unknown key")), "{error}");
    }
}

#[tokio::test]
async fn a_format_without_a_delimiter_leaves_that_to_the_header() {
    let utf16 = Vec::from_iter("\u{feff}id\trate\r\n1\t1,5".encode_utf16().flat_map(u16::to_le_bytes));
    for (encoding, file) in [("utf-8", &b"id;rate\n1;1,5"[..]), ("utf-16le", &utf16)] {
        let format = parse(&format!("type = 'csv'\ndecimal_comma = true\nencoding = '{encoding}'")).unwrap();
        let rows = ReferenceFormat::read(Some(&format), "id INT, rate DOUBLE", file).await.unwrap();
        assert_eq!(rows["rate"].as_primitive::<Float64Type>().values(), &[1.5]);
    }
}

#[tokio::test]
async fn a_byte_order_mark_tells_the_encoding_and_a_quote_hides_delimiters() {
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| Vec::from_iter(text.encode_utf16().flat_map(bytes));
    let quoted = parse("type = 'csv'\nquote = \"'\"").unwrap();
    for (format, file) in [
        (None, utf16("\u{feff}id\tname\r\n1\tRené", u16::to_le_bytes)),
        (None, utf16("\u{feff}[{\"id\": 1, \"name\": \"René\"}]", u16::to_be_bytes)),
        (Some(&quoted), "'id';'a,b,c,d';'name'\n1;x;René".into()),
    ] {
        let rows = ReferenceFormat::read(format, "id INT, name STRING", &file).await.unwrap();
        assert_eq!(rows["name"].as_string::<i32>().value(0), "René");
    }
}

#[tokio::test]
async fn a_file_that_is_no_text_in_utf_8_says_why() {
    let gzip_of_nothing = b"\x1f\x8b\x08\0\0\0\0\0\0\x03\x03\0\0\0\0\0\0\0\0\0";
    for (file, why) in [(&gzip_of_nothing[..], "it is empty"), (b"id,name\n1,Ren\xe9", "and `format.encoding`")] {
        let error = ReferenceFormat::read(None, "id INT, name STRING", file).await.unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
    }
}
