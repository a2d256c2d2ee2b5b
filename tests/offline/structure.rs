//! The shape that `docs/internals/architecture.md` describes: which crate uses which, and that no files import
//! each other in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

fn entries(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn names(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

#[test]
fn each_crate_uses_those_that_the_manual_lists() {
    let manual = include_str!("../../docs/internals/architecture.md");
    for folder in entries("crates") {
        let name = folder.file_name().unwrap().to_str().unwrap();
        let row = manual.lines().find(|row| row.starts_with(&format!("| `{name}` |"))).expect(name);
        let manifest = fs::read_to_string(folder.join("Cargo.toml")).unwrap();
        let used = names(r"(?m)^landfall-(\w+)", manifest.split("[dev-dependencies]").next().unwrap());
        assert_eq!(used, names(r"`(\w+)`", row.rsplit('|').nth(1).unwrap()), "{name}");
    }
}

/// Adds the modules in and below `folder`, by their paths.
fn read_modules(folder: &Path, module: &str, sources: &mut BTreeMap<String, String>) {
    for path in entries(folder) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        if path.is_dir() {
            read_modules(&path, &format!("{module}::{name}"), sources);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let own = if matches!(name, "mod" | "lib") { module.to_owned() } else { format!("{module}::{name}") };
            sources.insert(own, fs::read_to_string(&path).unwrap());
        }
    }
}

/// The modules of its own crate that a module imports at its top. Those that hold it do not count, since they must
/// declare it.
fn imports(module: &str, sources: &BTreeMap<String, String>) -> BTreeSet<String> {
    let parent = module.rsplit_once("::").map_or("", |(parent, _)| parent);
    let mut found = BTreeSet::new();
    for import in names(r"(?m)^(?:pub )?use ((?:crate|super)::[^;]+);", &sources[module]) {
        let import = import.replacen("super", parent, usize::from(import.starts_with("super")));
        let (start, list) = import.split_once('{').unwrap_or(("", &import));
        for item in list.trim_end_matches('}').split(',') {
            let path = format!("{start}{}::", item.trim());
            found.extend(sources.keys().rfind(|known| path.starts_with(&format!("{known}::"))).cloned());
        }
    }
    found.retain(|other| !format!("{module}::").starts_with(&format!("{other}::")));
    found
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    for root in entries("crates").into_iter().chain([PathBuf::from(".")]) {
        let mut sources = BTreeMap::new();
        read_modules(&root.join("src"), "crate", &mut sources);
        let mut left = BTreeMap::from_iter(sources.keys().map(|module| (module, imports(module, &sources))));
        // What is on no circle can be taken away, from the bottom up.
        while let Some(&free) = left.keys().find(|module| left[*module].iter().all(|other| !left.contains_key(other))) {
            left.remove(free);
        }
        assert!(left.is_empty(), "in {root:?}, these are on a circle or import one: {left:#?}");
    }
}
