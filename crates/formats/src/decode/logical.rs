//! What a schema says that a number or some bytes stand for. This outranks the format's settings, which are for values
//! that have no such statement.

use apache_avro::{BigDecimal, Decimal};
use arrow::datatypes::{DataType, Decimal128Type, DecimalType};
use landfall_core::record::schema::TIMESTAMP;
use serde_json::Value;

use super::column::Column;
use super::fault::Fault;
use super::time::Epoch;

/// Debezium's record for a decimal whose scale varies: its `scale`, and its unscaled `value` as bytes.
pub const VARIABLE_DECIMAL: &str = "io.debezium.data.VariableScaleDecimal";

#[derive(Clone, Copy)]
pub enum Logical {
    /// So many units since 1970.
    Instant(Epoch),
    /// A time of day, or a duration.
    Span(Epoch),
    /// The unscaled number in two's complement, with its highest byte first.
    Decimal { scale: i64 },
}

impl Logical {
    /// By the name and the parameters of a Kafka Connect schema.
    pub fn of_connect(name: &Value, parameters: &Value) -> Option<Self> {
        Some(match name.as_str()? {
            "org.apache.kafka.connect.data.Date" | "io.debezium.time.Date" => Self::Instant(Epoch::Days),
            "org.apache.kafka.connect.data.Timestamp" | "io.debezium.time.Timestamp" => Self::Instant(Epoch::Millis),
            "io.debezium.time.MicroTimestamp" => Self::Instant(Epoch::Micros),
            "io.debezium.time.NanoTimestamp" => Self::Instant(Epoch::Nanos),
            "org.apache.kafka.connect.data.Time" | "io.debezium.time.Time" => Self::Span(Epoch::Millis),
            "io.debezium.time.MicroTime" | "io.debezium.time.MicroDuration" => Self::Span(Epoch::Micros),
            "io.debezium.time.NanoTime" | "io.debezium.time.NanoDuration" => Self::Span(Epoch::Nanos),
            "org.apache.kafka.connect.data.Decimal" => {
                Self::Decimal { scale: parameters["scale"].as_str()?.parse().ok()? }
            }
            _ => return None,
        })
    }

    pub fn unit(self) -> Option<Epoch> {
        match self {
            Self::Instant(unit) | Self::Span(unit) => Some(unit),
            Self::Decimal { .. } => None,
        }
    }
}

impl Column {
    /// A numeric column gets the count in the unit `wanted`, or else as it was written.
    #[inline(always)]
    pub fn push_count(&mut self, count: i64, written: Logical, wanted: Option<Epoch>) -> Result<(), Fault> {
        match (written, self.data_type()) {
            (Logical::Instant(unit) | Logical::Span(unit), &TIMESTAMP | DataType::Date32)
            | (Logical::Instant(unit), DataType::Utf8) => self.push_time(count.into(), unit),
            (Logical::Instant(unit) | Logical::Span(unit), _)
                if let Some(other) = wanted.filter(|&own| own != unit) =>
            {
                self.push_in_unit(count, unit, other)
            }
            _ => self.push_integer(count),
        }
    }

    fn push_in_unit(&mut self, count: i64, written: Epoch, wanted: Epoch) -> Result<(), Fault> {
        let nanos = i128::from(count) * written.nanos();
        if nanos % wanted.nanos() != 0 {
            let why = "it is finer than the newest version's unit; give the field as a TIMESTAMP in `schema`";
            return Err(self.misfit(&count.to_string(), why));
        }
        self.push_integer(nanos / wanted.nanos())
    }

    /// The bytes of a [`Logical::Decimal`]. A BINARY column gets them as they are.
    pub fn push_unscaled(&mut self, bytes: &[u8], scale: i64) -> Result<(), Fault> {
        if *self.data_type() == DataType::Binary {
            return self.push_bytes(bytes);
        }
        if let Some(unscaled) = self.fitting_decimal(bytes, scale) {
            self.push_fixed(unscaled);
            return Ok(());
        }
        let digits = Decimal::new(bytes).ok().filter(|_| !bytes.is_empty());
        let digits = digits.ok_or_else(|| self.misfit("", "its bytes are no decimal"))?;
        self.push_decimal(&BigDecimal::new(digits.into(), scale))
    }

    /// The unscaled number, if a DECIMAL column takes it as it is, which spares spelling it out.
    fn fitting_decimal(&self, bytes: &[u8], scale: i64) -> Option<i128> {
        let &DataType::Decimal128(precision, own) = self.data_type() else { return None };
        let (&first, rest) = bytes.split_first().filter(|_| bytes.len() <= size_of::<i128>())?;
        let unscaled = rest.iter().fold(i128::from(first as i8), |high, &byte| high << 8 | i128::from(byte));
        let fits = Decimal128Type::is_valid_decimal_precision(unscaled, precision);
        (fits && scale == i64::from(own) && !self.has_null_marks).then_some(unscaled)
    }

    pub fn push_decimal(&mut self, decimal: &BigDecimal) -> Result<(), Fault> {
        self.push_literal(&spell_decimal(decimal)?)
    }

    /// Bytes of which their schema says no more. Those of a number may happen to spell another in ASCII.
    pub fn push_opaque(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        match self.data_type() {
            DataType::Binary | DataType::Utf8 => self.push_bytes(bytes),
            _ => Err(self.misfit(&String::from_utf8_lossy(bytes), OPAQUE)),
        }
    }
}

pub fn spell_decimal(decimal: &BigDecimal) -> Result<String, Fault> {
    // Spelling out a number takes time that grows faster than its length.
    let (digits, scale) = decimal.as_bigint_and_scale();
    if digits.bits() > 3_322 || scale.unsigned_abs() > 1_000 {
        return Err(Fault::new("the decimal has more than 1000 digits"));
    }
    Ok(decimal.to_plain_string())
}

pub const OPAQUE: &str = "its schema says only that it is bytes; read it as BINARY or STRING";
