//! The guide to a secured cluster, word for word.

#[path = "../support/guide.rs"]
mod guide;

#[test]
fn secure_it() {
    guide::follow(include_str!("../../docs/guides/secure-it.md"), "payments");
}
