//! Writes a Parquet file from Arrow's columns. No I/O.
//!
//! The `parquet` crate writes the file's structure, and any column. Flat columns of numbers and strings are most of the
//! work, so [`chunk`] encodes those, in the same encodings and in a fraction of the crate's time.

mod bounds;
mod chunk;
mod codec;
mod hybrid;
#[cfg(test)]
mod tests;
mod values;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::errors::Result;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::SchemaDescriptor;

use self::bounds::Kind;
pub use self::bounds::{cut, cut_upwards};
use self::chunk::Chunk;

pub struct ParquetWriter {
    file: SerializedFileWriter<Vec<u8>>,
    schema: SchemaRef,
    /// Of the open row group, by column. It is empty until that has rows.
    columns: Vec<Column>,
}

enum Column {
    Flat(Box<Chunk>),
    Leaves(Vec<ArrowColumnWriter>),
}

/// The crate labels its dictionaries in a way that Impala reads only from version 4 on, so its flat columns get none.
/// Nested ones keep theirs, without which a list of tags is five times as large.
pub fn for_impala_3(
    properties: WriterPropertiesBuilder,
    schema: &SchemaRef,
    stored: &SchemaDescriptor,
) -> WriterPropertiesBuilder {
    stored.columns().iter().enumerate().fold(properties, |properties, (leaf, column)| {
        let data_type = schema.field(stored.get_column_root_idx(leaf)).data_type();
        match data_type.is_nested() || Kind::of(data_type, column.physical_type()).is_some() {
            true => properties,
            false => properties.set_column_dictionary_enabled(column.path().clone(), false),
        }
    })
}

impl ParquetWriter {
    /// `stored` has the types in which the columns of `schema` are stored.
    pub fn new(schema: SchemaRef, stored: &SchemaDescriptor, properties: WriterProperties) -> Result<Self> {
        let file = SerializedFileWriter::new(Vec::new(), stored.root_schema_ptr(), properties.into())?;
        Ok(Self { file, schema, columns: Vec::new() })
    }

    pub fn has_open_row_group(&self) -> bool {
        !self.columns.is_empty()
    }

    fn begin_row_group(&mut self) -> Result<()> {
        let (stored, number) = (self.file.schema_descr(), self.file.flushed_row_groups().len());
        let writers = ArrowRowGroupWriterFactory::new(&self.file, self.schema.clone()).create_column_writers(number)?;
        for (leaf, writer) in writers.into_iter().enumerate() {
            let index = stored.get_column_root_idx(leaf);
            if let Some(Column::Leaves(writers)) = self.columns.get_mut(index) {
                writers.push(writer);
                continue;
            }
            let flat = Chunk::new(self.schema.field(index).data_type(), stored.column(leaf), self.file.properties());
            self.columns.push(flat.map_or_else(|| Column::Leaves(vec![writer]), |chunk| Column::Flat(chunk.into())));
        }
        Ok(())
    }

    pub fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        if rows.num_rows() > 0 && !self.has_open_row_group() {
            self.begin_row_group()?;
        }
        for ((column, field), values) in self.columns.iter_mut().zip(self.schema.fields()).zip(rows.columns()) {
            match column {
                Column::Flat(chunk) => chunk.write(values)?,
                Column::Leaves(writers) => {
                    let leaves = compute_leaves(field, values)?;
                    writers.iter_mut().zip(&leaves).try_for_each(|(writer, leaf)| writer.write(leaf))?
                }
            }
        }
        Ok(())
    }

    /// The memory that the open row group takes.
    pub fn held(&self) -> usize {
        self.sum(Chunk::held, ArrowColumnWriter::memory_size)
    }

    /// Roughly what the open row group would take in the file, if its flat columns were not compressed.
    pub fn estimate(&self) -> usize {
        self.sum(Chunk::estimate, ArrowColumnWriter::get_estimated_total_bytes)
    }

    fn sum(&self, of_chunk: fn(&Chunk) -> usize, of_leaf: fn(&ArrowColumnWriter) -> usize) -> usize {
        let size = |column: &Column| match column {
            Column::Flat(chunk) => of_chunk(chunk),
            Column::Leaves(writers) => writers.iter().map(of_leaf).sum(),
        };
        self.columns.iter().map(size).sum()
    }

    /// Ends the open row group, if there is one, and returns the file's bytes since the last call.
    pub fn end_row_group(&mut self) -> Result<Vec<u8>> {
        self.append_row_group()?;
        self.file.flush()?;
        Ok(std::mem::take(self.file.inner_mut()))
    }

    /// Returns the rest of the file, and its footer.
    pub fn finish(mut self) -> Result<(Vec<u8>, ParquetMetaData)> {
        self.append_row_group()?;
        let footer = self.file.finish()?;
        Ok((std::mem::take(self.file.inner_mut()), footer))
    }

    fn append_row_group(&mut self) -> Result<()> {
        if !self.has_open_row_group() {
            return Ok(());
        }
        let size = self.estimate().min(self.held());
        self.file.inner_mut().reserve(size);
        let mut group = self.file.next_row_group()?;
        for column in self.columns.drain(..) {
            match column {
                Column::Flat(chunk) => chunk.finish().and_then(|(bytes, about)| group.append_column(&bytes, about))?,
                Column::Leaves(writers) => {
                    writers.into_iter().try_for_each(|writer| writer.close()?.append_to_row_group(&mut group))?
                }
            }
        }
        group.close().map(drop)
    }
}
