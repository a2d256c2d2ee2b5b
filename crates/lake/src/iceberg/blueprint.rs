//! The table that `create` makes.

use std::collections::BTreeMap;
use std::time::Duration;

use arrow::datatypes::Schema;
use landfall_core::config::{Interval, Size};
use landfall_core::error::{Error, Locate, Result, suggest};

use super::catalog::NewTable;
use super::config::Config;
use super::data::new_fields;
use super::spec::{self, PartitionField, PartitionSpec, Primitive, Transform};

/// The property by which a table says that landfall may look after it.
pub const MAINTAIN: &str = "landfall.maintain";
/// Every commit writes the metadata anew, with all snapshots. Iceberg's own five days of them would make it megabytes.
const KEPT_COMMITS: u32 = 500;
const SHORTEST_HISTORY: Duration = Duration::from_secs(300);
const LONGEST_HISTORY: Duration = Duration::from_secs(5 * 86_400);

/// `key` is the primary key's indices among `fields`, if the table mirrors changes.
pub fn blueprint(config: &Config, fields: &Schema, key: &[usize]) -> Result<NewTable> {
    let mut schema = spec::Schema::new(new_fields(fields.fields(), &mut 0).at("fields")?);
    key.iter().for_each(|&index| schema.fields[index].required = true);
    let is_exact =
        |&index: &usize| !matches!(schema.fields[index].primitive(), Some(Primitive::Float | Primitive::Double));
    if !key.is_empty() && key.iter().all(is_exact) {
        let ids = key.iter().map(|&index| schema.fields[index].id).collect();
        schema.rest.insert("identifier-field-ids".to_owned(), ids);
    }

    let history = config.commit_interval.0.saturating_mul(KEPT_COMMITS).clamp(SHORTEST_HISTORY, LONGEST_HISTORY);
    let spelled = |(key, value): (&String, &String)| {
        Ok((key.clone(), spell(key, value.trim()).map_err(Error::setup).at(format_args!("properties.{key}"))?))
    };
    let mut properties = config.properties.iter().map(spelled).collect::<Result<BTreeMap<_, _>>>()?;
    for (key, value) in [
        (MAINTAIN, "true"),
        ("commit.manifest.min-count-to-merge", if key.is_empty() { "20" } else { "3" }),
        ("history.expire.max-snapshot-age-ms", &history.as_millis().to_string()),
        ("write.metadata.delete-after-commit.enabled", "true"),
        ("write.parquet.compression-codec", "zstd"),
        ("write.target-file-size-bytes", &(128 << 20).to_string()),
    ] {
        properties.entry(key.to_owned()).or_insert_with(|| value.to_owned());
    }
    if let Some(version) = properties.remove("format-version").filter(|version| version.trim() != "2") {
        return Err(Error::setup(format_args!(
            "properties: landfall writes only format version 2, and not version {version}"
        )));
    }
    let location = config.location.as_ref().map(|location| location.trim().trim_end_matches('/').to_owned());
    if let Some(path) = location.as_ref().filter(|location| !location.contains(":/")) {
        return Err(Error::setup(format_args!(
            "location: `{path}` names no store; start it with hdfs://, s3:// or file:///"
        )));
    }
    Ok(NewTable {
        spec: partition_spec(&config.partitioned_by, &schema).at("partitioned_by")?,
        schema,
        properties,
        location,
    })
}

/// A property's value as other engines read it. Times and sizes may have units, as everywhere in the TOML.
fn spell(key: &str, value: &str) -> Result<String, String> {
    let (number, lower) = (value.parse::<u64>().ok().filter(|&number| number <= i64::MAX as u64), value.to_lowercase());
    let one_of = |known: &[&str]| {
        known.contains(&lower.as_str()).then(|| lower.clone()).ok_or(format!("write `{}`", known.join("` or `")))
    };
    let is_icebergs = ["write.", "commit.", "history.", "read.", "gc.", "engine.", "landfall."]
        .iter()
        .any(|start| key.starts_with(start));
    match key.rsplit(['.', '-']).next().filter(|_| is_icebergs) {
        Some("ms") if number.is_none() => Ok(value.parse::<Interval>()?.0.as_millis().to_string()),
        Some("bytes") if number.is_none() => Ok(value.parse::<Size>()?.0.to_string()),
        Some("keep" | "merge" | "max") if number.is_none() => Err(format!("`{value}` is not a whole number")),
        Some("enabled" | "maintain") => one_of(&["true", "false"]),
        _ if key == "write.parquet.compression-codec" => one_of(&["zstd", "snappy", "gzip", "uncompressed"]),
        _ if key == "write.format.default" => one_of(&["parquet"]),
        _ => Ok(value.to_owned()),
    }
}

fn partition_spec(items: &[String], schema: &spec::Schema) -> Result<PartitionSpec> {
    let (mut fields, scalars) = (Vec::<(PartitionField, Transform)>::new(), schema.scalars());
    for (field_id, item) in (1000..).zip(items) {
        let (transform, column) = parse(item).ok_or_else(|| {
            Error::setup(format_args!(
                "`{item}` is no field, year(field), month(field), day(field), hour(field), bucket(N, field) or truncate(N, field)"
            ))
        })?;
        let Some((name, _, source)) = scalars.iter().find(|(name, ..)| name.to_lowercase() == column.to_lowercase())
        else {
            let known = suggest(&column, scalars.iter().map(|(name, ..)| name.as_str()));
            return Err(Error::setup(format_args!(
                "`{column}` is none of the sink's fields that hold one value; {known}"
            )));
        };
        if source.primitive().and_then(|kind| transform.result(kind)).is_none() {
            return Err(Error::setup(format_args!(
                "`{item}`: Iceberg has no {transform} of {}; CAST the field in `fields`",
                source.kind
            )));
        }
        let name = match transform {
            Transform::Identity => name.clone(),
            Transform::Bucket(_) => format!("{name}_bucket"),
            Transform::Truncate(_) => format!("{name}_trunc"),
            Transform::Void => format!("{name}_null"),
            unit => format!("{name}_{unit}"),
        };
        let is_time =
            |transform| matches!(transform, Transform::Year | Transform::Month | Transform::Day | Transform::Hour);
        let repeats = |(other, own): &(PartitionField, Transform)| {
            other.name == name || (other.source_id == source.id && is_time(*own) && is_time(transform))
        };
        if fields.iter().any(repeats) {
            return Err(Error::setup(format_args!(
                "`{item}`: an earlier item has that field in the same way; keep the finer one"
            )));
        } else if transform != Transform::Identity
            && schema.fields.iter().any(|field| field.name.eq_ignore_ascii_case(&name))
        {
            return Err(Error::setup(format_args!(
                "`{item}` would be called `{name}`, as a field is; rename that in `fields`"
            )));
        }
        let field = PartitionField {
            name,
            transform: transform.to_string(),
            source_id: source.id,
            field_id,
            rest: Default::default(),
        };
        fields.push((field, transform));
    }
    Ok(PartitionSpec { spec_id: 0, fields: fields.into_iter().map(|(field, _)| field).collect() })
}

/// Spark puts the number first, and Trino last.
fn parse(item: &str) -> Option<(Transform, String)> {
    let item = item.trim();
    let (transform, column) = match item.strip_suffix(')').and_then(|call| call.split_once('(')) {
        None => (Transform::Identity, item),
        Some((name, arguments)) => match arguments.split_once(',') {
            None => (Transform::new(name, None)?, arguments),
            Some((first, second)) => [(first, second), (second, first)]
                .into_iter()
                .find_map(|(number, column)| Some((Transform::new(name, Some(number))?, column)))?,
        },
    };
    Some((transform, column.trim().replace('`', "")))
}

#[cfg(test)]
mod tests {
    use landfall_core::record::schema::parse_columns;

    use super::*;

    #[test]
    fn a_property_is_stored_as_java_reads_it_or_refused() {
        assert_eq!(spell("history.expire.max-snapshot-age-ms", "7d").unwrap(), "604800000");
        assert_eq!(spell("write.target-file-size-bytes", "512 MiB").unwrap(), "536870912");
        assert_eq!(spell("owner.max", "Ada").unwrap(), "Ada");
        for (key, value) in
            [("gc.enabled", "no"), ("write.parquet.compression-codec", "lz4"), ("commit.retry.min-wait-ms", "soon")]
        {
            assert!(spell(key, value).is_err(), "{key}");
        }
    }

    #[test]
    fn partitions_are_read_as_spark_and_trino_spell_them() {
        let fields =
            parse_columns("id BIGINT, `At` TIMESTAMP, s STRUCT<city: STRING>, l ARRAY<INT>, id_trunc INT").unwrap();
        let schema = spec::Schema::new(new_fields(fields.fields(), &mut 0).unwrap());
        let spec = |items: &str| match partition_spec(&Vec::from_iter(items.split(';').map(str::to_owned)), &schema) {
            Ok(spec) => {
                Vec::from_iter(spec.fields.iter().map(|field| format!("{} {}", field.name, field.transform))).join(";")
            }
            Err(error) => error.to_string(),
        };
        assert_eq!(spec(" DAYS( `at` ); bucket(id, 4);s.city"), "At_day day;id_bucket bucket[4];s.city identity");
        assert_eq!(spec("truncate( 2 ,S.City)"), "s.city_trunc truncate[2]");
        for (items, reason) in [
            ("day(id)", "has no day of long"),
            ("week(at)", "is no field, year"),
            ("bucket(0, id)", "is no field, year"),
            ("l", "none of the sink's fields"),
            ("day(at);hour(at)", "keep the finer"),
            ("truncate(9, id)", "rename that"),
        ] {
            assert!(spec(items).contains(reason), "{}", spec(items));
        }
    }
}
