use landfall_core::record::RawBatch;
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
fn another_header_is_a_barrier_unless_its_rows_fill_the_same_columns() {
    let barriers = |spout: Spout, lines: &[&str]| {
        let source = RawBatch::of(&Vec::from_iter(lines.iter().map(|line| (None, Some(line.as_bytes())))));
        spout.decode(&source).unwrap().1.barriers
    };
    let lines = ["x,Ann,2", "sum,name,id", "id,name", "id,name,sum,more", "a,b,id,name,sum", "id;name;sum"];
    assert_eq!(barriers(spout(""), &lines), [1, 4, 5]);
    assert_eq!(barriers(spout("other_headers = 'reject'"), &lines), [0; 0]);
    let texts = Spout::new("schema = 'a STRING, b STRING, c STRING, d STRING, e STRING'\nformat = 'csv'");
    assert_eq!(barriers(texts, &["x,y,a,b,c", "a,a,a,a,a"]), [0]);
}

#[test]
fn a_whole_file_is_read_by_its_own_headers() {
    let file = "\u{feff}sep=,\r\nSum,more,id,name\r\n2,x,1,\"A\r\nnn\"\r\n,,,\r\nid,name,sum\r\n2,Bob,3\r\n";
    assert_eq!(spout("").outcomes([file, "3,Cy,4"]), ["1|A\r\nnn|2.00; 2|Bob|3.00", "3|Cy|4.00"]);
    assert_eq!(spout("").outcome("id,name,sum,more\n1,Ann,2,x"), "1|Ann|2.00");
    assert!(spout("").outcome("id,name,sum\n1,Ann\n2,Bob,3").starts_with("2|Bob|3.00; rejected: the row has only 2"));
    spout("").assert_rejects("name,id\nAnn,1", "the header `name,id` does not name each column");
    spout("").assert_rejects("id,name,sum\n1,Ann,2\n2,\"Bob,3\n", "the quote of");
}

#[test]
fn a_delimiter_may_have_several_characters() {
    let rows = ["1|+|a|b|+|+|2", "1 |+| \"a|+|b\" |+|2", "ID|+|name|+|sum"];
    let outcomes = spout("delimiter = '|+|'").outcomes(rows);
    assert!(outcomes[0].starts_with("rejected: field `sum`: `+|2`"), "{}", outcomes[0]);
    assert_eq!(outcomes[1..], ["1|a|+|b|2.00", "filtered"]);
    assert_eq!(spout("delimiter = '||'").outcomes(["1||a|b||2", "1||||"]), ["1|a|b|2.00", "1|∅|∅"]);
    assert_eq!(spout("delimiter = ', '").outcome("1, a,b,  2"), "1|a,b|2.00");
    spout("delimiter = '|+|'").assert_rejects("sum|+|id|+|name", "`sum|+|id|+|name` is a header with another");
}

#[test]
fn a_decimal_comma_is_stated() {
    let spout = spout("delimiter = ';'\ndecimal_comma = true");
    let rows = ["1;1,5;2,5", "1.234;1.5;-,5", "-1\u{a0}234\u{a0}567,00;;1,5E1"];
    assert_eq!(spout.outcomes(rows), ["1|1,5|2.50", "1234|1.5|-0.50", "-1234567|∅|15.00"]);
    for number in ["2.5", "0.100", "1,2,3", "1,234.5", "12.34,5"] {
        spout.assert_rejects(format!("1;a;{number}"), "field `sum`");
    }
    assert!(self::spout("delimiter = ';'").outcome("1;a;2,5").ends_with("set `format.decimal_comma`"));
}

#[test]
fn mistakes_name_their_key() {
    for (settings, start) in [
        ("header = 'id,names,sum'", "format.header: it has no field `name`; did you mean `names`?"),
        ("header = 'id,name,sum,ID'", "format.header: `id` is named twice"),
        ("header = '\"id'", "format.header: the quote of"),
        ("delimiter = 'tab'", "format.delimiter: `tab` is not a delimiter"),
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
