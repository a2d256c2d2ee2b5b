//! Every relative link in a Markdown file leads to a file and a heading that exist, and so does every page of the
//! manual that code and scripts mention.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::files_below;

static FENCE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?ms)^ *```.*?^ *```").unwrap());
static CODE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?s)``.+?``|`[^`]+`").unwrap());
static HEADING: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^#+ (.*)").unwrap());
/// Where a link leads, be it inline or defined on a line of its own.
static TARGET: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)\]\(([^)\s]+)[^)]*\)|^\[[^\]]+\]: (\S+)").unwrap());

fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "md")
}

/// As GitHub makes them. A heading that comes again gets a number.
fn anchors(page: &str) -> BTreeSet<String> {
    let mut anchors = BTreeSet::new();
    for heading in HEADING.captures_iter(&FENCE.replace_all(page, "")) {
        let words = TARGET.replace_all(heading[1].trim(), "").to_lowercase().replace(' ', "-");
        let plain = words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "");
        let (mut anchor, mut number) = (plain.clone(), 0);
        while !anchors.insert(anchor) {
            number += 1;
            anchor = format!("{plain}-{number}");
        }
    }
    anchors
}

fn relative_links(page: &str) -> Vec<String> {
    let prose = CODE.replace_all(&FENCE.replace_all(page, ""), "code").into_owned();
    let targets = TARGET.captures_iter(&prose).map(|link| link.extract::<1>().1[0].to_owned());
    targets.filter(|target| !target.contains(':')).collect()
}

/// `link` is followed from the file `from`.
fn leads_somewhere(from: &Path, link: &str) -> bool {
    let (path, anchor) = link.split_once('#').map_or((link, None), |(path, anchor)| (path, Some(anchor)));
    let path = if path.is_empty() { from.to_owned() } else { from.parent().unwrap().join(path) };
    match anchor {
        Some(anchor) => fs::read_to_string(path).is_ok_and(|page| anchors(&page).contains(anchor)),
        None => path.exists(),
    }
}

/// The project's files that are text.
fn texts() -> impl Iterator<Item = (PathBuf, String)> {
    files_below(Path::new(".")).into_iter().filter_map(|path| fs::read_to_string(&path).ok().map(|text| (path, text)))
}

#[track_caller]
fn assert_sound(links: &[(PathBuf, String)], follow: impl Fn(&Path, &str) -> bool, at_least: usize) {
    let broken = links.iter().filter(|(file, link)| !follow(file, link));
    let broken = String::from_iter(broken.map(|(file, link)| format!("{}: {link}\n", file.display())));
    assert!(broken.is_empty(), "these lead nowhere:\n{broken}");
    assert!(links.len() >= at_least, "only {} were found", links.len());
}

#[test]
fn every_link_leads_somewhere() {
    let mut links = Vec::new();
    for (page, text) in texts().filter(|(path, _)| is_markdown(path)) {
        links.extend(relative_links(&text).into_iter().map(|link| (page.clone(), link)));
    }
    assert_sound(&links, leads_somewhere, 300);
}

#[test]
fn every_page_that_code_mentions_exists() {
    let (mention, mut links) = (Regex::new(r"\bdocs/[\w/-]+\.md(#[\w-]+)?").unwrap(), Vec::new());
    for (file, text) in texts().filter(|(path, _)| !is_markdown(path)) {
        links.extend(mention.find_iter(&text).map(|found| (file.clone(), found.as_str().to_owned())));
    }
    assert_sound(&links, |_, link| leads_somewhere(Path::new("README.md"), link), 10);
}

#[test]
fn the_index_lists_every_page() {
    let index = Path::new("docs/README.md");
    let listed = relative_links(&fs::read_to_string(index).unwrap());
    for page in files_below(Path::new("docs")).iter().filter(|&path| is_markdown(path) && path != index) {
        assert!(listed.iter().any(|link| Path::new("docs").join(link) == *page), "{index:?} does not list {page:?}");
    }
}

#[test]
fn links_and_anchors_are_read_as_github_does() {
    let page = "# [`Exec`](a.md#b) it's on_time\n## Two\n```sh\n# no heading [or](link.md)\n```\n## Two\n\
                `m[0](1)` [far](https://example.org) ![picture](c.png \"title\")\n\n[defined]: d.md\n";
    assert_eq!(Vec::from_iter(anchors(page)), ["exec-its-on_time", "two", "two-1"]);
    assert_eq!(relative_links(page), ["a.md#b", "c.png", "d.md"]);
    let readme = Path::new("README.md");
    assert!(leads_somewhere(readme, "#landfall") && leads_somewhere(readme, "config"));
    assert!(!leads_somewhere(readme, "#nowhere") && !leads_somewhere(readme, "nowhere.md"));
}
