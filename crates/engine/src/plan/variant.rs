//! A plan's nodes for the records of one type in one topic, where the columns follow the records.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use arrow::datatypes::SchemaRef;
use landfall_api::sink::Part;

use super::definition::Redefine;
use super::node::Work;

pub struct Variant {
    pub topic: Arc<str>,
    /// Empty in a format that has no named types.
    pub record_type: Arc<str>,
    /// The spout's.
    pub columns: SchemaRef,
    /// The same, but with no name that one of Kafka's own fields has.
    pub fields: SchemaRef,
    /// By node of the plan.
    pub works: Vec<Work>,
}

impl Variant {
    pub fn part(&self, route: &str) -> Part {
        Part { topic: self.topic.clone(), record_type: self.record_type.clone(), route: route.to_owned() }
    }
}

pub struct Variants {
    pub(super) redefine: Box<Redefine>,
    /// The latest, by topic and type.
    pub(super) planned: Mutex<BTreeMap<[Arc<str>; 2], Arc<Variant>>>,
}

impl Variants {
    pub(super) fn new(redefine: Box<Redefine>) -> Self {
        Self { redefine, planned: Mutex::default() }
    }
}
