//! Arithmetic with Hive's result types. A zero divisor gives NULL; an overflow is a fault.

use Operator::{Add, Divide, Modulus, Multiply, Quotient, Remainder, Subtract};
use arrow::datatypes::DataType::{self, Decimal128, Float64, Int64, Null};
use arrow::datatypes::{Decimal128Type, Float64Type, Int64Type, i256};
use landfall_core::error::Result;

use crate::call::{Miss, Outcome};
use crate::cast::{cast, decimals, fit};
use crate::coerce;
use crate::node::Node;
use crate::types::{self, Digits};

#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    /// `pmod`: a remainder with the sign of the divisor.
    Modulus,
    /// `DIV`.
    Quotient,
}

impl Operator {
    fn divides(self) -> bool {
        !matches!(self, Add | Subtract | Multiply)
    }

    pub fn plan(self, left: Node, right: Node) -> Result<Node> {
        if self == Quotient {
            return self.on_integers(coerce::whole(left)?, coerce::whole(right)?);
        }
        let operand =
            |node: Node| if node.data_type == Null { cast(node, &DataType::Int8) } else { coerce::number(node) };
        let (left, right) = (operand(left)?, operand(right)?);
        match types::common(&left.data_type, &right.data_type).unwrap_or(Float64) {
            Decimal128(..) => self.on_decimals(exact(left)?, exact(right)?),
            _ if self == Divide => self.on_doubles(left, right),
            common if common.is_integer() => cast(self.on_integers(left, right)?, &common),
            common => cast(self.on_doubles(left, right)?, &common),
        }
    }

    fn on_integers(self, left: Node, right: Node) -> Result<Node> {
        Node::call(vec![cast(left, &Int64)?, cast(right, &Int64)?], Int64, move |call| {
            let (left, right) = (call.number::<Int64Type>(0), call.number::<Int64Type>(1));
            call.numbers::<Int64Type>(|row| {
                let (left, right) = (left(row), right(row));
                let result = match self {
                    Add => left.checked_add(right),
                    Subtract => left.checked_sub(right),
                    Multiply => left.checked_mul(right),
                    _ if right == 0 => return Err(Miss::Null),
                    Divide | Quotient => left.checked_div(right),
                    Remainder => Some(left.wrapping_rem(right)),
                    Modulus => {
                        Some(((i128::from(left.wrapping_rem(right)) + i128::from(right)) % i128::from(right)) as i64)
                    }
                };
                result.ok_or_else(|| format!("the result for {left} and {right} does not fit in BIGINT").into())
            })
        })
    }

    fn on_doubles(self, left: Node, right: Node) -> Result<Node> {
        Node::call(vec![cast(left, &Float64)?, cast(right, &Float64)?], Float64, move |call| {
            let (left, right) = (call.number::<Float64Type>(0), call.number::<Float64Type>(1));
            call.numbers::<Float64Type>(|row| {
                let (left, right) = (left(row), right(row));
                Ok(match self {
                    Add => left + right,
                    Subtract => left - right,
                    Multiply => left * right,
                    _ if right == 0.0 => return Err(Miss::Null),
                    Divide | Quotient => left / right,
                    Remainder => left % right,
                    Modulus => (left % right + right) % right,
                })
            })
        })
    }

    fn on_decimals(self, left: Node, right: Node) -> Result<Node> {
        let (a, b) = (Digits::of(&left.data_type), Digits::of(&right.data_type));
        let aligned = a.scale.max(b.scale);
        let (whole, scale) = match self {
            Add | Subtract => (a.whole.max(b.whole) + 1, aligned),
            Multiply => (a.whole + b.whole + 1, a.scale + b.scale),
            Divide | Quotient => (a.whole + b.scale, (a.scale + b.whole + b.scale + 1).max(6)),
            Remainder => (a.whole.min(b.whole), aligned),
            Modulus => (b.whole, aligned),
        };
        let returns = Digits { whole, scale }.data_type();
        let kept = Digits::of(&returns).scale;
        // The powers of ten that line the operands up, and the one that the result has too many.
        let [raise_left, raise_right, excess] = match self {
            Multiply => [0, 0, scale - kept],
            Divide | Quotient => [(kept + b.scale - a.scale).max(0), (a.scale - b.scale - kept).max(0), 0],
            _ => [aligned - a.scale, aligned - b.scale, aligned - kept],
        }
        .map(power_of_ten);
        let compute = move |left: i128, right: i128| {
            let left = i256::from_i128(left).checked_mul(raise_left)?;
            let right = i256::from_i128(right).checked_mul(raise_right)?;
            let result = match self {
                Add => left.checked_add(right)?,
                Subtract => left.checked_sub(right)?,
                Multiply => left.checked_mul(right)?,
                Divide | Quotient => divide_rounding(left, right),
                Remainder => left % right,
                Modulus => (left % right + right) % right,
            };
            divide_rounding(result, excess).to_i128()
        };
        Node::call(vec![left, right], returns.clone(), move |call| {
            let (left, right) = (call.number::<Decimal128Type>(0), call.number::<Decimal128Type>(1));
            decimals(call, &returns, |row| {
                if self.divides() && right(row) == 0 {
                    return Err(Miss::Null);
                }
                fit_result(compute(left(row), right(row)), &returns)
            })
        })
    }
}

/// [`fit`], for a computed value, whose overflow is a fault.
pub fn fit_result(unscaled: Option<i128>, to: &DataType) -> Outcome<i128> {
    fit(unscaled, to).ok_or_else(|| Miss::Fault(format!("the result does not fit in {}", types::name(to))))
}

/// An integer as a DECIMAL.
fn exact(node: Node) -> Result<Node> {
    let decimal = Digits::of(&node.data_type).data_type();
    cast(node, &decimal)
}

pub fn negate(node: Node) -> Result<Node> {
    let node = coerce::number(node)?;
    let returns = node.data_type.clone();
    match returns {
        Decimal128(..) => Node::call(vec![node], returns.clone(), move |call| {
            let unscaled = call.number::<Decimal128Type>(0);
            decimals(call, &returns, |row| Ok(unscaled(row).wrapping_neg()))
        }),
        _ => Multiply.plan(node, Node::literal(-1_i8)?),
    }
}

/// `&`, `|` or `^`. Sign extension commutes with each, so the result always fits the wider side's type.
pub fn bitwise(left: Node, combine: fn(i64, i64) -> i64, right: Node) -> Result<Node> {
    if let Some(other) = [&left, &right].into_iter().find(|side| !side.data_type.is_integer()) {
        return Err(coerce::mismatch("a whole number", other));
    }
    let returns = types::common(&left.data_type, &right.data_type).unwrap_or(Int64);
    let combined = Node::call(vec![cast(left, &Int64)?, cast(right, &Int64)?], Int64, move |call| {
        let (left, right) = (call.number::<Int64Type>(0), call.number::<Int64Type>(1));
        call.numbers::<Int64Type>(|row| Ok(combine(left(row), right(row))))
    });
    cast(combined?, &returns)
}

/// For an exponent of at most 76.
pub fn power_of_ten(exponent: i32) -> i256 {
    i256::from_i128(10).wrapping_pow(exponent as u32)
}

/// Rounds a half away from zero.
pub fn divide_rounding(dividend: i256, divisor: i256) -> i256 {
    if divisor == i256::ONE {
        return dividend;
    }
    let (quotient, rest) = (dividend / divisor, (dividend % divisor).wrapping_abs());
    if rest >= divisor.wrapping_abs() - rest { quotient + dividend.signum() * divisor.signum() } else { quotient }
}
