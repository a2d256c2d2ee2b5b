//! Writes one Parquet file, and measures it for its manifest.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{Float32Type, Float64Type};
use landfall_core::error::{Error, Result};
use landfall_formats::file::{Columnar, FileEncoder, Stripes};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::layout::{Layout, Leaf, Measure};
use crate::iceberg::spec::{Literal, Metrics, Primitive};

/// It sets `metrics` when it finishes.
pub fn encoder(layout: &Arc<Layout>, metrics: Rc<OnceCell<Metrics>>) -> Result<Box<dyn FileEncoder>> {
    let options = ArrowWriterOptions::new()
        .with_properties(layout.properties.clone())
        .with_parquet_schema(layout.parquet.clone())
        .with_skip_arrow_metadata(true);
    let file = ArrowWriter::try_new_with_options(Vec::new(), layout.arrow.clone(), options).map_err(Error::setup)?;
    let nans = vec![0; layout.arrow.fields().len()];
    Ok(Box::new(Columnar::new(RowGroups { file, layout: layout.clone(), nans, metrics }, layout.row_group_bytes)))
}

struct RowGroups {
    file: ArrowWriter<Vec<u8>>,
    layout: Arc<Layout>,
    /// By column.
    nans: Vec<usize>,
    metrics: Rc<OnceCell<Metrics>>,
}

impl Stripes for RowGroups {
    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        self.nans.iter_mut().zip(rows.columns()).for_each(|(count, values)| *count += count_nans(values));
        self.file.write(rows).map_err(internal)
    }

    fn held(&self) -> usize {
        self.file.memory_size()
    }

    fn estimate(&self) -> usize {
        self.file.in_progress_size()
    }

    fn end_stripe(&mut self) -> Result<Vec<u8>> {
        self.file.flush().map_err(internal)?;
        self.file.sync().map_err(internal)?;
        Ok(std::mem::take(self.file.inner_mut()))
    }

    fn finish(mut self) -> Result<Vec<u8>> {
        let footer = self.file.finish().map_err(internal)?;
        self.metrics.get_or_init(|| measure(&footer, &self.layout.leaves, &self.nans));
        Ok(std::mem::take(self.file.inner_mut()))
    }
}

fn internal(error: impl std::fmt::Display) -> Error {
    Error::halt(format_args!("internal error: {error}"))
}

fn count_nans(values: &dyn Array) -> usize {
    let floats = values.as_primitive_opt::<Float32Type>().into_iter().flatten().flatten().map(f64::from);
    let doubles = values.as_primitive_opt::<Float64Type>().into_iter().flatten().flatten();
    floats.chain(doubles).filter(|value| value.is_nan()).count()
}

fn measure(footer: &ParquetMetaData, leaves: &[Leaf], nans: &[usize]) -> Metrics {
    let starts = footer.row_groups().iter().map(|group| group.column(0).byte_range().0 as i64);
    let mut metrics = Metrics { split_offsets: starts.collect(), ..Metrics::default() };
    let Metrics { counts: [sizes, values, nulls, nan_counts], bounds: [lowers, uppers], .. } = &mut metrics;
    for (index, &Leaf { id, kind, measure, column }) in
        leaves.iter().enumerate().filter(|(_, leaf)| leaf.measure != Measure::Nothing)
    {
        let chunks = || footer.row_groups().iter().map(|group| group.column(index));
        sizes.push((id, chunks().map(|chunk| chunk.compressed_size()).sum()));
        values.push((id, chunks().map(|chunk| chunk.num_values()).sum()));
        let null_count: Option<u64> = chunks().map(|chunk| chunk.statistics()?.null_count_opt()).sum();
        nulls.extend(null_count.map(|count| (id, count as i64)));
        let is_float = matches!(kind, Primitive::Float | Primitive::Double);
        nan_counts.extend(column.filter(|_| is_float).map(|column| (id, nans[column] as i64)));

        let Measure::Bounds(length) = measure else { continue };
        // A row group of nothing but nulls or NaNs has no range.
        let ranges = || {
            chunks()
                .filter_map(|chunk| range(chunk.statistics()?, kind))
                .filter(|ends| !ends.iter().any(Literal::is_nan))
        };
        let (least, greatest) = (ranges().map(|[least, _]| least).min(), ranges().map(|[_, greatest]| greatest).max());
        lowers.extend(least.map(|least| (id, cut(least.to_bytes(kind), kind, length))));
        uppers.extend(
            greatest.and_then(|greatest| cut_upwards(greatest.to_bytes(kind), kind, length)).map(|bound| (id, bound)),
        );
    }
    metrics
}

fn range(statistics: &Statistics, kind: Primitive) -> Option<[Literal<'_>; 2]> {
    fn ends<'a, T>(values: &'a ValueStatistics<T>, convert: impl Fn(&'a T) -> Literal<'a>) -> Option<[Literal<'a>; 2]> {
        Some([convert(values.min_opt()?), convert(values.max_opt()?)])
    }
    match statistics {
        Statistics::Boolean(values) => ends(values, |&value| Literal::Number(value.into())),
        Statistics::Int32(values) => ends(values, |&value| Literal::Number(value.into())),
        Statistics::Int64(values) => ends(values, |&value| Literal::Number(value.into())),
        Statistics::Float(values) => ends(values, |&value| Literal::float(value.into())),
        Statistics::Double(values) => ends(values, |&value| Literal::float(value)),
        Statistics::ByteArray(values) => ends(values, |value| Literal::Bytes(value.data().into())),
        Statistics::FixedLenByteArray(values) => match kind {
            Primitive::Decimal(..) => ends(values, |value| Literal::decimal(value.data())),
            _ => ends(values, |value| Literal::Bytes(value.data().into())),
        },
        Statistics::Int96(_) => None,
    }
}

fn cut(mut bound: Vec<u8>, kind: Primitive, length: usize) -> Vec<u8> {
    match kind {
        Primitive::String => String::from_iter(String::from_utf8_lossy(&bound).chars().take(length)).into(),
        Primitive::Binary => {
            bound.truncate(length);
            bound
        }
        _ => bound,
    }
}

/// `None` if no shorter value is as great.
fn cut_upwards(bound: Vec<u8>, kind: Primitive, length: usize) -> Option<Vec<u8>> {
    let mut start = cut(bound.clone(), kind, length);
    if start == bound {
        return Some(bound);
    } else if kind == Primitive::Binary {
        start.truncate(start.iter().rposition(|&byte| byte < u8::MAX)? + 1);
        *start.last_mut()? += 1;
        return Some(start);
    }
    let mut start = String::from_utf8(start).ok()?;
    loop {
        if let Some(next) = (start.pop()?..=char::MAX).nth(1) {
            start.push(next);
            return Some(start.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_upper_bound_is_rounded_up() {
        let text =
            |text: &str| cut_upwards(text.into(), Primitive::String, 2).map(|bound| String::from_utf8(bound).unwrap());
        assert_eq!([text("éa"), text("éab")], [Some("éa".into()), Some("éb".into())]);
        assert_eq!(text("a\u{d7ff}b").unwrap(), "a\u{e000}");
        assert_eq!([text("a\u{10ffff}b"), text("\u{10ffff}\u{10ffff}b")], [Some("b".into()), None]);
        let bytes = |bytes: &[u8]| cut_upwards(bytes.into(), Primitive::Binary, 2);
        assert_eq!([bytes(&[1, 255, 0]), bytes(&[255, 255, 0])], [Some(vec![2]), None]);
    }
}
