//! A planned expression, and its evaluation.
//!
//! Every step is told which rows are `wanted`. It gives a value for all rows, but only those of the
//! wanted rows mean anything, and only they can have faults. That is how CASE, AND, OR and COALESCE
//! guard their later parts, each row for itself.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{interleave, nullif};
use arrow::datatypes::{DataType, Int64Type};
use landfall_core::error::{Error, Result};
use landfall_core::record::{FieldSource, Reads, Rows};

use crate::call::{Call, Fault, Value};
use crate::constant::Literal;
use crate::order::Comparison;
use crate::three_valued::{connect, rows_where};

pub struct Node {
    pub data_type: DataType,
    step: Step,
    /// Whether it is a `concat` of bytes.
    pub joins_bytes: bool,
    /// Whether it is the NOT of its one argument.
    pub is_not: bool,
}

/// Computes a value for each row of a call.
pub trait Kernel: Fn(&mut Call) -> Result<ArrayRef> + Send + Sync + 'static {}

impl<F: Fn(&mut Call) -> Result<ArrayRef> + Send + Sync + 'static> Kernel for F {}

pub enum Step {
    Field(FieldSource),
    /// An array of one.
    Constant(ArrayRef),
    Call {
        args: Vec<Node>,
        kernel: Box<dyn Kernel>,
        /// Whether a NULL argument makes the result NULL.
        strict: bool,
    },
    /// With a subject, the first of each pair is compared to it; without, it is a condition.
    Case {
        subject: Option<Box<Node>>,
        arms: Vec<(Node, Node)>,
        otherwise: Box<Node>,
    },
    Coalesce(Vec<Node>),
    And(Box<[Node; 2]>),
    Or(Box<[Node; 2]>),
    /// Turns faults into NULL.
    Try(Box<Node>),
}

impl Node {
    pub fn new(data_type: DataType, step: Step) -> Self {
        Self { data_type, step, joins_bytes: false, is_not: false }
    }

    pub fn literal(value: impl Literal) -> Result<Self> {
        Ok(Self::constant(value.into_array()))
    }

    pub fn null(data_type: &DataType) -> Self {
        Self::constant(new_null_array(data_type, 1))
    }

    /// `value` is an array of one.
    pub fn constant(value: ArrayRef) -> Self {
        Self::new(value.data_type().clone(), Step::Constant(value))
    }

    /// A step that is NULL wherever an argument is.
    pub fn call(args: Vec<Self>, returns: DataType, kernel: impl Kernel) -> Result<Self> {
        Self::fold(args, returns, Box::new(kernel), true)
    }

    /// A step whose kernel deals with NULL arguments.
    pub fn call_with_nulls(args: Vec<Self>, returns: DataType, kernel: impl Kernel) -> Result<Self> {
        Self::fold(args, returns, Box::new(kernel), false)
    }

    /// A call on constants is made now, so its fault is a mistake in the pipeline.
    fn fold(args: Vec<Self>, returns: DataType, kernel: Box<dyn Kernel>, strict: bool) -> Result<Self> {
        if strict && args.iter().filter_map(Self::as_constant).any(|value| value.logical_null_count() > 0) {
            return Ok(Self::null(&returns));
        }
        let constants = args.iter().map(|arg| arg.as_constant().cloned().map(Value::constant));
        let Some(constants) = constants.collect::<Option<Vec<Value>>>() else {
            return Ok(Self::new(returns, Step::Call { args, kernel, strict }));
        };
        let mut call = Call::new(&constants, BooleanBuffer::new_set(1));
        let value = kernel(&mut call)?;
        call.faults.first().map_or_else(|| Ok(Self::constant(value)), |fault| Err(Error::setup(&fault.cause)))
    }

    pub fn step(&self) -> &Step {
        &self.step
    }

    pub fn as_constant(&self) -> Option<&ArrayRef> {
        if let Step::Constant(value) = &self.step { Some(value) } else { None }
    }

    /// The value of an argument that must be known while planning.
    pub fn constant_text(&self, what: &str) -> Result<&str> {
        let text = self.as_constant().and_then(|value| value.as_string_opt::<i32>()?.iter().next()?);
        text.ok_or_else(|| Error::setup(format_args!("{what} must be a constant string")))
    }

    /// The value, if it is a BIGINT that is known while planning and is not NULL.
    pub fn constant_whole(&self) -> Option<i64> {
        self.as_constant()?.as_primitive_opt::<Int64Type>()?.iter().next()?
    }

    /// The columns that any of `nodes` names.
    pub fn reads<'a>(nodes: impl IntoIterator<Item = &'a Self>) -> Reads {
        Self::fields(nodes).into_iter().fold(Reads::NONE, |reads, field| reads.and(&field.reads()))
    }

    /// The same, and the fields that are no columns.
    pub fn fields<'a>(nodes: impl IntoIterator<Item = &'a Self>) -> Vec<FieldSource> {
        let (mut unseen, mut fields) = (Vec::from_iter(nodes), Vec::new());
        while let Some(node) = unseen.pop() {
            match &node.step {
                Step::Field(field) => fields.push(*field),
                Step::Constant(_) => {}
                Step::Call { args: parts, .. } | Step::Coalesce(parts) => unseen.extend(parts),
                Step::Case { subject, arms, otherwise } => {
                    unseen.extend(subject.iter().chain([otherwise]).map(Box::as_ref));
                    unseen.extend(arms.iter().flat_map(|(when, then)| [when, then]));
                }
                Step::And(sides) | Step::Or(sides) => unseen.extend(sides.iter()),
                Step::Try(inner) => unseen.push(inner),
            }
        }
        fields
    }

    /// A value for each row, and the faults in the order in which they arose.
    pub fn evaluate(&self, rows: &Rows) -> Result<(ArrayRef, Vec<Fault>)> {
        if let Step::Field(source) = self.step {
            return Ok((source.values(rows)?, Vec::new()));
        }
        let mut run = Run { rows, faults: Vec::new() };
        let values = run.array(self, &BooleanBuffer::new_set(rows.len()))?;
        Ok((values, run.faults))
    }
}

struct Run<'a> {
    rows: &'a Rows,
    faults: Vec<Fault>,
}

impl Run<'_> {
    fn array(&mut self, node: &Node, wanted: &BooleanBuffer) -> Result<ArrayRef> {
        self.value(node, wanted)?.spread(wanted.len())
    }

    fn value(&mut self, node: &Node, wanted: &BooleanBuffer) -> Result<Value> {
        let array = match &node.step {
            Step::Constant(value) => return Ok(Value::constant(value.clone())),
            _ if wanted.count_set_bits() == 0 => new_null_array(&node.data_type, wanted.len()),
            Step::Field(source) => source.values(self.rows)?,
            Step::Call { args, kernel, strict } => self.call(args, kernel, *strict, wanted)?,
            Step::Case { subject, arms, otherwise } => self.case(subject.as_deref(), arms, otherwise, wanted)?,
            Step::Coalesce(choices) => self.coalesce(choices, wanted)?,
            Step::And(sides) => self.connect(sides, false, wanted)?,
            Step::Or(sides) => self.connect(sides, true, wanted)?,
            Step::Try(inner) => self.forgive(inner, wanted)?,
        };
        Ok(Value::column(array))
    }

    fn call(&mut self, args: &[Node], kernel: &dyn Kernel, strict: bool, wanted: &BooleanBuffer) -> Result<ArrayRef> {
        // A loop, since iterators would deepen the recursion in an unoptimised build.
        let mut inputs = Vec::with_capacity(args.len());
        for arg in args {
            inputs.push(self.value(arg, wanted)?);
        }
        let wanted = inputs.iter().filter(|_| strict).fold(wanted.clone(), |wanted, arg| arg.present_among(&wanted));
        let mut call = Call::new(&inputs, wanted);
        let values = kernel(&mut call)?;
        self.faults.append(&mut call.faults);
        Ok(values)
    }

    fn case(
        &mut self,
        subject: Option<&Node>,
        arms: &[(Node, Node)],
        otherwise: &Node,
        wanted: &BooleanBuffer,
    ) -> Result<ArrayRef> {
        let subject = subject.map(|subject| self.array(subject, wanted)).transpose()?;
        let mut open = wanted.clone();
        let mut branches = Vec::new();
        for (when, then) in arms {
            let holds = match &subject {
                Some(subject) => Comparison::Equal.apply(subject, &self.value(when, &open)?)?,
                None => self.array(when, &open)?.as_boolean().clone(),
            };
            let chosen = &open & &rows_where(&holds, true);
            open = &open ^ &chosen;
            branches.push((self.value(then, &chosen)?, chosen));
        }
        branches.push((self.value(otherwise, &open)?, open));
        merge(&branches, &otherwise.data_type, wanted.len())
    }

    fn coalesce(&mut self, choices: &[Node], wanted: &BooleanBuffer) -> Result<ArrayRef> {
        let mut open = wanted.clone();
        let mut branches = Vec::new();
        for choice in choices {
            let value = self.value(choice, &open)?;
            let chosen = value.present_among(&open);
            open = &open ^ &chosen;
            branches.push((value, chosen));
        }
        merge(&branches, &choices[0].data_type, wanted.len())
    }

    /// OR if a left side that is true `decides` the result, and AND if one that is false does.
    fn connect(&mut self, [left, right]: &[Node; 2], decides: bool, wanted: &BooleanBuffer) -> Result<ArrayRef> {
        let left = self.array(left, wanted)?;
        let right = self.array(right, &(wanted & &!&rows_where(left.as_boolean(), decides)))?;
        Ok(Arc::new(connect(left.as_boolean(), right.as_boolean(), decides)))
    }

    fn forgive(&mut self, inner: &Node, wanted: &BooleanBuffer) -> Result<ArrayRef> {
        let earlier = self.faults.len();
        let values = self.array(inner, wanted)?;
        let mut failed = vec![false; wanted.len()];
        self.faults.drain(earlier..).for_each(|fault| failed[fault.row] = true);
        Ok(nullif(&values, &failed.into())?)
    }
}

/// Gives each row the value of the branch that chose it, or else NULL.
fn merge(branches: &[(Value, BooleanBuffer)], data_type: &DataType, rows: usize) -> Result<ArrayRef> {
    let null = new_null_array(data_type, 1);
    let mut arrays = vec![null.as_ref()];
    let mut picks = vec![(0, 0); rows];
    for (value, chosen) in branches {
        chosen.set_indices().for_each(|row| picks[row] = (arrays.len(), value.index(row)));
        arrays.push(value.array.as_ref());
    }
    Ok(interleave(&arrays, &picks)?)
}
