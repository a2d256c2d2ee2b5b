//! Which folder and file each row belongs in.
//!
//! That is worked out while rows are prepared, so that one whose folder cannot exist is a dead
//! letter. It travels to the writer in the rows' `routing`, unless it is the same for all rows.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{Schema, SchemaRef};
use chrono::DateTime;
use landfall_core::error::{Error, Locate, Result};
use landfall_core::record::schema::{TIMESTAMP, is_per_record};
use landfall_core::record::timestamp::MILLI;
use landfall_core::record::{Account, FieldSource, Reads, Rows, Timestamp};
use landfall_expr::Template;

use super::config::{Config, check_name};
use crate::hive::partition_name;

/// The limit for a name in HDFS and on a disk, and what that leaves for a prefix.
const LONGEST_NAME: usize = 255;
const LONGEST_PREFIX: usize = 150;
/// HDFS allows a path 8,000 bytes.
const DEEPEST: usize = 30;
/// Below the root, the ledger and the staged files need no longer a path than this.
const LONGEST_HIDDEN_PATH: usize = 400;
/// The columns of `routing`: the texts of a [`Route`], and the time of `success_file`.
const ROUTE: [&str; 4] = ["folder", "prefix", "table", "change"];
const TIME: &str = "time";

pub struct Layout {
    /// The folders of `path` that come before its first field.
    pub root: String,
    /// The rest of `path`, with a slash in front, or nothing.
    pub folder: Template,
    pub table: Template,
    /// Whether the rows with one value of `rotate.on_change` are known to come from one record.
    pub changes_per_record: bool,
    /// The most bytes in the folders below the root.
    longest_folder: usize,
    prefix: Template,
    change: Template,
    /// The field of `success_file`.
    time: Option<(String, FieldSource)>,
}

/// Prepared rows, with their routes at hand.
pub struct Routed {
    pub rows: Rows,
    routes: Option<Routes>,
}

struct Routes {
    /// Folder, prefix, table and change.
    texts: [StringArray; 4],
    times: Int64Array,
}

/// Where one row goes. What is not configured is empty.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Route<'a> {
    /// Below the root, with a slash in front.
    pub folder: &'a str,
    pub prefix: &'a str,
    pub table: &'a str,
    /// The value of `rotate.on_change`.
    pub change: &'a str,
}

impl Layout {
    pub fn plan(config: &Config, input: &SchemaRef) -> Result<Self> {
        let template = |text: &str| Ok(Template::plan(text, input)?.in_zone(config.timezone));
        let (root, below) = split_path(&config.path).at("path")?;
        let room = config.destination.longest_path().saturating_sub(root.len());
        if room < LONGEST_HIDDEN_PATH {
            return Err(Error::setup("path: it is too long for the store to hold files below it"));
        }
        let folder = template(&below).and_then(check_folders).at("path")?;
        let prefix = config.prefix.as_deref().unwrap_or_default();
        let prefix = check_text(prefix).and_then(template).and_then(check_prefix).at("prefix")?;
        let change = config.rotate.on_change.as_deref().map(|name| FieldSource::find(name, input));
        let change = change.transpose().at("rotate.on_change")?.map(|(_, field)| field);
        let time = config.success_file.as_ref().map(|success| plan_time(&success.time, &folder, input));
        Ok(Self {
            table: template(config.hive_table.as_deref().unwrap_or_default()).at("hive_table")?,
            changes_per_record: change.as_deref().is_some_and(is_per_record),
            change: template(&change.map(|field| format!("{{{}}}", field.name())).unwrap_or_default())
                .at("rotate.on_change")?,
            time: time.transpose().at("success_file.time")?,
            longest_folder: room - LONGEST_NAME - 1,
            root,
            folder,
            prefix,
        })
    }

    fn constant(&self) -> Option<Route<'_>> {
        let [folder, prefix, table, change] =
            [&self.folder, &self.prefix, &self.table, &self.change].map(Template::constant);
        Some(Route { folder: folder?, prefix: prefix?, table: table?, change: change? })
    }

    /// The fields of its `input` that `attach` needs.
    pub fn reads(&self) -> Reads {
        let time = self.time.as_ref().map_or(Reads::NONE, |(_, source)| source.reads());
        [&self.folder, &self.prefix, &self.table, &self.change].iter().fold(time, |all, text| all.and(&text.reads()))
    }

    /// Adds the routes to `selected`, which are the rows of `input` as they are to be written.
    /// `check` says what else is wrong with a route.
    pub fn attach(
        &self,
        input: &Rows,
        selected: Rows,
        account: &mut Account,
        check: impl Fn(Route<'_>) -> Option<String>,
    ) -> Result<Rows> {
        if self.constant().is_some() {
            return Ok(selected);
        }
        let texts = [
            self.folder.render(input, fill_folder)?,
            self.prefix
                .render(input, |value, out| fill_folder(value.filter(|text| !text.is_empty()).or(Some("null")), out))?,
            self.table.render(input, fill_table)?,
            self.change.render(input, |value, out| out.extend(value.into_iter().flat_map(|value| ["=", value])))?,
        ];
        let times = match &self.time {
            Some((_, source)) => Timestamp::map(&source.values(input)?, |time| time.count(MILLI)),
            None => Int64Array::new_null(input.len()),
        };
        let texts = ROUTE.into_iter().zip(texts.map(|text| Arc::new(text) as ArrayRef));
        let routing = RecordBatch::try_from_iter(texts.chain([(TIME, Arc::new(times) as ArrayRef)]))?;
        let prepared = Rows { routing: Some(routing), ..selected };
        let (routed, mut passed) = (Routed::of(&prepared)?, None);
        prepared.screen(account, |row| {
            let route = self.route(&routed, row);
            let fault =
                (passed != Some(route)).then(|| too_long(route, self.longest_folder).or_else(|| check(route)))?;
            passed = fault.is_none().then_some(route);
            fault
        })
    }

    pub fn route<'a>(&'a self, routed: &'a Routed, row: usize) -> Route<'a> {
        let [folder, prefix, table, change] = match &routed.routes {
            Some(routes) => routes.texts.each_ref().map(|column| column.value(row)),
            None => {
                [&self.folder, &self.prefix, &self.table, &self.change].map(|text| text.constant().unwrap_or_default())
            }
        };
        Route { folder, prefix, table, change }
    }

    /// The table of the rows in `folder`, whose name is made of the values that the folder's names show.
    pub fn table_of(&self, folder: &str) -> Option<String> {
        if let Some(name) = self.table.constant() {
            return Some(name.to_owned());
        }
        let pattern = regex::escape(&self.folder.outline()).replace(Template::HOLE, "([^/]*?)");
        let values = regex::Regex::new(&format!("^{pattern}$")).ok()?.captures(folder)?;
        let outline = self.table.outline();
        let mut pieces = outline.split(Template::HOLE);
        let mut name = pieces.next()?.to_owned();
        for (field, piece) in self.table.fields().zip(pieces) {
            let value = partition_name::unescape(&values[1 + self.folder.fields().position(|own| own == field)?]);
            fill_table(Some(&*value).filter(|&value| value != partition_name::DEFAULT_PARTITION), &mut name);
            name.push_str(piece);
        }
        Some(name)
    }

    /// With `success_file`: when the time of a row's folder is over, in Unix milliseconds.
    pub fn period_end(&self, routed: &Routed, row: usize) -> Option<i64> {
        let time = DateTime::from_timestamp_millis(routed.time(row)?)?.naive_utc();
        Some(self.folder.period_end(&self.time.as_ref()?.0, time)?.and_utc().timestamp_millis())
    }
}

impl Routed {
    pub fn of(prepared: &Rows) -> Result<Self> {
        let routes = prepared.routing.as_ref().map(|routing| -> Result<Routes> {
            let column = |name: &str| routing.schema_ref().index_of(name).map(|index| routing.column(index));
            let [folder, prefix, table, change] = ROUTE.map(|name| column(name).map(|texts| texts.as_string().clone()));
            Ok(Routes { texts: [folder?, prefix?, table?, change?], times: column(TIME)?.as_primitive().clone() })
        });
        Ok(Self { rows: Rows { routing: None, ..prepared.clone() }, routes: routes.transpose()? })
    }

    /// The first of `rows` that differs from the very first, or else their end.
    pub fn end_of_run(&self, rows: Range<usize>, differs: impl Fn(usize) -> bool) -> usize {
        self.routes.as_ref().and_then(|_| rows.clone().find(|&row| differs(row))).unwrap_or(rows.end)
    }

    /// The time of `success_file`, in Unix milliseconds.
    pub fn time(&self, row: usize) -> Option<i64> {
        let times = &self.routes.as_ref()?.times;
        times.is_valid(row).then(|| times.value(row))
    }
}

/// As Hive does. But where a value starts a name, it must make neither `..` nor a name that readers pass over.
fn fill_folder(value: Option<&str>, out: &mut String) {
    let start = out.len();
    partition_name::escape(value, out);
    let first = out[start..].chars().next().filter(|_| start == 0 || out[..start].ends_with('/'));
    match first {
        Some('.') => out.replace_range(start..=start, "%2E"),
        Some('_') => out.replace_range(start..=start, "%5F"),
        _ => {}
    }
}

/// Topics' names may have dots and hyphens, and those of tables may not.
fn fill_table(value: Option<&str>, out: &mut String) {
    let characters = value.filter(|value| !value.is_empty()).unwrap_or("null").chars();
    out.extend(characters.map(|character| if character.is_ascii_alphanumeric() { character } else { '_' }));
}

fn too_long(Route { folder, prefix, .. }: Route<'_>, longest_folder: usize) -> Option<String> {
    let longest = || folder.split('/').map(str::len).max().unwrap_or(0);
    if folder.len() > LONGEST_NAME && longest() > LONGEST_NAME {
        return Some(format!("path: a folder's name would have {} bytes, and may have {LONGEST_NAME}", longest()));
    } else if folder.len() > longest_folder {
        let length = folder.len();
        return Some(format!(
            "path: its folders would have {length} bytes, and the store leaves them {longest_folder}"
        ));
    }
    (prefix.len() > LONGEST_PREFIX)
        .then(|| format!("prefix: it would have {} bytes, and may have {LONGEST_PREFIX}", prefix.len()))
}

/// The root, and the template for what lies below it.
fn split_path(path: &str) -> Result<(String, String)> {
    let names: Vec<&str> = check_text(path)?.split('/').filter(|name| !name.is_empty()).collect();
    let (root, below) = names.split_at(names.iter().take_while(|name| !name.contains(['{', '}'])).count());
    if !path.starts_with('/') {
        return Err(Error::setup("write an absolute folder such as \"/data/events\"; the NameNode goes in hdfs.url"));
    } else if names.is_empty() || root.iter().any(|name| matches!(*name, "." | "..")) {
        return Err(Error::setup("write an absolute folder such as \"/data/events\", with no `.` or `..` in it"));
    } else if root.is_empty() {
        return Err(Error::setup("start it with a folder that has no field in it, which will hold the sink's ledger"));
    } else if names.len() > DEEPEST {
        return Err(Error::setup(format_args!("it may be {DEEPEST} folders deep at most")));
    }
    root.iter().try_for_each(|name| check_name(name, LONGEST_NAME))?;
    let joined = |names: &[&str]| names.iter().flat_map(|name| ["/", name]).collect();
    Ok((joined(root), joined(below)))
}

fn check_text(text: &str) -> Result<&str> {
    if text.contains(char::is_control) {
        return Err(Error::setup(format_args!("{text:?} must have no control character")));
    }
    // Flume's and a shell's spellings would end up in the names as they are.
    let mut literals = text.split('}').filter_map(|piece| piece.split('{').next());
    if literals.any(|literal| ["%Y", "%y", "%m", "%H"].into_iter().any(|letters| literal.contains(letters))) {
        return Err(Error::setup("put a time in braces with its field, as in `{_timestamp:%Y-%m-%d}`"));
    } else if text.contains("${") || text.contains("%{") {
        return Err(Error::setup("write a field as `{name}`, with no `$` or `%` in front"));
    }
    Ok(text)
}

fn check_folders(folder: Template) -> Result<Template> {
    for name in folder.outline().split('/') {
        check_visible(name, LONGEST_NAME)?;
    }
    Ok(folder)
}

fn check_prefix(prefix: Template) -> Result<Template> {
    check_visible(&prefix.outline(), LONGEST_PREFIX).map(|()| prefix)
}

fn check_visible(outline: &str, longest: usize) -> Result<()> {
    check_name(&outline.replace(Template::HOLE, "*"), longest)?;
    if outline.starts_with(['.', '_']) {
        return Err(Error::setup("Hive and Spark pass over files and folders whose names start with `.` or `_`"));
    }
    Ok(())
}

fn plan_time(name: &str, folder: &Template, input: &Schema) -> Result<(String, FieldSource)> {
    let (source, field) = FieldSource::find(name, input)?;
    if field.data_type() != &TIMESTAMP {
        return Err(Error::setup(format_args!("`{name}` must be a TIMESTAMP; make one in a `select` bolt")));
    } else if folder.period_end(name, Default::default()).is_none() {
        return Err(Error::setup(format_args!(
            "`path` must name its folders after that time, every coarser unit and the year included, as with {{{name}:%Y-%m-%d}}"
        )));
    }
    Ok((name.to_owned(), source))
}
