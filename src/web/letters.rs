//! The latest dead letters, to be paged, filtered and grouped by reason. Their store is read only while someone looks.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use landfall_api::task_name::TaskName;
use landfall_core::error::{Error, Result};
use landfall_core::sync::lock;
use landfall_engine::run::Run;
use landfall_engine::run::letter_feed::LetterFeed;
use landfall_engine::run::samples::Sample;
use regex::{Captures, Regex, RegexBuilder};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::monitor::Monitor;
use super::status::Standing;

const KEPT: usize = 2000;
const PAGE: usize = 10;
const MOST_GROUPS: usize = 20;
const LONGEST_READ: Duration = Duration::from_secs(120);
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
/// The store is read this often though no commit has told of a new letter.
const LONGEST_PAUSE: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Letters {
    wanted: Notify,
    stored: Mutex<Stored>,
}

#[derive(Default)]
struct Stored {
    /// The oldest first.
    letters: VecDeque<Letter>,
    /// Of the latest read, once there has been one.
    outcome: Option<Result<()>>,
    is_partial: bool,
}

struct Letter {
    sample: Sample,
    pattern: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    /// In the reason, the component, the key, the value or `partition @ offset`, in any case.
    text: String,
    component: Option<String>,
    /// That of a group.
    pattern: Option<String>,
    /// Leaves out letters with higher numbers, so that pages hold still while more arrive.
    until: Option<u64>,
    /// From 0.
    page: usize,
}

#[derive(Default, Serialize)]
pub struct Page {
    /// If not, these are the samples of what this process has rejected.
    is_stored: bool,
    /// Some letters are in files that cannot be read yet. This process's samples stand in for them.
    is_partial: bool,
    /// Why the store is of no use now.
    trouble: Option<String>,
    kept: usize,
    /// The highest number of all.
    latest: u64,
    /// Of the letters that have the text; the largest first.
    groups: Vec<Group>,
    matching: usize,
    /// No further than the last.
    page: usize,
    pages: usize,
    /// The latest first.
    letters: Vec<Sample>,
}

#[derive(Serialize)]
struct Group {
    component: String,
    pattern: String,
    count: usize,
    last_at: i64,
}

impl Letters {
    pub async fn follow(&self, run: &Run, monitor: &Monitor) -> Infallible {
        let (mut feed, mut number) = (LetterFeed::default(), 0);
        let committed = || monitor.standings().iter().map(Standing::letters).fold(0, u64::saturating_add);
        loop {
            self.wanted.notified().await;
            let (began, before) = (Instant::now(), committed());
            let new = timeout(LONGEST_READ, feed.read_new(&run.topology, KEPT)).await;
            let new = new.unwrap_or_else(|_| Err(Error::outage("the store did not answer in time")));
            {
                let Stored { letters, outcome, is_partial } = &mut *lock(&self.stored);
                *is_partial = feed.is_partial;
                *outcome = Some(new.map(|new| {
                    for sample in new {
                        number += 1;
                        letters.push_back(Letter::new(Sample { number, ..sample }));
                    }
                    letters.drain(..letters.len().saturating_sub(KEPT));
                }));
            }
            // Under a flood of letters, reading them takes no more than a fifth of the time.
            sleep((4 * began.elapsed()).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
            while committed() == before && began.elapsed() < LONGEST_PAUSE {
                sleep(SHORTEST_PAUSE / 2).await;
            }
        }
    }

    pub fn page(&self, run: &Run, filter: &Filter) -> Result<Page> {
        let mut tasks = run.topology.sinks.keys().filter(|name| TaskName::of(name).is_letters()).peekable();
        if tasks.peek().is_some() {
            self.wanted.notify_one();
        }
        let blocked = tasks.find_map(|name| run.meter(name).reading().blocked);
        let stored = lock(&self.stored);
        let trouble = match (blocked, &stored.outcome) {
            (Some(fault), _) => Some(fault.message),
            (None, Some(Err(error))) => Some(error.to_string()),
            (None, Some(Ok(()))) => {
                let Stored { letters, is_partial, .. } = &*stored;
                let later = if *is_partial { stored.later(run.samples.rejects(0)) } else { Vec::new() };
                let page = filter.apply(letters.iter().chain(&later).collect())?;
                return Ok(Page { is_stored: true, is_partial: *is_partial, ..page });
            }
            (None, None) => None,
        };
        let samples = Vec::from_iter(run.samples.rejects(0).into_iter().map(Letter::new));
        Ok(Page { trouble, ..filter.apply(samples.iter().collect())? })
    }
}

impl Stored {
    /// The samples that come after the letters of their component and partition, numbered on from those.
    fn later(&self, mut samples: Vec<Sample>) -> Vec<Letter> {
        for Letter { sample: stored, .. } in &self.letters {
            samples.retain(|own| {
                own.offset > stored.offset || own.partition != stored.partition || own.component != stored.component
            });
        }
        let numbers = self.letters.back().map_or(0, |last| last.sample.number) + 1..;
        samples.into_iter().zip(numbers).map(|(sample, number)| Letter::new(Sample { number, ..sample })).collect()
    }
}

impl Letter {
    fn new(sample: Sample) -> Self {
        Self { pattern: pattern(sample.reason.as_deref().unwrap_or_default()), sample }
    }

    fn has(&self, text: &Regex) -> bool {
        let Sample { component, partition, offset, fields, reason, .. } = &self.sample;
        let place = format!("{partition} @ {offset}");
        fields.values().flatten().chain(reason).chain([component, &place]).any(|own| text.is_match(own))
    }
}

impl Filter {
    /// `all` has the oldest first.
    fn apply(&self, all: Vec<&Letter>) -> Result<Page> {
        let text = RegexBuilder::new(&regex::escape(self.text.trim())).case_insensitive(true).build();
        let text = text.map_err(|_| Error::setup("text: it is too long"))?;
        let (mut groups, mut matching) = (BTreeMap::<(&str, &str), (usize, i64)>::new(), Vec::new());
        for Letter { sample, pattern } in all.iter().copied().rev().filter(|letter| letter.has(&text)) {
            let (count, last_at) = groups.entry((&sample.component, pattern)).or_insert((0, sample.at));
            (*count, *last_at) = (*count + 1, sample.at.max(*last_at));
            if self.component.as_ref().is_none_or(|component| *component == sample.component)
                && self.pattern.as_ref().is_none_or(|wanted| wanted == pattern)
                && self.until.is_none_or(|until| sample.number <= until)
            {
                matching.push(sample);
            }
        }
        let mut groups = Vec::from_iter(groups.into_iter().map(|((component, pattern), (count, last_at))| Group {
            component: component.to_owned(),
            pattern: pattern.to_owned(),
            count,
            last_at,
        }));
        groups.sort_by_key(|group| Reverse(group.count));
        groups.truncate(MOST_GROUPS);
        let pages = matching.len().div_ceil(PAGE);
        let page = self.page.min(pages.saturating_sub(1));
        Ok(Page {
            kept: all.len(),
            latest: all.last().map_or(0, |letter| letter.sample.number),
            groups,
            matching: matching.len(),
            page,
            pages,
            letters: matching.into_iter().skip(page * PAGE).take(PAGE).cloned().collect(),
            ..Page::default()
        })
    }
}

/// A reason without what differs from record to record: values and numbers. The names of fields and types stay.
fn pattern(reason: &str) -> String {
    static PARTS: LazyLock<Regex> = LazyLock::new(|| {
        let kept = r"\b(?:field|column) `[^`]*`|\w\(\d+(?:, ?\d+)?\)|UTF-\d+";
        Regex::new(&format!(r#"({kept})|`[^`]*`|"[^"]*"|\b\d+(?:\.\d+)*\b"#)).expect("the expression is valid")
    });
    PARTS
        .replace_all(reason, |part: &Captures<'_>| part.get(1).map_or("…", |kept| kept.as_str()).to_owned())
        .into_owned()
}

#[cfg(test)]
mod tests {
    use landfall_core::record::Partition;

    use super::*;

    #[test]
    fn reasons_that_differ_only_in_values_share_a_pattern() {
        for (reason, expected) in [
            (
                "field `n1`: `1.5` does not fit int: it has a fraction",
                "field `n1`: … does not fit int: it has a fraction",
            ),
            ("field `v`: `a b` does not fit decimal(10,2)", "field `v`: … does not fit decimal(10,2)"),
            ("invalid UTF-8 at byte 17, after \"x 1\"", "invalid UTF-8 at byte …, after …"),
        ] {
            assert_eq!(pattern(reason), expected);
        }
    }

    #[test]
    fn letters_are_filtered_grouped_and_paged() {
        let letter = |number: u64| {
            let field = if number.is_multiple_of(5) { "a" } else { "b" };
            Letter::new(Sample {
                number,
                at: number as i64,
                component: "spout".to_owned(),
                partition: Partition::new("t", 0),
                offset: number as i64,
                fields: [("value".to_owned(), Some(format!("É({number})")))].into(),
                reason: Some(format!("field `{field}`: `{number}` is wrong")),
            })
        };
        let all = Vec::from_iter((1..=25).map(letter));
        let numbers = |filter: Filter| {
            Vec::from_iter(filter.apply(all.iter().collect()).unwrap().letters.iter().map(|it| it.number))
        };
        let page = Filter::default().apply(all.iter().collect()).unwrap();
        assert_eq!((page.matching, page.pages, page.latest), (25, 3, 25));
        assert_eq!(Vec::from_iter(page.groups.iter().map(|group| (group.count, group.last_at))), [(20, 24), (5, 25)]);
        let pattern = Some(page.groups[1].pattern.clone());
        assert_eq!(numbers(Filter { pattern, ..Filter::default() }), [25, 20, 15, 10, 5]);
        assert_eq!(numbers(Filter { page: usize::MAX, ..Filter::default() }), [5, 4, 3, 2, 1]);
        assert_eq!(numbers(Filter { page: 1, until: Some(12), ..Filter::default() }), [2, 1]);
        assert_eq!(numbers(Filter { text: " é(7) ".to_owned(), ..Filter::default() }), [7]);
        assert_eq!(numbers(Filter { text: "t/0 @ 13".to_owned(), ..Filter::default() }), [13]);
        assert!(numbers(Filter { component: Some("other".to_owned()), ..Filter::default() }).is_empty());
    }
}
