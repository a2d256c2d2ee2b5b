//! `landfall infer`

use crate::landfall;

#[test]
fn what_it_prints_reads_the_sample_but_for_the_lines_that_it_names() {
    let sample = "Loans of \u{1b}[2JMarch\r\n\r\nId;Amount;Due\r\n1;2.50;2026-03-01\r\n2;7;2026-04-01\r\n";
    let inferred = landfall("infer", "", sample);
    assert!(inferred.lines().contains(&"Amount DOUBLE,".to_owned()), "{}", inferred.out);
    assert!(inferred.err.starts_with("line 1 would be rejected: field `Id`"), "{}", inferred.err);
    assert_eq!((inferred.err.lines().count(), inferred.err.contains('\u{1b}')), (1, false));

    let pipeline =
        format!("name = 'p'\nsinks.t = {{ type = 'hive', table = 't' }}\n[spout]\ntopics = ['t']\n{}", inferred.out);
    let tried = landfall("try pipeline.toml", &pipeline, sample).lines();
    assert_eq!(tried[1..4], ["line Id Amount Due", "4 1 2.5 2026-03-01", "5 2 7.0 2026-04-01"]);
}

#[test]
fn an_endless_sample_is_cut_short_and_an_empty_one_refused() {
    let inferred = landfall("infer", "", "{\"n\":1}\n".repeat(100_000) + "{\"n\":\"text\"}");
    assert!(inferred.lines().contains(&"n BIGINT".to_owned()));
    assert_eq!(inferred.err, "only the first 100000 lines were read\n");
    assert_eq!(landfall("infer", "", "\n\n").complaint(), "error: the sample has no lines of UTF-8 text");
}

#[test]
fn a_sample_that_is_given_as_settings_gets_a_hint() {
    let hints = |suffix: &str| {
        let file = tempfile::NamedTempFile::with_suffix(suffix).unwrap();
        std::fs::write(&file, "{\"n\":1}").unwrap();
        landfall(&format!("infer {}", file.path().display()), "", "").complaint().contains("on standard input")
    };
    assert_eq!([".jsonl", ".toml"].map(hints), [true, false]);
}
