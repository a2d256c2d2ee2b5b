//! Text with fields in it: `loans_{region}`, `dt={event_time:%Y-%m-%d}`.

use arrow::array::{Array, ArrayRef, StringArray, StringBuilder};
use arrow::datatypes::{DataType, SchemaRef};
use chrono::{DateTime, NaiveDateTime, TimeDelta, Timelike};
use landfall_core::config::Zone;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::schema::TIMESTAMP;
use landfall_core::record::text::check_batch_text;
use landfall_core::record::{Reads, Rows};

use crate::functions::nested;
use crate::node::Node;
use crate::time_format::TimeFormat;
use crate::{bind, coerce, syntax, text, types};

const DAY: i64 = 86_400;
/// 2001 began on a Monday, so every unit of time begins here.
const START_OF_ALL_UNITS: i64 = 978_307_200;
/// The seconds from then until a unit comes round again. Days and weekdays together do so after 28 years.
const CYCLES: [i64; 10] = [1, 60, 3600, DAY / 2, DAY, 7 * DAY, 31 * DAY, 364 * DAY, 365 * DAY, 10_227 * DAY];

pub struct Template {
    /// The text before the first hole.
    head: String,
    holes: Vec<Hole>,
    zone: Zone,
}

struct Hole {
    /// In lower case and without backticks.
    name: String,
    /// A field or a member of one, so it has no faults.
    value: Node,
    format: Option<TimeFormat>,
    /// The text up to the next hole.
    tail: String,
}

impl Template {
    /// Stands for each hole in an `outline`.
    pub const HOLE: char = '\0';

    pub fn plan(text: &str, input: &SchemaRef) -> Result<Self> {
        let mut template = Self { head: String::new(), holes: Vec::new(), zone: Zone::default() };
        let mut rest = text;
        while let Some((plain, brace)) = rest.find(['{', '}']).map(|at| rest.split_at(at)) {
            template.push(plain);
            if brace.starts_with("{{") || brace.starts_with("}}") {
                template.push(&brace[..1]);
                rest = &brace[2..];
            } else if let Some((inside, after)) = brace.strip_prefix('{').and_then(|open| open.split_once('}')) {
                template.add_holes(inside, input).at(format_args!("{{{inside}}}"))?;
                rest = after;
            } else {
                let brace = &brace[..1];
                let advice = format!("write `{brace}{brace}` for the brace itself");
                return Err(Error::setup(format_args!("a `{brace}` in `{text}` has no partner; {advice}")));
            }
        }
        template.push(rest);
        Ok(template)
    }

    /// Spells each TIMESTAMP as the clocks of `zone` show it.
    pub fn in_zone(self, zone: Zone) -> Self {
        Self { zone, ..self }
    }

    fn push(&mut self, text: &str) {
        self.holes.last_mut().map_or(&mut self.head, |hole| &mut hole.tail).push_str(text);
    }

    fn add_holes(&mut self, inside: &str, input: &SchemaRef) -> Result<()> {
        let Some((name, format)) = inside.split_once(':') else {
            self.holes.push(Hole::new(inside, printable(inside, input)?, None));
            return Ok(());
        };
        if !format.contains('%') {
            return Err(Error::setup(format_args!("`{format}` has no `%`; write a time format such as `%Y-%m-%d`")));
        }
        // The slashes of `%Y/%m/%d` are the author's and not the record's, so they are not escaped.
        for (index, part) in format.split('/').enumerate() {
            let value = printable(name, input)?;
            if !value.data_type.is_temporal() {
                return Err(coerce::mismatch("a DATE or a TIMESTAMP before a time format", &value));
            }
            self.push(if index > 0 { "/" } else { "" });
            self.holes.push(Hole::new(name, value, Some(TimeFormat::strftime(part)?)));
        }
        Ok(())
    }

    /// The text, if it names no field.
    pub fn constant(&self) -> Option<&str> {
        self.holes.is_empty().then_some(&self.head)
    }

    /// The author's own text, with `HOLE` wherever something is filled in.
    pub fn outline(&self) -> String {
        self.holes.iter().fold(self.head.clone(), |outline, hole| format!("{outline}{}{}", Self::HOLE, hole.tail))
    }

    /// The text, with `*` for each field.
    pub fn wildcard(&self) -> String {
        self.outline().replace(Self::HOLE, "*")
    }

    /// The field of each hole, in lower case.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.holes.iter().map(|hole| hole.name.as_str())
    }

    pub fn reads(&self) -> Reads {
        Node::reads(self.holes.iter().map(|hole| &hole.value))
    }

    /// When the text next changes, as the TIMESTAMP `field` moves on from `time`. It is `None` unless
    /// the text spells that field with every unit from its finest to the year, so that it never comes round again.
    pub fn period_end(&self, field: &str, time: NaiveDateTime) -> Option<NaiveDateTime> {
        let (field, local) = (plain_name(field), self.zone.local(time).with_nanosecond(0)?);
        let spelled_after = |start: NaiveDateTime, seconds: i64| {
            let (time, mut text) = (start.checked_add_signed(TimeDelta::seconds(seconds))?, String::new());
            let formats = self.holes.iter().filter(|hole| hole.name == field).filter_map(|hole| hole.format.as_ref());
            formats.for_each(|format| format.write(time, &mut text));
            Some(text)
        };
        let start = DateTime::from_timestamp(START_OF_ALL_UNITS, 0)?.naive_utc();
        let differs = CYCLES.map(|seconds| spelled_after(start, seconds) != spelled_after(start, 0));
        // It must change, and never change back.
        if !differs.contains(&true) || !differs.is_sorted() {
            return None;
        }
        let spelled = |seconds: i64| spelled_after(local, seconds);
        let first = spelled(0);
        let mut changed = (0..32).map(|power| 1 << power).find(|&seconds| spelled(seconds) != first)?;
        let mut same = changed / 2;
        while changed - same > 1 {
            let middle = same.midpoint(changed);
            *(if spelled(middle) == first { &mut same } else { &mut changed }) = middle;
        }
        self.zone.passes(local.checked_add_signed(TimeDelta::seconds(changed))?)
    }

    /// The text for each row. `fill` appends a value, or `None` for NULL, escaped for where it goes.
    pub fn render(&self, rows: &Rows, fill: impl Fn(Option<&str>, &mut String)) -> Result<StringArray> {
        let columns: Vec<ArrayRef> =
            self.holes.iter().map(|hole| Ok(hole.value.evaluate(rows)?.0)).collect::<Result<_>>()?;
        let mut rendered = StringBuilder::with_capacity(rows.len(), 0);
        let (mut line, mut values) = (String::new(), Vec::from_iter(self.holes.iter().map(|_| Spelled::default())));
        for row in 0..rows.len() {
            line.clone_from(&self.head);
            for ((hole, column), value) in self.holes.iter().zip(&columns).zip(&mut values) {
                fill(column.is_valid(row).then(|| hole.spell(column, row, self.zone, value)), &mut line);
                line.push_str(&hole.tail);
            }
            check_batch_text(rendered.values_slice().len() + line.len())?;
            rendered.append_value(&line);
        }
        Ok(rendered.finish())
    }
}

/// A hole's last value. Neighbouring rows mostly fall into the same second, which is then spelled once.
#[derive(Default)]
struct Spelled {
    text: String,
    time: Option<NaiveDateTime>,
}

impl Hole {
    fn new(name: &str, value: Node, format: Option<TimeFormat>) -> Self {
        Self { name: plain_name(name), value, format, tail: String::new() }
    }

    fn spell<'a>(&self, column: &dyn Array, row: usize, zone: Zone, last: &'a mut Spelled) -> &'a str {
        let is_timestamp = column.data_type() == &TIMESTAMP;
        let local = |time| if is_timestamp { zone.local(time) } else { time };
        if let Some(format) = &self.format {
            let time = format.truncate(text::moment(column, row));
            if last.time.replace(time) != Some(time) {
                last.text.clear();
                format.write(local(time), &mut last.text);
            }
            return &last.text;
        }
        last.text.clear();
        if is_timestamp {
            text::write_timestamp(local(text::moment(column, row)), &mut last.text);
        } else {
            text::write(column, row, &mut last.text);
        }
        // Hive names a partition `flag=true`, though its CAST gives `TRUE`.
        if column.data_type() == &DataType::Boolean {
            last.text.make_ascii_lowercase();
        }
        &last.text
    }
}

/// Whether a setting, be it SQL or a template, names the field or a member of it.
pub fn names_field(setting: &str, field: &str) -> bool {
    let mut holes = setting.split('{').skip(1).filter_map(|rest| rest.split(['}', ':']).next());
    syntax::has_name(setting, field) || holes.any(|hole| syntax::has_name(hole, field))
}

fn plain_name(name: &str) -> String {
    name.trim().replace('`', "").to_lowercase()
}

fn printable(name: &str, input: &SchemaRef) -> Result<Node> {
    let value = bind::field(name, input).or_else(|unknown| {
        let (root, members) = name.split_once('.').ok_or(unknown)?;
        members
            .split('.')
            .try_fold(bind::field(root, input)?, |node, member| nested::member(node, member.trim().trim_matches('`')))
    })?;
    if value.data_type.is_nested() || value.data_type == DataType::Binary {
        let found = types::name(&value.data_type);
        return Err(Error::setup(format_args!("{found} has no text; make a STRING of it in a `select` bolt")));
    }
    Ok(value)
}
