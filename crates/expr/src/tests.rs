//! Expressions from end to end: their answers, their faults, their mistakes and their limits.

use arrow::datatypes::{DataType, SchemaRef};
use landfall_core::record::schema::{hive_type, parse_column, parse_columns};
use landfall_core::record::{Partition, RawBatchBuilder, RawRecord};
use proptest::prelude::*;
use proptest::sample::select as one_of;
use proptest::test_runner::RngSeed;

use super::*;
use crate::testing::{select, show, texts};

const TABLE: &str = include_str!("../../../tests/data/hive_expressions.txt");

impl Expression {
    /// The values of the rows for which it could be evaluated. The others are rejected.
    fn evaluate(&self, rows: &Rows, account: &mut Account) -> Result<ArrayRef> {
        let mut screen = Screen::new(rows, account);
        let values = screen.evaluate(self)?;
        Ok(screen.passed().map_or(Ok(values.clone()), |passed| arrow::compute::filter(&values, &passed))?)
    }
}

/// The table's row, once for each of `count` records.
fn table_rows(count: usize) -> Rows {
    let items: Vec<&str> = TABLE.lines().filter_map(|line| line.strip_prefix("@ ")).collect();
    select(&items, &texts(&vec![None; count]))
}

/// Each row's value as the table spells it, or the reason for rejecting it.
pub fn answers(sql: &str, rows: &Rows) -> Vec<Result<String, String>> {
    let plan = Expression::plan(&format!("CAST(({sql}) AS STRING)"), &rows.columns.schema());
    let mut account = Account::default();
    let values = plan.unwrap_or_else(|error| panic!("{error}")).evaluate(rows, &mut account).unwrap();
    let mut values = values.as_string::<i32>().iter();
    let answer = |row| match account.rejected.iter().find(|reject| reject.record == rows.origin(row)) {
        Some(reject) => Err(reject.reason.split_once(" AS STRING): ").unwrap().1.to_owned()),
        None => Ok(values.next().unwrap().map_or("NULL".to_owned(), |text| format!("'{text}'"))),
    };
    (0..rows.len()).map(answer).collect()
}

pub fn answer(sql: &str, value: &str) -> String {
    answers(sql, &texts(&[Some(value)])).remove(0).unwrap_or_else(|reason| reason)
}

fn schema() -> SchemaRef {
    parse_columns("name STRING, n INT, at TIMESTAMP, size STRUCT<old: INT>, code VARCHAR(3), ok BOOLEAN").unwrap()
}

fn refusal(sql: &str) -> String {
    Expression::plan(sql, &schema()).err().unwrap_or_else(|| panic!("`{sql}` was planned")).to_string()
}

#[test]
fn gives_the_answers_in_the_table() {
    let rows = table_rows(3).slice(1..3);
    let mut wrong = Vec::new();
    for line in TABLE.lines().filter(|line| !line.is_empty() && !line.starts_with(['#', '@'])) {
        let parts: Vec<&str> = line.split(" => ").collect();
        let found = answers(parts[0], &rows);
        if found.iter().any(|answer| answer.as_deref().unwrap_or("REJECTED") != parts[1]) {
            wrong.push(format!("{line}, but found {found:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn does_what_hive_has_no_word_for() {
    for (sql, value, expected) in [
        ("TRY_CAST(value AS INT)", "x", "NULL"),
        ("TRY_CAST('x' AS DATE)", "", "NULL"),
        ("TRY_CAST(value AS TIMESTAMP)", "0000-12-31", "NULL"),
        ("CAST(value AS TIMESTAMP)", "9999-12-31 23:59:59.999999999", "'9999-12-31 23:59:59.999999999'"),
        ("CAST(value AS TIMESTAMP) + INTERVAL 1 HOUR", "0001-01-01", "'0001-01-01 01:00:00'"),
        ("from_utc_timestamp(value, '+01:00')", "2024-02-29 13:05:09.123456789", "'2024-02-29 14:05:09.123456789'"),
        ("nvl(try(unix_timestamp(value) + 1), -1)", "x", "'-1'"),
        ("to_date(concat('01-', value), '%d-%b-%Y')", "Dec-2014", "'2014-12-01'"),
        ("to_timestamp(value, 'M/d/yyyy h:mm a')", "2/9/2024 1:05 pm", "'2024-02-09 13:05:00'"),
        ("to_timestamp_seconds(value)", "1709211909", "'2024-02-29 13:05:09'"),
        ("to_timestamp_millis(value)", "-1", "'1969-12-31 23:59:59.999'"),
        ("date_trunc('week', value)", "2024-02-29T13:05:09Z", "'2024-02-26 00:00:00'"),
        ("substring(value FROM 2 FOR 3)", "abcde", "'bcd'"),
        ("trim(value, 'xy') || rtrim(value, 'y')", "xay", "'axa'"),
        ("like(value, 'a%') AND rlike(value, 'b$') AND position('b' IN value) = 2", "ab", "'TRUE'"),
        ("value DIV 0", "1", "NULL"),
        ("value ILIKE 'A%' AND starts_with(value, 'a')", "ab", "'TRUE'"),
        ("CAST(value AS BIGINT) = '9007199254740993'", "9007199254740992", "'FALSE'"),
        (
            "concat_ws('-', _TOPIC, _partition, _offset, _key, _value, _timestamp)",
            "v",
            "'test-0-0-k-v-1970-01-01 00:00:00'",
        ),
        ("_key = 'k' AND _headers['h'] IS NULL AND CAST(_value AS INT) = 1", "1", "'TRUE'"),
        ("to_timestamp(value, '%F %T,%f')", "2024-02-29 13:05:09,250", "'2024-02-29 13:05:09.25'"),
        ("to_timestamp(value, '%F %T.%f')", "2024-02-29 13:05:09.250", "'2024-02-29 13:05:09.25'"),
        ("to_timestamp(value, 'yyyy-MM-dd HH:mm:ss.S')", "2024-02-29 13:05:09.2", "'2024-02-29 13:05:09.2'"),
        ("to_date(value, '%F %T%z')", "2026-03-01 00:00:00+0200", "'2026-03-01'"),
        ("named_struct('é', value).`É`", "a", "'a'"),
        ("value -- a comment\r\n|| 'b'\r\n", "a", "'ab'"),
    ] {
        assert_eq!(answers(sql, &texts(&[Some(value)]))[0].as_deref(), Ok(expected), "{sql}");
    }
}

#[test]
fn every_way_of_comparing_agrees_with_equals() {
    for (data_type, value, other, equal) in [
        ("DECIMAL(3,2)", "1.50", "1.499", false),
        ("DECIMAL(3,2)", "1.50", "'1.499'", false),
        ("DECIMAL(3,2)", "1.50", "1000", false),
        ("DECIMAL(3,2)", "0.07", "7e-2", true),
        ("TINYINT", "1", "'1.4'", false),
        ("TINYINT", "1", "257", false),
        ("INT", "1", "1.0e0", true),
        ("FLOAT", "1.1", "1.1e0", false),
        ("DOUBLE", "-0.0", "0", true),
        ("INT", "0", "CAST('-0.0' AS DOUBLE)", true),
        ("DATE", "2024-02-29", "TIMESTAMP '2024-02-29 13:00:00'", false),
        ("DATE", "2024-02-29", "TIMESTAMP '2024-02-29 00:00:00'", true),
        ("TIMESTAMP", "2024-02-29", "DATE '9999-12-31'", false),
        ("TIMESTAMP", "2024-02-29", "'2024-02-29 00:00:00.000000001'", false),
    ] {
        for form in [
            "@ = #",
            "@ IN (#, #, #, #)",
            "CASE @ WHEN # THEN TRUE ELSE FALSE END",
            "nullif(@, #) IS NULL",
            "array_contains(array(@), #)",
        ] {
            let sql = form.replace('@', &format!("CAST(value AS {data_type})")).replace('#', other);
            assert_eq!(answer(&sql, value), if equal { "'TRUE'" } else { "'FALSE'" }, "{sql}");
        }
    }
}

#[test]
fn a_pattern_means_what_it_does_in_java() {
    for (pattern, text, found) in [
        (r"\p{Punct}+", "¿$+", "$+"),
        (r"[\P{Alpha}]+", "aé1", "é1"),
        (r"\p{L}+", "1aé", "aé"),
        (r"[*+?]+\++", "a?++", "?++"),
        (r"[]+]+a+?", "]+aa", "]+a"),
        (r"[+--]+", "a+,-", "+,-"),
        (r"[a~~b]+", "a~b", "a~b"),
        (r"\v+", "a\r\n", "\r\n"),
    ] {
        assert_eq!(compile_pattern(pattern).unwrap().find(text).unwrap().as_str(), found, "{pattern}");
    }
    for pattern in ["a++", "[a]*+", "(a)?+", "a{1,2}+", "(?iU)a"] {
        assert!(compile_pattern(pattern).unwrap_err().to_string().contains("is not supported"), "{pattern}");
    }
}

#[test]
fn a_fault_names_the_value_and_the_cause() {
    for (sql, value, reason) in [
        ("CAST(value AS DECIMAL(4,2))", "100", r#""100" is not a valid DECIMAL(4,2)"#),
        ("CAST(value AS FLOAT)", "1e39", r#""1e39" is not a valid FLOAT"#),
        ("CAST(value AS DATE)", "01-02-03", r#""01-02-03" is not a valid DATE"#),
        ("CAST(unhex(value) AS STRING)", "ff", "\"\u{fffd}\" is not valid UTF-8"),
        ("CAST(value AS INT) + 1", "2147483647", "2147483648 does not fit in INT"),
        ("-CAST(value AS TINYINT)", "-128", "128 does not fit in TINYINT"),
        ("CAST(value AS BIGINT) DIV -1", "-9223372036854775808", "the result for -9223372036854775808 and -1 does"),
        ("CAST(value AS DECIMAL(38,0)) * 10", &"9".repeat(38), "the result does not fit in DECIMAL(38,0)"),
        ("abs(CAST(value AS INT))", "-2147483648", "overflow"),
        ("to_date(value, 'd/M/yyyy')", "1/2/24", r#""1/2/24" is not a time of the form `d/M/yyyy`"#),
        ("to_date(value, 'yyyyMMdd')", "2026111", "is not a time of the form `yyyyMMdd`"),
        ("TIMESTAMP '2024-02-29' < value", "x", r#""x" is not a valid TIMESTAMP"#),
        ("levenshtein('a', value)", &"a".repeat(5001), "at most 5000 characters"),
        ("from_unixtime(value)", "1709211909000", "is outside the years 1 to 9999"),
        ("repeat(value, 9223372036854775807)", "ab", "would grow by more than 1 MiB"),
        ("lpad(value, 2000000000, 'x')", "a", "would grow by more than 1 MiB"),
        ("replace(value, 'a', value)", &"a".repeat(2000), "would grow by more than 1 MiB"),
    ] {
        let found = answer(sql, value);
        assert!(found.contains(reason), "{sql}: {found}");
    }
}

#[test]
fn a_guard_spares_each_row_whatever_its_neighbours_are() {
    let mut values = vec![Some("1"); 99];
    values.push(Some("x"));
    for sql in [
        "value <> 'x' AND CAST(value AS INT) = 1",
        "value = 'x' OR CAST(value AS INT) = 1",
        "if(value = 'x', 0, CAST(value AS INT))",
        "CASE value WHEN 'x' THEN 0 ELSE CAST(value AS INT) END",
        "coalesce(if(value = 'x', 0, NULL), CAST(value AS INT))",
        "if(value = 'x', '', split_part('a', ',', if(value = 'x', 0, 1)))",
    ] {
        assert!(answers(sql, &texts(&values)).iter().all(Result::is_ok), "{sql}");
    }
}

#[test]
fn a_function_fails_only_for_the_rows_at_fault() {
    let found = answers("split_part('a,b', ',', value)", &texts(&["1", "0", "2", "0", "0", "1", "2"].map(Some)));
    let found: Vec<&str> = found.iter().map(|answer| answer.as_deref().unwrap_or("-")).collect();
    assert_eq!(found, ["'a'", "-", "'b'", "-", "-", "'a'", "'b'"]);
}

#[test]
fn a_mistake_points_into_the_expression() {
    assert_eq!(
        refusal("CASE WHEN ok THEN 1\n        ELSE length(nmae) END"),
        "there is no field `nmae` here; did you mean `name`?\n    ELSE length(nmae) END\n                ^"
    );
    assert_eq!(refusal("n +"), "expected an expression, found the end\n    n +\n       ^");
    assert_eq!(refusal("n n"), "expected the end of the expression, found n\n    n n\n      ^");
    for (sql, message) in [
        (" ", "the expression is empty"),
        ("'open", "unterminated string"),
        ("uper(name)", "`uper` is not a function; did you mean `upper`?"),
        ("substr(name)", "`substr` takes 2 to 3 arguments, not 1"),
        ("size.new", "the STRUCT has no member `new`"),
        ("at + 1", "expected a number, but this is of type TIMESTAMP"),
        ("at > 1", "cannot compare TIMESTAMP and INT"),
        ("ok AND n", "expected a BOOLEAN"),
        ("CAST(n AS TIMESTAMP)", "use to_timestamp_seconds"),
        ("CAST(n AS STRNG)", "did you mean `string`?"),
        ("n = 'x'", r#""x" is not a valid DOUBLE"#),
        (r"name RLIKE '\d'", r"write `\\d`, which is `\\\\d` between TOML's double quotes"),
        ("name RLIKE '('", "is not a valid pattern: unclosed group"),
        ("name RLIKE name", "the pattern must be a constant string"),
        ("regexp_extract(name, 'a')", "the pattern has no group; add `, 0`"),
        ("regexp_extract(name, '(a)', 2)", "must be a group of the pattern"),
        ("n * 100Y", "`100Y` is not a number; use CAST"),
        ("1.5BD", "`1.5BD` is not a number"),
        ("from_unixtime(n / 1000)", "divide with `DIV`"),
        ("CAST('9999-12-31' AS TIMESTAMP) + INTERVAL 1 DAY", "outside the years 1 to 9999"),
        ("to_timestamp(name, '%F %T %Z')", "`%Z` names a zone"),
        ("to_timestamp(name, '%F %I:%M')", "use `%H`"),
        ("to_timestamp(name, 'yyyy-MM-dd hh:mm')", "use `HH`"),
        ("date_format(at, 'ss.S')", "written with `SSS`"),
        ("date_format(at, 'YYYY-MM')", "the year is `yyyy`"),
        ("count(*)", "combines rows"),
        ("(SELECT 1)", "is not supported"),
    ] {
        assert!(refusal(sql).contains(message), "{sql}: {}", refusal(sql));
    }
    let not_boolean = Condition::plan("name", &schema()).err().unwrap().to_string();
    assert!(not_boolean.starts_with("expected a BOOLEAN, such as a comparison, but this is of type STRING"));
}

#[test]
fn refuses_what_a_replay_would_not_repeat() {
    for sql in ["now()", "current_timestamp", "CURRENT_DATE", "unix_timestamp()", "rand()", "random()", "uuid()"] {
        assert!(refusal(sql).contains("when records are replayed"), "{}", refusal(sql));
    }
}

#[test]
fn works_up_to_its_limits_and_refuses_what_is_beyond() {
    let nested = |open: &str, close: &str, depth| format!("{}value{}", open.repeat(depth), close.repeat(depth));
    let plan = |sql: &str| Expression::plan(sql, &texts(&[]).columns.schema());
    for (open, close) in [("(", ")"), ("upper(", ")"), ("CAST(", " AS STRING)"), ("CASE ", " WHEN 'a' THEN 'b' END")] {
        assert!(plan(&nested(open, close, 50)).is_ok(), "{open}");
        assert!(plan(&nested(open, close, 2000)).is_err(), "{open}");
        assert!(plan(&nested(open, "", 45)).is_err(), "{open}");
    }
    for open in ["floor(", "position(", "INTERVAL ", "(SELECT ", "value IN (", "value[", "NOT ", "- ", "array<"] {
        assert!(plan(&nested(open, " ?(", 45)).is_err() && plan(&nested(open, " ?(", 4000)).is_err(), "{open}");
    }
    assert!(refusal(&format!("(SELECT 1{})", " UNION SELECT 1".repeat(4000))).contains("is not supported"));
    assert!(refusal(&format!("CAST(n AS INT{})", "[]".repeat(32_000))).starts_with("expected"));
    assert!(plan(&format!("CAST(value AS {}INT{})", "ARRAY<".repeat(9000), ">".repeat(9000))).is_err());
    let chain = Expression::plan(&format!("length(value){}", " + 1".repeat(245)), &texts(&[]).columns.schema());
    let sums = chain.unwrap().evaluate(&texts(&[Some("a")]), &mut Account::default()).unwrap();
    assert_eq!(sums.as_primitive::<arrow::datatypes::Int32Type>().value(0), 246);
    assert!(refusal(&format!("n{}", "+1".repeat(32_000))).contains("more than 250 operators deep"));
    assert!(refusal(&format!("n{}", " DIV 1".repeat(10_000))).contains("more than 250 operators deep"));
    assert!(refusal(&"n".repeat(70_000)).contains("longer than 64 KiB"));
    let list: Vec<String> = (0..5000).map(|n| n.to_string()).collect();
    assert!(Expression::plan(&format!("n IN ({})", list.join(",")), &schema()).is_ok());
}

#[test]
fn a_selection_names_its_fields() {
    let plan =
        |items: &[&str]| Selection::plan(&items.iter().map(|item| item.to_string()).collect::<Vec<_>>(), &schema());
    let selection = plan(&["`NAME`", "size.old", "NULL AS `a b`", "n / 2 Half", "_offset", "code"]).unwrap();
    let expected = "name STRING, old INT, `a b` STRING, Half DOUBLE, _offset BIGINT, code VARCHAR(3)";
    assert_eq!(selection.schema(), &parse_columns(expected).unwrap());
    assert_eq!(plan(&[" * "]).unwrap().schema(), &schema());
    let refusal = |items| plan(items).err().unwrap().to_string();
    assert!(refusal(&["*", "1 AS N"]).starts_with("two fields are named `N`"));
    assert!(refusal(&["n + 1"]).starts_with("this field needs a name"));
    assert_eq!(refusal(&[]), "name at least one field");

    let qualifiers = ["c:id", "c:ID"].map(|name| (name.to_owned(), "n".to_owned()));
    let named =
        Selection::of(qualifiers.map(|(name, sql)| (name, Expression::plan(&sql, &schema()).unwrap()))).unwrap();
    assert_eq!(named.schema().fields().iter().map(|field| field.name()).collect::<Vec<_>>(), ["c:id", "c:ID"]);
}

#[test]
fn most_keywords_can_be_fields_without_backticks() {
    for name in "type user timestamp date value key comment length count floor position interval end values".split(' ')
    {
        let input = parse_columns(&format!("`{name}` INT")).unwrap();
        for sql in [name.to_owned(), format!("{name} - 1 > 0"), format!("abs({name})"), format!("{name} IS NULL")] {
            assert_eq!(Expression::plan(&sql, &input).err().map(|error| error.to_string()), None);
        }
    }
}

#[test]
fn the_last_header_of_a_name_counts() {
    let mut records = RawBatchBuilder::default();
    records.push(RawRecord::default());
    records.push_header("hops", Some(b"1"));
    records.push_header("hops", Some(b"2"));
    let rows = Rows { source: records.finish(Partition::new("test", 0), 0..1).into(), ..texts(&[None]) };
    assert_eq!(show(&select(&["CAST(_headers['hops'] AS INT) AS hops"], &rows)), ["0 2"]);
}

#[test]
fn a_bare_field_is_not_copied() {
    let rows = texts(&[Some("a")]);
    let expression = Expression::plan("VALUE", &rows.columns.schema()).unwrap();
    let values = expression.evaluate(&rows, &mut Account::default()).unwrap();
    assert!(std::sync::Arc::ptr_eq(&values, rows.columns.column(0)));
}

#[test]
fn a_template_spells_timestamps_in_its_zone_and_knows_when_a_period_ends() {
    let rows = table_rows(1);
    let plan =
        |text| Template::plan(text, &rows.columns.schema()).unwrap().in_zone("Pacific/Auckland".parse().unwrap());
    let plain = |value: Option<&str>, out: &mut String| out.extend(value);
    assert_eq!(plan("{ts:%F %H} {dt:%F %H}").render(&rows, plain).unwrap().value(0), "2024-03-01 02 2024-01-31 00");
    for (text, end) in [
        ("{ts:%F}/{s}/{TS:%H}", "2024-02-29T14:00:00"),
        ("{ts:%Y/%m/%d}", "2024-03-01T11:00:00"),
        ("{ts:%G-%V}", "2024-03-03T11:00:00"),
        ("{ts:%Y}", "2024-12-31T11:00:00"),
        ("{ts:%m-%d}", "never"),
        ("{ts:%F/%I}", "never"),
        ("{ts:%Y/%H}", "never"),
        ("{ts:%Y-%d}", "never"),
        ("{ts:%F/%M}", "never"),
        ("{ts:%Y-%V}", "never"),
        ("{dt:%F}", "never"),
    ] {
        assert_eq!(plan(text).period_end("ts", "2024-02-29T13:05:09.5".parse().unwrap()), end.parse().ok(), "{text}");
    }
}

#[test]
fn a_template_escapes_values_and_nothing_else() {
    let rows = table_rows(1);
    let plan = |text| Template::plan(text, &rows.columns.schema());
    let bracket = |value: Option<&str>, out: &mut String| out.extend(["<", value.unwrap_or("?"), ">"]);
    let template = plan("{{{S}}}/{ts:%Y/%m-%d %H:%M}/{len.new}{nothing}{dt}_{_offset}").unwrap();
    let expected = "{<Hello World>}/<2024>/<02-29 13:05>/<25><?><2024-01-31>_<0>";
    assert_eq!((template.render(&rows, bracket).unwrap().value(0), template.constant()), (expected, None));
    assert_eq!(plan("a{{b}}").unwrap().constant(), Some("a{b}"));
    for (text, message) in [
        ("a{s", "a `{` in `a{s` has no partner"),
        ("a}", "a `}` in `a}` has no partner"),
        ("{prize}", "{prize}: there is no field `prize` here; did you mean `price`?"),
        ("{s:%Y}", "{s:%Y}: expected a DATE or a TIMESTAMP"),
        ("{ts:%Q}", "{ts:%Q}: `%Q` has a `%` that strftime does not know"),
        ("{ts:%z}", "{ts:%z}: `%z` asks for a zone"),
        ("{ts:yyyy}", "{ts:yyyy}: `yyyy` has no `%`"),
        ("{tags}", "{tags}: ARRAY<STRING> has no text"),
    ] {
        let refusal = plan(text).err().unwrap().to_string();
        assert!(refusal.starts_with(message), "{refusal}");
    }
}

#[test]
fn the_docs_name_every_function() {
    let docs = include_str!("../../../docs/reference/sql.md");
    let documented = |name: &&str| docs.contains(&format!("`{name}(")) || docs.contains(&format!("`{name}`"));
    assert_eq!(functions::names().filter(|name| !documented(name)).collect::<Vec<_>>(), [""; 0]);
}

/// Rows of many types, at and beyond the edges of each.
fn awkward_rows() -> Rows {
    let values = [
        "",
        "0",
        "-1",
        "3",
        "1.5",
        "-128",
        "2147483647",
        "-9223372036854775808",
        "9223372036854775807",
        "1e308",
        "NaN",
        "99999999999999999999999999999999999999",
        "-0.00000000000000000000000000000000000001",
        "é,東:x",
        "%\\",
        "true",
        "0000-01-01",
        "9999-12-31",
        "2262-04-11 23:47:16",
        "2016-12-31 23:59:60",
        r#"{"a":[1,{"a":"\ud800"}]}"#,
    ];
    let mut items = vec!["value AS s", "_value AS b", "split(value, ',') AS list", "str_to_map(value) AS map"];
    items.extend(["TRY_CAST(value AS TINYINT) AS t", "TRY_CAST(value AS INT) AS i", "TRY_CAST(value AS BIGINT) AS l"]);
    items.extend([
        "TRY_CAST(value AS FLOAT) AS f",
        "TRY_CAST(value AS DOUBLE) AS d",
        "TRY_CAST(value AS BOOLEAN) AS ok",
    ]);
    items.extend(["TRY_CAST(value AS DECIMAL(38,0)) AS wide", "TRY_CAST(value AS DECIMAL(38,38)) AS fine"]);
    items.extend(["TRY_CAST(value AS DATE) AS dt", "TRY_CAST(value AS TIMESTAMP) AS ts"]);
    items.push("if(value = '', NULL, named_struct('a', value)) AS pair");
    select(&items, &texts(&[&values.map(Some)[..], &[None]].concat()))
}

fn any_expression() -> impl Strategy<Value = String> {
    let fields = "s s s b list map t i l f d ok wide fine dt ts pair pair.a _headers";
    let constants =
        "NULL 0 1 -2 256 1.5 9223372036854775807 '' ',' '(a)|' '$.a[*].a' 'yyyy' 'month' 'UTC' TRUE array(1)";
    let leaves: Vec<&str> = fields.split(' ').chain(constants.split(' ')).collect();
    one_of(leaves).prop_map(str::to_owned).prop_recursive(2, 6, 3, |inner| {
        let operators: Vec<&str> = "+ - * / % DIV & = < <=> AND OR LIKE || IN".split(' ').collect();
        let types: Vec<&str> =
            "TINYINT BIGINT FLOAT DECIMAL(38,20) DECIMAL(2,1) BOOLEAN STRING BINARY DATE".split(' ').collect();
        let call = (one_of(functions::names().collect::<Vec<_>>()), prop::collection::vec(inner.clone(), 3));
        prop_oneof![
            6 => call.prop_map(|(name, args)| {
                let count = (0..=3).rfind(|&count| functions::find(name, count).is_ok()).unwrap();
                format!("{name}({})", args[..count].join(", "))
            }),
            3 => (inner.clone(), one_of(operators), inner.clone()).prop_map(|(a, op, b)| format!("({a} {op} ({b}))")),
            1 => (inner.clone(), one_of(types)).prop_map(|(value, to)| format!("CAST({value} AS {to})")),
            1 => (inner.clone(), inner).prop_map(|(parent, index)| format!("({parent})[{index}]")),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn a_row_fares_the_same_alone_as_in_a_batch(sql in any_expression()) {
        static ROWS: std::sync::LazyLock<Rows> = std::sync::LazyLock::new(awkward_rows);
        match Selection::plan(&[format!("{sql} AS result")], &ROWS.columns.schema()) {
            Err(refusal) => prop_assert_eq!(refusal.kind(), landfall_core::error::Kind::Setup),
            Ok(selection) => {
                let data_type: &DataType = selection.schema().field(0).data_type();
                prop_assert_eq!(parse_column("", &hive_type(data_type)).unwrap().data_type().clone(), data_type.clone());
                let (mut together, mut apart) = (Account::default(), Account::default());
                let batch = show(&selection.apply(&ROWS, &mut together).unwrap());
                let alone = |row| show(&selection.apply(&ROWS.slice(row..row + 1), &mut apart).unwrap());
                prop_assert_eq!(batch, (0..ROWS.len()).flat_map(alone).collect::<Vec<_>>());
                together.rejected.sort_by_key(|reject| reject.record);
                prop_assert_eq!(together.rejected, apart.rejected);
            }
        }
    }
}

#[test]
fn a_setting_names_a_field_only_in_its_sql_or_in_a_templates_hole() {
    for setting in ["_BEFORE.id = 1", "`_before` IS NULL", "it's/--/{_before.day:%Y}"] {
        assert!(crate::names_field(setting, "_before"), "{setting}");
    }
    for setting in ["valid_before", "kind = '_before'", "/data/t_before/{_topic}"] {
        assert!(!crate::names_field(setting, "_before"), "{setting}");
    }
}
