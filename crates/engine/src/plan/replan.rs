//! Where the columns follow the records, the bolts and sinks are planned anew for each topic and type of record.

use std::sync::Arc;

use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::FieldSource;
use landfall_core::record::changes::schema_after;
use landfall_core::sync::lock;

use super::build::check_apart;
use super::definition::{Components, PlannedBolt, UnplannedBolt, UnplannedSink};
use super::graph::Plan;
use super::node::Work;
use super::variant::Variant;
use crate::spout::Kind;

impl Plan {
    /// The same one for as long as `columns` is the same `Arc`. It fails if the pipeline does not fit them.
    pub(crate) fn variant(&self, Kind { topic, record_type }: Kind, columns: &SchemaRef) -> Result<Arc<Variant>> {
        let (key, mut planned) = ([topic.clone(), record_type.clone()], lock(&self.variants.planned));
        if let Some(known) = planned.get(&key).filter(|known| Arc::ptr_eq(&known.columns, columns)) {
            return Ok(known.clone());
        }
        let records = if record_type.is_empty() { "records".to_owned() } else { format!("`{record_type}` records") };
        let fields = beside_kafkas(columns);
        let works = self.works((self.variants.redefine)()?, &fields, &record_type);
        let works = works.at(format_args!("the {records} of {topic} do not fit"))?;
        let variant = Arc::new(Variant { topic, record_type, columns: columns.clone(), fields, works });
        planned.insert(key, variant.clone());
        Ok(variant)
    }

    /// The nodes are the spout, the bolts and the sinks, in the order of the TOML.
    fn works(
        &self,
        Components { bolts, sinks }: Components,
        fields: &SchemaRef,
        record_type: &str,
    ) -> Result<Vec<Work>> {
        let takes = |sink: &UnplannedSink| {
            sink.keys.record_types.as_ref().is_none_or(|names| names.iter().any(|name| is_type(name, record_type)))
        };
        let wanted = self.paths(self.sinks().zip(&sinks).filter(|(_, sink)| takes(sink)).map(|(node, _)| node));
        let mut works = vec![Work::Spout];
        let input = |works: &[Work]| {
            let input = &works[self.nodes[works.len()].input.unwrap_or(0)];
            wanted.contains(&works.len()).then(|| schema_after(input.schema().unwrap_or(fields), fields))
        };
        for (index, UnplannedBolt { kind, outline, plan, .. }) in bolts.into_iter().enumerate() {
            let planned = input(&works).map(|input| plan(&input)).transpose();
            works.push(match planned.map_err(|error| error.within(format_args!("bolts[{index}]")))? {
                Some(PlannedBolt::Pure(bolt)) => Work::Bolt { kind, bolt },
                Some(PlannedBolt::Async(bolt)) => Work::AsyncBolt { kind, bolt },
                Some(PlannedBolt::Stateful(_)) | None => Work::stand_in(kind, outline),
            });
        }
        for sink in sinks {
            let name = sink.name.clone();
            let work = self.sink_work(sink, input(&works).as_ref()).and_then(|work| {
                self.check_routes(self.nodes[works.len()].input.unwrap_or(0), &work)?;
                self.dead_letters.iter().try_for_each(|letters| check_apart(&*letters.sink, &name, &work))?;
                check_needs_no_watermark(work)
            });
            works.push(work.map_err(|error| error.within(format_args!("sinks.{name}")))?);
        }
        Ok(works)
    }
}

/// A record must not choose its own `_topic`, so a field of such a name gets a `_` at its end.
fn beside_kafkas(fields: &Schema) -> SchemaRef {
    let renamed = |field: &FieldRef| {
        let mut name = field.name().clone();
        if FieldSource::all(&Schema::empty()).any(|(_, kafkas)| kafkas.name().eq_ignore_ascii_case(&name)) {
            while FieldSource::find(&name, fields).is_ok() {
                name.push('_');
            }
        }
        field.as_ref().clone().with_name(name)
    };
    Arc::new(Schema::new_with_metadata(Vec::from_iter(fields.fields().iter().map(renamed)), fields.metadata().clone()))
}

/// A name may be given with its namespace, a table's as `database.table`, and either in any letter case.
fn is_type(name: &str, record_type: &str) -> bool {
    let is_it = |name: &str| name.eq_ignore_ascii_case(record_type);
    name.trim().rsplit('.').next().is_some_and(is_it)
        || is_it(&name.trim().replace(|c: char| !c.is_alphanumeric(), "_"))
}

fn check_needs_no_watermark(work: Work) -> Result<Work> {
    match work.sink().and_then(|sink| sink.watermark_key()) {
        Some(key) => Err(Error::setup(format_args!(
            "{key}: it needs the same columns in all topics, so list them in `spout.schema`"
        ))),
        None => Ok(work),
    }
}
