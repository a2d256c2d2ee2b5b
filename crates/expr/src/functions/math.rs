//! Functions on numbers.

use arrow::datatypes::DataType::{Decimal128, Float64, Int64};
use arrow::datatypes::{Decimal128Type, Float64Type, Int64Type, i256};
use landfall_core::error::{Error, Result};

use super::{Function, function, with_default};
use crate::arithmetic::{Operator, divide_rounding, fit_result, power_of_ten};
use crate::call::Miss;
use crate::cast::{cast, decimals};
use crate::coerce::{double, number, whole};
use crate::node::Node;
use crate::text;
use crate::types::{Digits, name};

pub const FUNCTIONS: &[Function] = &[
    function(&["abs"], &[number], |mut args| abs(args.remove(0))),
    function(&["acos"], &[double], |args| real(args, |x| (x.abs() <= 1.0).then(|| x.acos()))),
    function(&["asin"], &[double], |args| real(args, |x| (x.abs() <= 1.0).then(|| x.asin()))),
    function(&["atan"], &[double], |args| real(args, |x| Some(x.atan()))),
    function(&["ceil", "ceiling"], &[number], |args| integral(args, f64::ceil, |n, unit| -(-n).div_euclid(unit))),
    function(&["cos"], &[double], |args| real(args, |x| Some(x.cos()))),
    function(&["degrees"], &[double], |args| real(args, |x| Some(x.to_degrees()))),
    function(&["exp"], &[double], |args| real(args, |x| Some(x.exp()))),
    function(&["floor"], &[number], |args| integral(args, f64::floor, i128::div_euclid)),
    function(&["ln"], &[double], |args| real(args, |x| (x > 0.0).then(|| x.ln()))),
    function(&["log10"], &[double], |args| real(args, |x| (x > 0.0).then(|| x.log10()))),
    function(&["log2"], &[double], |args| real(args, |x| (x > 0.0).then(|| x.log2()))),
    function(&["pi"], &[], |_| Node::literal(std::f64::consts::PI)),
    function(&["pmod"], &[number, number], |mut args| Operator::Modulus.plan(args.remove(0), args.remove(0))),
    function(&["pow", "power"], &[double, double], power),
    function(&["radians"], &[double], |args| real(args, |x| Some(x.to_radians()))),
    function(&["round"], &[number, whole], round).optional(1),
    function(&["sign"], &[number], sign),
    function(&["sin"], &[double], |args| real(args, |x| Some(x.sin()))),
    function(&["sqrt"], &[double], |args| real(args, |x| (x >= 0.0).then(|| x.sqrt()))),
    function(&["tan"], &[double], |args| real(args, |x| Some(x.tan()))),
];

/// NULL outside the function's domain, as in Hive.
fn real(args: Vec<Node>, compute: impl Fn(f64) -> Option<f64> + Send + Sync + 'static) -> Result<Node> {
    Node::call(args, Float64, move |call| {
        let x = call.number::<Float64Type>(0);
        call.numbers::<Float64Type>(|row| compute(x(row)).ok_or(Miss::Null))
    })
}

/// Keeps the type, so the least value of an integer type has no answer.
fn abs(number: Node) -> Result<Node> {
    let returns = number.data_type.clone();
    let own = returns.clone();
    let magnitude = match returns {
        Decimal128(..) => Node::call(vec![number], returns.clone(), move |call| {
            let unscaled = call.number::<Decimal128Type>(0);
            decimals(call, &own, |row| Ok(unscaled(row).wrapping_abs()))
        }),
        _ if returns.is_integer() => {
            let least = i64::MIN >> (64 - 8 * returns.primitive_width().unwrap_or(8));
            Node::call(vec![whole(number)?], Int64, move |call| {
                let number = call.number::<Int64Type>(0);
                call.numbers::<Int64Type>(|row| match number(row) {
                    number if number == least => Err(format!("abs({number}) overflows {}", name(&own)).into()),
                    number => Ok(number.abs()),
                })
            })
        }
        _ => real(vec![double(number)?], |x| Some(x.abs())),
    };
    cast(magnitude?, &returns)
}

/// A whole number for a DECIMAL, and otherwise a DOUBLE.
fn sign(mut args: Vec<Node>) -> Result<Node> {
    let returns = if matches!(args[0].data_type, Decimal128(..)) { Decimal128(1, 0) } else { Float64 };
    cast(real(vec![double(args.remove(0))?], |x| Some(if x == 0.0 { 0.0 } else { x.signum() }))?, &returns)
}

fn power(args: Vec<Node>) -> Result<Node> {
    Node::call(args, Float64, |call| {
        let (base, exponent) = (call.number::<Float64Type>(0), call.number::<Float64Type>(1));
        call.numbers::<Float64Type>(|row| Ok(base(row).powf(exponent(row))))
    })
}

/// A DECIMAL stays one, and any other number becomes a BIGINT.
fn integral(mut args: Vec<Node>, of_double: fn(f64) -> f64, divide: fn(i128, i128) -> i128) -> Result<Node> {
    match &args[0].data_type {
        decimal @ Decimal128(..) => {
            let Digits { whole, scale } = Digits::of(decimal);
            let (returns, unit) = (Digits { whole: whole + 1, scale: 0 }.data_type(), 10_i128.pow(scale as u32));
            Node::call(args, returns.clone(), move |call| {
                let unscaled = call.number::<Decimal128Type>(0);
                decimals(call, &returns, |row| Ok(divide(unscaled(row), unit)))
            })
        }
        integer if integer.is_integer() => cast(args.remove(0), &Int64),
        _ => cast(real(vec![double(args.remove(0))?], move |x| Some(of_double(x)))?, &Int64),
    }
}

/// Rounds a half away from zero.
fn round(args: Vec<Node>) -> Result<Node> {
    let mut args = with_default(args, 1, 0_i64)?;
    let places = args[1].constant_whole().filter(|places| (-38..=38).contains(places));
    let places = places.ok_or_else(|| Error::setup("the second argument must be a constant from -38 to 38"))? as i8;
    let number = args.remove(0);
    let returns = number.data_type.clone();
    match returns {
        Decimal128(..) => round_decimal(number, places.into()),
        _ if returns.is_integer() => {
            cast(round_decimal(cast(number, &Digits::of(&returns).data_type())?, places.into())?, &returns)
        }
        _ => cast(round_float(number, places)?, &returns),
    }
}

fn round_decimal(number: Node, places: i32) -> Result<Node> {
    let Digits { whole, scale } = Digits::of(&number.data_type);
    if places >= scale {
        return cast(number, &Digits { whole, scale: places.min(38 - whole) }.data_type());
    }
    let returns = Digits { whole: whole + 1, scale: places.max(0) }.data_type();
    let (dropped, zeros) = (power_of_ten(scale - places), power_of_ten((-places).max(0)));
    Node::call(vec![number], returns.clone(), move |call| {
        let unscaled = call.number::<Decimal128Type>(0);
        decimals(call, &returns, |row| {
            let rounded = divide_rounding(i256::from_i128(unscaled(row)), dropped) * zeros;
            fit_result(rounded.to_i128(), &returns)
        })
    })
}

/// Goes by the digits that the number prints as, so that 1.005 rounds up as it does in Hive.
fn round_float(number: Node, places: i8) -> Result<Node> {
    Node::call(vec![number], Float64, move |call| {
        let source = &call.args[0].array;
        let mut digits = String::new();
        call.numbers::<Float64Type>(|row| {
            digits.clear();
            text::write(source, row, &mut digits);
            // What this leaves alone is not finite, or has no digits that far down.
            if let Some(rounded) = text::parse_decimal(&digits, places) {
                digits.clear();
                digits.extend([itoa::Buffer::new().format(rounded), "e", itoa::Buffer::new().format(-places)]);
            }
            digits.parse().map_err(|_| Miss::Null)
        })
    })
}
