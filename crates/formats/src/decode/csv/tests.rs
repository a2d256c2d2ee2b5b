use proptest::prelude::*;

use crate::decode::testing::{Spout, damaged, seeded};

fn toml(settings: &str) -> String {
    format!("schema = 'id INT, name STRING, sum DECIMAL(5,2)'\n[format]\ntype = 'csv'\n{settings}")
}

fn spout(settings: &str) -> Spout {
    Spout::new(&toml(settings))
}

#[test]
fn the_way_a_row_was_saved_changes_nothing() {
    let rows = ["1,Ann,2.5", "\u{feff}\"1\",\"Ann\",\"2.50\"\r\n", " 1 , \"Ann\"\t, 2.5 \r", "1.0, Ann ,\" 2.5\",,"];
    assert_eq!(spout("").outcomes(rows), ["1|Ann|2.50"; 4]);
    let no_data = ["", " \r\n", ",,", "\"\",\"\"", "sep=,\r", "id,name,sum", "\u{feff}\"ID\", Name ,SUM\r\n"];
    assert_eq!(spout("").outcomes(no_data), ["filtered"; 7]);
    assert_eq!(spout("encoding = 'windows-1252'\ndelimiter = ';'").outcome(b"1;Zo\xeb;2"), "1|Zoë|2.00");
    assert_eq!(spout("delimiter = 'þ'").outcome("1þZoëþ2"), "1|Zoë|2.00");
}

#[test]
fn quotes_keep_what_is_between_them() {
    assert_eq!(
        spout("").outcomes(["1,\" a,\r\n\"\"\"\"b\"\"\",2", "1,5\" nail,2"]),
        ["1| a,\r\n\"\"b\"|2.00", "1|5\" nail|2.00"]
    );
    assert_eq!(spout("quote = ''\ndelimiter = '\\t'").outcome("\t\"a\t2"), "∅|\"a|2.00");
}

#[test]
fn null_and_empty_text_are_told_apart() {
    assert_eq!(spout("").outcomes(["1,,", "1,\"\",\"\"", "1,\\N,\\N"]), ["1|∅|∅", "1||∅", "1|∅|∅"]);
    assert_eq!(spout("missing_columns = 'null'").outcome("1"), "1|∅|∅");
    assert_eq!(spout("nulls = ['NA']").outcomes(["1,NA,NA", "1,\"NA\",\"NA\""]), ["1|∅|∅", "1|NA|∅"]);
}

#[test]
fn the_schema_picks_from_the_header() {
    let spout = spout("header = '''SUM, \"a,b\",\r\n  Name,id'''\nextra_columns = 'ignore'");
    assert_eq!(spout.outcomes(["sum,\"a,b\",name,id,more", "2,x,Ann,1,more"]), ["filtered", "1|Ann|2.00"]);
}

#[test]
fn a_nested_column_holds_json() {
    let spout = Spout::new("schema = 'a ARRAY<INT>'\nformat = 'csv'");
    assert_eq!(spout.outcome("\"[1, 2]\""), "[1, 2]");
}

#[test]
fn a_doubtful_row_is_rejected() {
    for (row, reason) in [
        ("1,Ann,2,5", "the row goes on with `5` after its 3 columns"),
        ("Name,ID,sum", "`Name,ID,sum` is a header with another order, other columns or another delimiter"),
        ("\"id\";\"name\";\"sum\"", r#"`"id";"name";"sum"` is a header with another"#),
        ("1,Ann", "the row has only 2 of 3 columns"),
        ("1,Ann,\"2,5\"", "field `sum`: `2,5` does not fit decimal(5,2): it is not a number"),
        ("1,\"Ann,2", "field `name`: the quote of `\"Ann,2` is never closed"),
        ("1,\"A\"nn,2", "field `name`: `nn,2` follows a closing quote"),
        ("1,Ann,2\n3,Bob,4", "field `sum`: the value has more than one line"),
    ] {
        spout("").assert_rejects(row, reason);
    }
}

#[test]
fn a_header_with_other_columns_is_no_row() {
    let spout = Spout::new("schema = 'name STRING, city STRING, street STRING'\nformat = 'csv'");
    for header in ["city,name,road", "surname,city,street", "street,name"] {
        spout.assert_rejects(header, &format!("`{header}` is a header with another order, other columns"));
    }
    assert_eq!(spout.outcome("Ann,City,Main"), "Ann|City|Main");
}

#[test]
fn mistakes_name_their_key() {
    for (settings, start) in [
        ("header = 'id,names,sum'", "schema: `format.header` has no field `name`; did you mean `names`?"),
        ("header = 'id,name,sum,ID'", "format.header: `id` is named twice"),
        ("header = '\"id'", "format.header: the quote of"),
        ("delimiter = 'tab'", "format.delimiter: `tab` is not one character"),
        ("quote = ','", "format.quote: it must differ"),
    ] {
        Spout::refuses(&toml(settings), start);
    }
}

/// A line as the csv crate writes it, and its row.
fn record() -> impl Strategy<Value = (Vec<u8>, String)> {
    (any::<i32>(), "(?s).*|[\",\r\n ]*", 0..1000).prop_map(|(id, name, sum)| {
        let cells = [id.to_string(), name, format!("{sum}.25")];
        let mut writer = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
        writer.write_record(&cells).unwrap();
        (writer.into_inner().unwrap(), cells.join("|"))
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn what_the_csv_crate_writes_is_read(records in prop::collection::vec(record(), 0..5)) {
        let (lines, rows): (Vec<Vec<u8>>, Vec<String>) = records.into_iter().unzip();
        prop_assert_eq!(spout("").outcomes(lines), rows);
    }

    #[test]
    fn records_stand_alone(lines in damaged(record().prop_map(|(line, _)| line))) {
        spout("").assert_independent(&lines);
    }
}
