//! Gives a query's rows their types.
//!
//! A result streams when its first rows fit the types that its columns are declared with. Any
//! other is read to its end first, since only all of its values tell what type holds them.

use feedmill_plugin_api::database::{Cursor, FirstRows, Spool, Statement};
use feedmill_plugin_api::prelude::*;

use crate::cells::Cells;
use crate::decode::{self, Evidence};
use crate::readings::{Chunk, Heading};
use crate::session::Shared;

pub struct Rows {
    shared: Shared,
    id: u64,
    columns: Vec<Column>,
    declared: Vec<Option<Type>>,
    preferred: Vec<Option<Type>>,
    /// The caller has types to state, and needs the names first.
    awaits_types: bool,
    /// The chunks that were read to settle the types, once that is done.
    ahead: Option<Result<Spool>>,
}

impl Rows {
    pub fn open(shared: &Shared, sql: Statement, parameters: &Table) -> Result<Self> {
        let (id, columns) = shared.with(|connection| connection.open_reading(sql, parameters))?;
        Ok(Self::new(shared, id, columns))
    }

    pub fn first_rows(shared: &Shared, sql: Statement, parameters: &Table) -> Result<FirstRows> {
        let (found, id, columns) = shared.with(|it| it.open_first_rows(sql, parameters))?;
        Ok((found, Box::new(Self::new(shared, id, columns))))
    }

    fn new(shared: &Shared, id: u64, columns: Vec<Heading>) -> Self {
        Self {
            shared: shared.clone(),
            id,
            declared: columns.iter().map(|heading| heading.declared).collect(),
            preferred: vec![None; columns.len()],
            columns: columns
                .into_iter()
                .map(|heading| Column::new(heading.name, heading.usual))
                .collect(),
            awaits_types: false,
            ahead: None,
        }
    }

    fn chunk(&self) -> Result<Option<Chunk>> {
        self.shared
            .with(|connection| connection.next_chunk(self.id))
    }

    /// Reads as far as it takes to give each column its type.
    fn settle(&mut self) -> Result<Spool> {
        let mut ahead = Spool::default();
        let mut evidence = vec![Evidence::default(); self.columns.len()];
        let open: Vec<usize> = (0..self.columns.len())
            .filter(|&at| self.preferred[at].is_none())
            .collect();
        while let Some(chunk) = self.chunk()? {
            for &at in &open {
                let fits = |ty: &Type| decode::column(&chunk[at], &Column::new("", *ty)).is_ok();
                self.declared[at] = self.declared[at].filter(fits);
                evidence[at].add(&chunk[at]);
            }
            ahead.push(Cells::pack(chunk))?;
            if open.iter().all(|&at| self.declared[at].is_some()) {
                break;
            }
        }
        for (at, column) in self.columns.iter_mut().enumerate() {
            column.ty = self.preferred[at]
                .or(self.declared[at])
                .or(evidence[at].ty())
                .unwrap_or(column.ty);
        }
        Ok(ahead)
    }

    fn ahead(&mut self) -> Result<&mut Spool> {
        let ahead = self.ahead.take().unwrap_or_else(|| self.settle());
        self.ahead.insert(ahead).as_mut().map_err(|e| e.clone())
    }
}

impl Cursor for Rows {
    fn columns(&mut self) -> Vec<Column> {
        if !self.awaits_types {
            // `next` reports a failure.
            let _ = self.ahead();
        }
        self.columns.clone()
    }

    fn prefer(&mut self, types: Vec<Option<Type>>) {
        self.awaits_types = types.is_empty();
        for (at, ty) in types.into_iter().enumerate().take(self.columns.len()) {
            self.preferred[at] = ty;
            self.columns[at].ty = ty.unwrap_or(self.columns[at].ty);
        }
    }

    fn next(&mut self) -> Result<Option<Batch>> {
        let ahead = self.ahead()?.pop()?.as_ref().map(Cells::unpack);
        let Some(chunk) = ahead.map_or_else(|| self.chunk(), |chunk| Ok(Some(chunk)))? else {
            return Ok(None);
        };
        let decode = |(at, cells): (usize, &Cells)| {
            let column = &self.columns[at];
            decode::column(cells, column).map_err(|error| match self.preferred[at] {
                Some(_) => error,
                None => error.help(format!(
                    "SQLite lets any column hold any value: state a type that holds them all, \
                     with `columns = [\"{}\"]` or a CAST",
                    Column::new(&column.name, Type::TEXT)
                )),
            })
        };
        let arrays = chunk
            .iter()
            .enumerate()
            .map(decode)
            .collect::<Result<_>>()?;
        Ok(Some(Batch::new(
            chunk.first().map_or(0, Cells::rows),
            arrays,
        )))
    }
}

impl Drop for Rows {
    fn drop(&mut self) {
        self.shared
            .with(|connection| connection.close_reading(self.id));
    }
}
