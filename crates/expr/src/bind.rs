//! From a syntax tree to a planned one: finds the fields, and checks and converts the types.

use arrow::datatypes::DataType::{Boolean, Null};
use arrow::datatypes::Schema;
use landfall_core::error::{Error, Result};
use landfall_core::record::FieldSource;
use landfall_core::record::schema::{max_chars, parse_column};
use landfall_core::record::text::shorten;
use sqlparser::ast::{
    AccessExpr, BinaryOperator, CaseWhen, CastKind, CeilFloorKind, DataType as SqlType, DateTimeField, Expr, Function,
    FunctionArg, FunctionArgExpr, FunctionArguments, Ident, Interval, Subscript, TrimWhereField, UnaryOperator,
};

use crate::arithmetic::{self, Operator, bitwise};
use crate::cast::{cast, try_cast};
use crate::compare::{between, comparable, compare};
use crate::functions::{self, Conversion, conditional, nested, time};
use crate::literal::literal;
use crate::logic::{self, not_if};
use crate::node::{Node, Step};
use crate::order::Comparison;
use crate::syntax::{self, Mistake};
use crate::{coerce, in_list};

/// Plans `tree` over rows of `input`, and puts the result through `convert`.
pub fn bind(tree: &Expr, input: &Schema, convert: Conversion) -> Result<Node, Mistake> {
    let mut binder = Binder { input, at_fault: None };
    binder.bind_as(tree, convert).map_err(|error| Mistake::new(error, binder.at_fault.unwrap_or(tree)))
}

pub fn field(name: &str, input: &Schema) -> Result<Node> {
    let (source, field) = FieldSource::find(name, input)?;
    Ok(Node::new(field.data_type().clone(), Step::Field(source)))
}

struct Binder<'a> {
    input: &'a Schema,
    /// The innermost part that failed.
    at_fault: Option<&'a Expr>,
}

impl<'a> Binder<'a> {
    fn bind_as(&mut self, tree: &'a Expr, convert: Conversion) -> Result<Node> {
        self.plan(tree).and_then(convert).inspect_err(|_| _ = self.at_fault.get_or_insert(tree))
    }

    fn bind(&mut self, tree: &'a Expr) -> Result<Node> {
        self.bind_as(tree, Ok)
    }

    fn bind_all(&mut self, trees: impl IntoIterator<Item = &'a Expr>) -> Result<Vec<Node>> {
        trees.into_iter().map(|tree| self.bind(tree)).collect()
    }

    fn plan(&mut self, tree: &'a Expr) -> Result<Node> {
        match tree {
            Expr::Nested(inner) => self.bind(inner),
            Expr::Identifier(name) => self.path(std::slice::from_ref(name)),
            Expr::CompoundIdentifier(path) => self.path(path),
            Expr::CompoundFieldAccess { root, access_chain } => {
                access_chain.iter().try_fold(self.bind(root)?, |node, access| self.access(node, access, tree))
            }
            Expr::Value(value) => literal(&value.value),
            Expr::TypedString(typed) => convert(literal(&typed.value.value)?, &typed.data_type, &CastKind::Cast),
            Expr::Cast { kind, expr, data_type, array: false, format: None } => {
                convert(self.bind(expr)?, data_type, kind)
            }
            Expr::UnaryOp { op, expr } => self.unary(op, expr, tree),
            Expr::BinaryOp { left, op, right } => self.binary(left, op, right),
            Expr::IsNull(inner) => self.call("isnull", [&**inner]),
            Expr::IsNotNull(inner) => self.call("isnotnull", [&**inner]),
            Expr::IsTrue(inner) => self.test(inner, true),
            Expr::IsNotTrue(inner) => not_if(true, self.test(inner, true)?),
            Expr::IsFalse(inner) => self.test(inner, false),
            Expr::IsNotFalse(inner) => not_if(true, self.test(inner, false)?),
            Expr::IsDistinctFrom(left, right) => self.compare(left, Comparison::Distinct, right),
            Expr::IsNotDistinctFrom(left, right) => self.compare(left, Comparison::NotDistinct, right),
            Expr::Between { expr, negated, low, high } => {
                not_if(*negated, between(self.bind_all([&**expr, low, high])?)?)
            }
            Expr::InList { expr, list, negated } => {
                not_if(*negated, in_list::plan(self.bind_all([&**expr].into_iter().chain(list))?)?)
            }
            Expr::Like { negated, any: false, expr, pattern, escape_char: None } => {
                not_if(*negated, self.call("like", [&**expr, pattern])?)
            }
            Expr::ILike { negated, any: false, expr, pattern, escape_char: None } => {
                not_if(*negated, self.call("ilike", [&**expr, pattern])?)
            }
            Expr::RLike { negated, expr, pattern, .. } => not_if(*negated, self.call("rlike", [&**expr, pattern])?),
            Expr::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            Expr::Function(function) => self.function(function, tree),
            _ => self.keyword_function(tree),
        }
    }

    /// The functions that have a syntax of their own.
    fn keyword_function(&mut self, tree: &'a Expr) -> Result<Node> {
        const PLAIN: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
        match tree {
            Expr::Ceil { expr, field } if *field == PLAIN => self.call("ceil", [&**expr]),
            Expr::Floor { expr, field } if *field == PLAIN => self.call("floor", [&**expr]),
            Expr::Extract { field, expr, .. } => self.call(&field.to_string().to_lowercase(), [&**expr]),
            Expr::Position { expr, r#in } => self.call("instr", [&**r#in, expr]),
            Expr::Substring { expr, substring_from, substring_for, .. } => {
                let start = substring_from.as_deref();
                self.call("substr", [Some(&**expr), start, start.and(substring_for.as_deref())].into_iter().flatten())
            }
            Expr::Trim { expr, trim_where, trim_what, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    Some(TrimWhereField::Both) | None => "trim",
                };
                let characters = trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                self.call(name, [&**expr].into_iter().chain(characters))
            }
            Expr::Interval(_) => Err(Error::setup("an INTERVAL can only follow a time and a `+` or a `-`")),
            _ => Err(unsupported(tree)),
        }
    }

    fn path(&self, path: &[Ident]) -> Result<Node> {
        let root = field(&syntax::name(&path[0]), self.input)?;
        path[1..].iter().try_fold(root, |node, member| nested::member(node, &syntax::name(member)))
    }

    fn access(&mut self, node: Node, access: &'a AccessExpr, tree: &Expr) -> Result<Node> {
        match access {
            AccessExpr::Dot(Expr::Identifier(member)) => nested::member(node, &syntax::name(member)),
            AccessExpr::Subscript(Subscript::Index { index }) => nested::element(node, self.bind(index)?),
            _ => Err(unsupported(tree)),
        }
    }

    fn unary(&mut self, operator: &UnaryOperator, operand: &'a Expr, tree: &Expr) -> Result<Node> {
        match operator {
            UnaryOperator::Not | UnaryOperator::BangNot => not_if(true, self.bind_as(operand, coerce::boolean)?),
            UnaryOperator::Plus => self.bind_as(operand, coerce::number),
            UnaryOperator::Minus => self.bind_as(operand, arithmetic::negate),
            UnaryOperator::BitwiseNot => bitwise(self.bind(operand)?, |a, b| a ^ b, Node::literal(-1_i8)?),
            _ => Err(unsupported(tree)),
        }
    }

    fn binary(&mut self, left: &'a Expr, operator: &BinaryOperator, right: &'a Expr) -> Result<Node> {
        use BinaryOperator as Sql;
        match (operator, right) {
            (Sql::Plus | Sql::Minus, Expr::Interval(interval)) => self.shift(left, interval, *operator == Sql::Minus),
            (Sql::Plus, _) => Operator::Add.plan(self.bind(left)?, self.bind(right)?),
            (Sql::Minus, _) => Operator::Subtract.plan(self.bind(left)?, self.bind(right)?),
            (Sql::Multiply, _) => Operator::Multiply.plan(self.bind(left)?, self.bind(right)?),
            (Sql::Divide, _) => Operator::Divide.plan(self.bind(left)?, self.bind(right)?),
            (Sql::Modulo, _) => Operator::Remainder.plan(self.bind(left)?, self.bind(right)?),
            (Sql::MyIntegerDivide, _) => Operator::Quotient.plan(self.bind(left)?, self.bind(right)?),
            (Sql::BitwiseAnd, _) => bitwise(self.bind(left)?, |a, b| a & b, self.bind(right)?),
            (Sql::BitwiseOr, _) => bitwise(self.bind(left)?, |a, b| a | b, self.bind(right)?),
            (Sql::BitwiseXor, _) => bitwise(self.bind(left)?, |a, b| a ^ b, self.bind(right)?),
            (Sql::StringConcat, _) => self.call("concat", [left, right]),
            (Sql::Eq, _) => self.compare(left, Comparison::Equal, right),
            (Sql::NotEq, _) => self.compare(left, Comparison::Unequal, right),
            (Sql::Lt, _) => self.compare(left, Comparison::Less, right),
            (Sql::LtEq, _) => self.compare(left, Comparison::AtMost, right),
            (Sql::Gt, _) => self.compare(left, Comparison::Greater, right),
            (Sql::GtEq, _) => self.compare(left, Comparison::AtLeast, right),
            (Sql::Spaceship, _) => self.compare(left, Comparison::NotDistinct, right),
            (Sql::And | Sql::Or, _) => {
                let sides = Box::new([self.bind_as(left, coerce::boolean)?, self.bind_as(right, coerce::boolean)?]);
                Ok(Node::new(Boolean, if *operator == Sql::And { Step::And(sides) } else { Step::Or(sides) }))
            }
            _ => Err(Error::setup(format_args!("the operator `{operator}` is not supported"))),
        }
    }

    fn compare(&mut self, left: &'a Expr, comparison: Comparison, right: &'a Expr) -> Result<Node> {
        compare(self.bind_all([left, right])?, comparison)
    }

    fn test(&mut self, inner: &'a Expr, truth: bool) -> Result<Node> {
        logic::is(self.bind_as(inner, coerce::boolean)?, truth)
    }

    fn shift(&mut self, time: &'a Expr, interval: &'a Interval, backwards: bool) -> Result<Node> {
        let (Some(unit), None) = (&interval.leading_field, &interval.last_field) else {
            return Err(Error::setup("an INTERVAL takes one unit; add one for each"));
        };
        let (time, amount) = (self.bind_as(time, coerce::moment)?, self.bind_as(&interval.value, coerce::whole)?);
        time::add_interval(time, if backwards { arithmetic::negate(amount)? } else { amount }, &unit.to_string())
    }

    fn case(&mut self, subject: Option<&'a Expr>, arms: &'a [CaseWhen], otherwise: Option<&'a Expr>) -> Result<Node> {
        let whens = arms.iter().map(|arm| &arm.condition);
        let (subject, whens) = match subject {
            None => (None, whens.map(|when| self.bind_as(when, coerce::boolean)).collect::<Result<_>>()?),
            Some(subject) => {
                let mut compared = comparable(self.bind_all([subject].into_iter().chain(whens))?)?;
                (Some(compared.remove(0)), compared)
            }
        };
        let mut results = self.bind_all(arms.iter().map(|arm| &arm.result))?;
        results.push(otherwise.map_or_else(|| Ok(Node::null(&Null)), |otherwise| self.bind(otherwise))?);
        conditional::case(subject, whens, results)
    }

    fn function(&mut self, function: &'a Function, tree: &Expr) -> Result<Node> {
        let listed = match &function.args {
            _ if function.over.is_some() || function.filter.is_some() => return Err(unsupported(tree)),
            FunctionArguments::None => &[][..],
            FunctionArguments::List(list) if list.duplicate_treatment.is_none() && list.clauses.is_empty() => {
                &list.args
            }
            _ => return Err(unsupported(tree)),
        };
        let name = function.name.to_string().replace('`', "").to_lowercase();
        functions::find(&name, listed.len())?;
        let args = listed.iter().map(|arg| match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(arg)) => Ok(arg),
            _ => Err(unsupported(tree)),
        });
        self.call(&name, args.collect::<Result<Vec<_>>>()?)
    }

    fn call(&mut self, name: &str, args: impl IntoIterator<Item = &'a Expr>) -> Result<Node> {
        let args: Vec<&Expr> = args.into_iter().collect();
        let function = functions::find(name, args.len())?;
        let args = args.into_iter().zip(function.conversions()).map(|(arg, convert)| self.bind_as(arg, convert));
        (function.plan)(args.collect::<Result<_>>()?)
    }
}

fn unsupported(tree: &Expr) -> Error {
    Error::setup(format_args!("`{}` is not supported in an expression", shorten(&tree.to_string(), 60)))
}

fn convert(node: Node, to: &SqlType, kind: &CastKind) -> Result<Node> {
    let to = parse_column("", &to.to_string())?;
    let convert = if matches!(kind, CastKind::TryCast | CastKind::SafeCast) { try_cast } else { cast };
    let node = convert(node, to.data_type())?;
    match max_chars(&to) {
        Some(chars) => {
            (functions::find("substr", 3)?.plan)(vec![node, Node::literal(1_i64)?, Node::literal(chars as i64)?])
        }
        None => Ok(node),
    }
}
