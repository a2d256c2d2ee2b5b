//! Writes one Parquet file, and measures it for its manifest.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{ArrowPrimitiveType, Float32Type, Float64Type};
use landfall_core::error::{Error, Result};
use landfall_formats::file::{Columnar, FileEncoder, Stripes};
use landfall_formats::parquet::{ParquetWriter, cut, cut_upwards};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::layout::{Layout, Leaf, Measure};
use crate::iceberg::spec::{Literal, Metrics, Primitive};

/// It sets `metrics` when it finishes.
pub fn encoder(layout: &Arc<Layout>, metrics: Rc<OnceCell<Metrics>>) -> Result<Box<dyn FileEncoder>> {
    let file =
        ParquetWriter::new(layout.arrow.clone(), &layout.parquet, layout.properties.clone()).map_err(Error::setup)?;
    let nans = vec![0; layout.arrow.fields().len()];
    Ok(Box::new(Columnar::new(RowGroups { file, layout: layout.clone(), nans, metrics }, layout.row_group_bytes)))
}

struct RowGroups {
    file: ParquetWriter,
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
        self.file.held()
    }

    fn estimate(&self) -> usize {
        self.file.estimate()
    }

    fn end_stripe(&mut self) -> Result<Vec<u8>> {
        self.file.end_row_group().map_err(internal)
    }

    fn finish(self) -> Result<Vec<u8>> {
        let (rest, footer) = self.file.finish().map_err(internal)?;
        self.metrics.get_or_init(|| measure(&footer, &self.layout.leaves, &self.nans));
        Ok(rest)
    }
}

fn internal(error: impl std::fmt::Display) -> Error {
    Error::halt(format_args!("internal error: {error}"))
}

fn count_nans(values: &dyn Array) -> usize {
    fn count<T: ArrowPrimitiveType>(values: &dyn Array, is_nan: fn(T::Native) -> bool) -> usize {
        let Some(values) = values.as_primitive_opt::<T>() else { return 0 };
        values.values().iter().enumerate().filter(|&(row, &value)| is_nan(value) && values.is_valid(row)).count()
    }
    count::<Float32Type>(values, f32::is_nan) + count::<Float64Type>(values, f64::is_nan)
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
        let is_text = kind == Primitive::String;
        let length = if is_text || kind == Primitive::Binary { length } else { usize::MAX };
        lowers.extend(least.map(|least| (id, cut(&least.to_bytes(kind), is_text, length).to_vec())));
        let upper = greatest.and_then(|greatest| cut_upwards(&greatest.to_bytes(kind), is_text, length));
        uppers.extend(upper.map(|upper| (id, upper)));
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
