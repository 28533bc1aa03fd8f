//! The queries of a connection: running them, and keeping the rows that have yet to be taken.

use std::collections::HashMap;

use feedmill_plugin_api::database::{Spool, Statement};
use feedmill_plugin_api::prelude::*;

use crate::cells::{Builder, Cells};
use crate::connection::{Connection, encode_all};
use crate::dialect::Declared;
use crate::program::{Effect, Program};
use crate::raw::{self, Failure};

const CHUNK_ROWS: usize = 8192;
const CHUNK_BYTES: usize = 1 << 20;

pub type Chunk = Vec<Cells>;

/// What a statement says of a column of its result.
pub struct Heading {
    pub name: String,
    pub declared: Option<Type>,
    /// Its type if it has no values to tell by.
    pub usual: Type,
}

/// The queries of a connection that have rows left.
#[derive(Default)]
pub struct Readings {
    all: HashMap<u64, Reading>,
    opened: u64,
}

enum Reading {
    /// The last step of its program stands on a row that has not been taken.
    UnderWay(Statement, Program, usize),
    SetAside(Result<Box<Spool>>),
}

impl Readings {
    pub fn any_under_way(&self) -> bool {
        self.all
            .values()
            .any(|r| matches!(r, Reading::UnderWay(..)))
    }
}

impl Connection {
    /// Sets aside the rest of every query under way. A failure waits for that query's reader.
    pub fn finish_readings(&mut self) {
        if !self.readings.any_under_way() {
            return;
        }
        let under_way = |(_, reading): &(_, &Reading)| matches!(reading, Reading::UnderWay(..));
        let ids: Vec<u64> = self
            .readings
            .all
            .iter()
            .filter(under_way)
            .map(|(id, _)| *id)
            .collect();
        for id in ids {
            let mut spool = Box::<Spool>::default();
            let mut chunks = std::iter::from_fn(|| self.next_chunk(id).transpose());
            let done = chunks.try_for_each(|chunk| spool.push(Cells::pack(chunk?)));
            self.close_reading(id);
            self.readings
                .all
                .insert(id, Reading::SetAside(done.map(|()| spool)));
        }
    }

    pub fn next_chunk(&mut self, id: u64) -> Result<Option<Chunk>> {
        let read = match self.readings.all.get_mut(&id) {
            None => return Ok(None),
            Some(Reading::SetAside(Err(error))) => return Err(error.clone()),
            Some(Reading::SetAside(Ok(spool))) => {
                return Ok(spool.pop()?.as_ref().map(Cells::unpack));
            }
            Some(Reading::UnderWay(_, program, width)) => {
                let last = &program.steps[program.steps.len() - 1];
                read_chunk(self.handle.statement(&last.key), *width)
            }
        };
        if !matches!(read, Ok((_, true))) {
            self.close_reading(id);
        }
        read.map(|(chunk, _)| Some(chunk))
            .map_err(|f| self.explain(f))
    }

    pub fn close_reading(&mut self, id: u64) {
        if let Some(Reading::UnderWay(sql, program, _)) = self.readings.all.remove(&id) {
            self.end_query(sql, program);
        }
    }

    fn end_query(&mut self, sql: Statement, program: Program) {
        if let Some(last) = program.steps.last() {
            self.handle.statement(&last.key).reset();
        }
        self.put_back(sql, program);
    }

    /// Runs up to the first row of the last statement, for one row of `values`. Tells if there is one.
    fn first_row(&mut self, program: &mut Program, values: &[Cells], row: usize) -> Result<bool> {
        self.run(program, values, row, true)?;
        let Some(last) = program.steps.last().filter(|step| step.is_last) else {
            return Ok(false);
        };
        let mut statement = self.handle.statement(&last.key);
        let bound = statement.start(|binder| last.bind(binder, values, row));
        let has_row = bound.and_then(|()| statement.step());
        has_row.map_err(|failure| self.explain(failure))
    }

    /// The columns of a program that has run.
    fn headings(&mut self, program: &Program) -> Vec<Heading> {
        let Some(last) = program.steps.last().filter(|step| step.is_last) else {
            return Vec::new();
        };
        let heading = |(at, (name, declared)): (usize, (String, String))| {
            let aggregate = last.aggregates.get(at).copied().unwrap_or_default();
            Heading {
                name,
                declared: Declared::of(&declared).fixed().or(aggregate.extreme),
                usual: aggregate.total.unwrap_or(Type::TEXT),
            }
        };
        let columns = self.handle.statement(&last.key).columns();
        columns.into_iter().enumerate().map(heading).collect()
    }

    /// Whether each row of `parameters` finds a row, and the first row of each that does.
    fn each_first_row(
        &mut self,
        program: &mut Program,
        parameters: &Table,
    ) -> Result<(Vec<bool>, Chunk)> {
        let (values, mut found, mut columns) = (encode_all(parameters), Vec::new(), Vec::new());
        for row in 0..parameters.rows.rows() {
            let has_row = self.first_row(program, &values, row);
            found.push(has_row.map_err(|error| error.at(parameters.rows.origin(row)))?);
            if row == 0 {
                columns.resize_with(self.headings(program).len(), || Builder::new(16));
            }
            if let Some(last) = program.steps.last() {
                let mut statement = self.handle.statement(&last.key);
                for (at, column) in columns.iter_mut().enumerate().filter(|_| found[row]) {
                    column.push(statement.value(at));
                }
                statement.reset();
            }
        }
        Ok((found, columns.into_iter().map(Builder::finish).collect()))
    }

    pub fn open_first_rows(
        &mut self,
        sql: Statement,
        parameters: &Table,
    ) -> Result<(Vec<bool>, u64, Vec<Heading>)> {
        let mut program = self.program(&sql, parameters)?;
        // Outside a transaction, each query would lock the file anew.
        let begins = !self.in_transaction();
        let begun = if begins { self.batch("BEGIN") } else { Ok(()) };
        let read = begun.and_then(|()| self.each_first_row(&mut program, parameters));
        let columns = self.headings(&program);
        self.end_query(sql, program);
        if begins && self.in_transaction() {
            self.batch("COMMIT")?;
        }
        let ((found, chunk), mut spool) = (read?, Box::<Spool>::default());
        if found.contains(&true) {
            spool.push(Cells::pack(chunk))?;
        }
        self.readings.opened += 1;
        let id = self.readings.opened;
        self.readings.all.insert(id, Reading::SetAside(Ok(spool)));
        Ok((found, id, columns))
    }

    pub fn open_reading(
        &mut self,
        sql: Statement,
        parameters: &Table,
    ) -> Result<(u64, Vec<Heading>)> {
        let mut program = self.program(&sql, parameters)?;
        let first = self.first_row(&mut program, &encode_all(parameters), 0);
        let first = first.map(|has_row| (self.headings(&program), has_row));
        self.readings.opened += 1;
        let id = self.readings.opened;
        match &first {
            Ok((columns, true)) => {
                let only_reads = program
                    .steps
                    .iter()
                    .all(|step| step.effect == Effect::Reads);
                self.readings
                    .all
                    .insert(id, Reading::UnderWay(sql, program, columns.len()));
                if !only_reads {
                    self.finish_readings();
                }
            }
            _ => self.end_query(sql, program),
        }
        let tidy = self.leave_no_transaction();
        first.and_then(|(columns, _)| tidy.map(|()| (id, columns)))
    }
}

/// Takes rows from the one that `statement` stands on. Tells whether it stands on another.
fn read_chunk(mut statement: raw::Statement, width: usize) -> Result<(Chunk, bool), Failure> {
    let mut columns: Vec<Builder> = (0..width).map(|_| Builder::new(16)).collect();
    let (mut rows, mut more) = (0, true);
    loop {
        let mut bytes = 0;
        for (at, column) in columns.iter_mut().enumerate() {
            column.push(statement.value(at));
            bytes += column.bytes();
        }
        rows += 1;
        more &= statement.step()?;
        if !more || rows == CHUNK_ROWS || bytes + 8 * rows * width > CHUNK_BYTES {
            return Ok((columns.into_iter().map(Builder::finish).collect(), more));
        }
    }
}
