//! What may be done with a resource, in Apache Ranger's words.

use std::collections::BTreeSet;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Consume,
    Publish,
    Describe,
    DescribeConfigs,
    Read,
    Write,
    Execute,
    Select,
    Query,
    Update,
    Alter,
    Create,
}

pub type Accesses = BTreeSet<Access>;

pub fn list(accesses: impl IntoIterator<Item = Access>) -> String {
    Vec::from_iter(accesses.into_iter().map(|access| access.to_string())).join(", ")
}

impl fmt::Display for Access {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DescribeConfigs => formatter.write_str("describe_configs"),
            one_word => formatter.write_str(&format!("{one_word:?}").to_lowercase()),
        }
    }
}
