//! The files that one worker has begun since they last all ended: a series for each folder, prefix and table.

use std::cell::Cell;
use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use landfall_api::claims::Owner;
use landfall_core::error::{Error, Result};
use landfall_core::record::Rows;
use landfall_formats::file::Room;

use super::hive_table::TableFiles;
use super::layout::{Route, Routed};
use super::ledger::{ListedFile, staged_name};
use super::root::Folder;
use crate::open_files::{NewFile, Newcomers, OpenFiles, Overflow, Policy, Series, Written};

/// Names one owner's files.
pub struct FileNamer {
    pub folder: Arc<Folder>,
    pub owner: Owner,
    pub task: u64,
    pub files_made: Cell<u64>,
}

pub struct Rotation {
    namer: Rc<FileNamer>,
    pub files: OpenFiles<String, FolderSeries>,
    /// By table and location. The next rotation reads them anew, and so finds a column that was added.
    tables: BTreeMap<(String, String), Result<Rc<TableFiles>, Rc<str>>>,
}

/// Where a run of rows goes.
#[derive(Default)]
pub struct Sorted {
    /// The series of each row that has one, or a single one if all rows share it.
    pub series: Vec<usize>,
    /// The rows that their table cannot take, counted from the run's start, with the reason.
    pub refused: BTreeMap<usize, Rc<str>>,
}

pub struct FolderSeries {
    namer: Rc<FileNamer>,
    folder: String,
    prefix: String,
    table: Option<(String, Rc<TableFiles>)>,
    period_end: Option<i64>,
}

impl Rotation {
    pub fn new(namer: &Rc<FileNamer>) -> Self {
        let Folder { store, settings, .. } = &*namer.folder;
        let streams =
            Policy::streams_within(&**store, namer.folder.memory_per_writer(), settings.limits.streamed_files);
        let tails = settings.config.sync.is_some();
        let files =
            OpenFiles::new(store.clone(), Policy { streams, tails, in_place: false, overflow: Overflow::Append });
        Self { namer: namer.clone(), files, tables: BTreeMap::new() }
    }

    /// It adds the series that are new, and cuts `range` short where they become too many.
    pub async fn sort(
        &mut self,
        routed: &Routed,
        range: &mut Range<usize>,
        newcomers: &mut Newcomers,
    ) -> Result<Sorted> {
        let (settings, mut sorted, mut key) = (self.namer.folder.settings.clone(), Sorted::default(), String::new());
        let (layout, mut row) = (&settings.layout, range.start);
        let follows_serde = settings.table.is_some() && settings.config.format.is_delimited();
        let (mut screened, mut faults) = (HashSet::new(), BTreeMap::<usize, String>::new());
        while row < range.end {
            let route = layout.route(routed, row);
            // Before a series is begun, which would make a file even if all its rows were refused.
            if follows_serde
                && !screened.contains(route.table)
                && let Ok(Some(table)) = self.table(route).await?
            {
                screened.insert(route.table);
                let rest = routed.rows.columns.slice(row, range.end - row);
                let own = (0..rest.num_rows()).filter(|later| layout.route(routed, row + later).table == route.table);
                let found = table.mapping.faults(&table.format, &rest, own)?;
                faults.extend(found.into_iter().map(|(later, fault)| (row + later, fault)));
            }
            if let Some(fault) = faults.remove(&row) {
                sorted.refused.insert(row - range.start, fault.into());
                row += 1;
                continue;
            }
            key.clear();
            key.extend([route.folder, "\0", route.prefix, "\0", route.table]);
            let series = match self.files.find(&key) {
                Some(series) => Ok(series),
                None => self.series(route, layout.period_end(routed, row)).await?.map(|series| {
                    range.end = range.end.min(newcomers.note(&key, &routed.rows, row).unwrap_or(range.end));
                    self.files.add(key.clone(), series)
                }),
            };
            let sound = faults.range(row..).next().map_or(range.end, |(&faulty, _)| faulty.min(range.end));
            let end = routed.end_of_run(row + 1..sound, |next| layout.route(routed, next) != route);
            match series {
                Ok(series) if (row..end) == *range => sorted.series.push(series),
                Ok(series) => sorted.series.resize(sorted.series.len() + end - row, series),
                Err(reason) => sorted.refused.extend((row..end).map(|row| (row - range.start, reason.clone()))),
            }
            row = end;
        }
        Ok(sorted)
    }

    /// A new series, or else why the route's rows are refused.
    async fn series(&mut self, route: Route<'_>, period_end: Option<i64>) -> Result<Result<FolderSeries, Rc<str>>> {
        let series = |table: Option<Rc<TableFiles>>, namer| {
            let (folder, prefix) = (route.folder.to_owned(), route.prefix.to_owned());
            FolderSeries {
                namer,
                folder,
                prefix,
                table: table.map(|files| (route.table.to_owned(), files)),
                period_end,
            }
        };
        let table = self.table(route).await?;
        if let (Ok(_), Some(tables)) = (&table, &self.namer.folder.tables)
            && let Some(fault) = tables.partition_fault(route.table, route.folder).await?
        {
            return Ok(Err(fault.into()));
        }
        Ok(table.map(|table| series(table, self.namer.clone())))
    }

    /// What a route's table asks of its files, if there is one, or else why the route's rows are refused.
    async fn table(&mut self, route: Route<'_>) -> Result<Result<Option<Rc<TableFiles>>, Rc<str>>> {
        let Some(tables) = &self.namer.folder.tables else { return Ok(Ok(None)) };
        let key = (route.table.to_owned(), tables.plan.location(route.folder));
        if !self.tables.contains_key(&key) {
            self.tables.insert(key.clone(), tables.files(route.table, &key.1).await?.map(Rc::new).map_err(Rc::from));
        }
        match &self.tables[&key] {
            // That may be every row of the part's topic, which had better wait.
            Err(reason) if self.namer.folder.parts_stem.is_some() => Err(Error::setup(reason)),
            found => Ok(found.clone().map(Some)),
        }
    }

    /// Fails if a table no longer reads rows as they were spelled. Ask before each commit.
    pub async fn check_tables(&self) -> Result<()> {
        let Some(tables) = &self.namer.folder.tables else { return Ok(()) };
        for ((name, location), files) in &self.tables {
            let Ok(files) = files else { continue };
            tables.check_unchanged(name, location, files).await?;
        }
        Ok(())
    }

    /// With `success_file`: each folder, and when its time is over.
    pub fn periods(&self) -> impl Iterator<Item = (&str, i64)> {
        self.files.series().filter_map(|series| Some((series.folder.as_str(), series.period_end?)))
    }
}

impl Series for FolderSeries {
    type Label = ListedFile;

    fn next_file(&self) -> Result<NewFile<ListedFile>> {
        let FileNamer { folder, owner, task, files_made } = &*self.namer;
        let number = files_made.replace(files_made.get() + 1);
        let label = ListedFile {
            owner: owner.clone(),
            staged: staged_name(owner, number),
            name: folder.new_name(&self.folder, &self.prefix, *task, number),
            length: 0,
            rows: 0,
            table: self.table.as_ref().map(|(name, _)| name.clone()),
        };
        let encoder = match &self.table {
            Some((_, table)) => table.format.encoder(&table.mapping.schema)?,
            None => folder.settings.config.format.encoder(&folder.settings.schema)?,
        };
        Ok(NewFile { staged_path: folder.staged_path(&label.staged), label, encoder })
    }

    fn destination(&self) -> Option<String> {
        (!self.folder.is_empty()).then(|| self.namer.folder.final_path(&self.folder))
    }

    fn final_path(&self, file: &ListedFile) -> Option<String> {
        Some(self.namer.folder.final_path(&file.name))
    }

    fn arrange(&self, rows: &Rows) -> Result<Rows> {
        let Some((_, table)) = &self.table else { return Ok(rows.clone()) };
        Ok(Rows { columns: table.mapping.arrange(&rows.columns)?, ..rows.clone() })
    }

    fn room(&self, bytes: u64, rows: u64) -> Room {
        self.namer.folder.settings.config.rotate.room(bytes, rows)
    }
}

/// The files as the ledger lists them.
pub fn listed<'a>(files: impl IntoIterator<Item = &'a Written<ListedFile>>) -> Vec<ListedFile> {
    files.into_iter().map(|file| ListedFile { length: file.length, rows: file.rows, ..file.label.clone() }).collect()
}
