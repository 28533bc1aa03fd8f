//! Fits the columns of a flow to those of a table.

use feedmill_plugin_api::arrow::cast::AsArray;
use feedmill_plugin_api::database::TableColumn;
use feedmill_plugin_api::prelude::*;
use feedmill_plugin_api::suggestion;

pub struct Fit {
    /// If there are any, they give the columns in place of the rows' own.
    pub formulas: Vec<Formula>,
    from: Vec<Type>,
    /// For the columns at these positions: from an instant to a wall clock, or back.
    zoned: Vec<(usize, Formula)>,
    /// The table's column for each of the flow's.
    pub columns: Vec<Column>,
}

/// The column called `name`: exactly so or, failing that, in another case.
pub fn find<'a>(known: &'a [TableColumn], name: &str) -> Option<&'a TableColumn> {
    known.iter().find(|c| c.column.name == name).or_else(|| {
        let name = name.to_lowercase();
        known.iter().find(|c| c.column.name.to_lowercase() == name)
    })
}

pub fn lacks(table: &str, known: &[TableColumn], columns: &[&Column]) -> Error {
    let names: Vec<String> = columns.iter().map(|c| format!("`{}`", c.name)).collect();
    let error = Error::new(format!(
        "the table `{table}` has no column {}",
        names.join(", ")
    ));
    let known = || known.iter().map(|known| known.column.name.as_str());
    let near = columns
        .iter()
        .find_map(|c| Some((&c.name, suggestion(&c.name, known())?)));
    error.help(match near {
        Some((name, near)) => format!(
            "`select` can rename `{name}` to `{near}` or leave it out, and `add_columns = true` adds it"
        ),
        None => "leave it out with `select`, or add it with `add_columns = true`".into(),
    })
}

impl Fit {
    pub fn new(table: &str, source: &[Column], known: &[TableColumn], host: &Host) -> Result<Self> {
        let mut columns: Vec<Column> = Vec::with_capacity(source.len());
        for from in source {
            let to = find(known, &from.name).ok_or_else(|| lacks(table, known, &[from]))?;
            if let Some(at) = columns
                .iter()
                .position(|taken| taken.name == to.column.name)
            {
                return Err(Error::new(format!(
                    "both `{}` and `{}` match the column `{}` of `{table}`",
                    source[at].name, from.name, to.column.name
                )));
            }
            let ty = if to.any_type { from.ty } else { to.column.ty };
            columns.push(Column {
                ty,
                ..to.column.clone()
            });
        }
        let mut from: Vec<Type> = source.iter().map(|column| column.ty).collect();
        let mut zoned = Vec::new();
        for (at, to) in columns.iter().enumerate() {
            if let Some(formula) = between_zones(from[at], to, host)? {
                from[at] = formula.ty;
                zoned.push((at, formula));
            }
        }
        Ok(Self {
            formulas: Vec::new(),
            from,
            zoned,
            columns,
        })
    }

    /// Refuses NULL in the columns at `positions`, and gives their names in the table.
    pub fn require(&mut self, positions: &[usize]) -> Vec<String> {
        let require = |&at: &usize| {
            self.columns[at].nullable = false;
            self.columns[at].name.clone()
        };
        positions.iter().map(require).collect()
    }

    /// The rows with the table's types, or the error of the first that does not fit.
    pub fn apply(&self, batch: &Batch) -> Result<Batch> {
        let computed = self.formulas.iter().zip(&self.columns);
        let computed =
            computed.map(|(formula, to)| formula.values(batch).map_err(|e| e.column(&to.name)));
        let mut batch = match self.formulas.is_empty() {
            true => batch.clone(),
            false => batch.with_columns(computed.collect::<Result<_>>()?),
        };
        for (at, formula) in &self.zoned {
            let values = formula.values(&batch.with_columns(vec![batch.column(*at).clone()]));
            batch = batch.with_column(*at, values.map_err(|e| e.column(&self.columns[*at].name))?);
        }
        let column = |at: usize| {
            let array = crate::column::fit(&batch, at, self.from[at], &self.columns[at])?;
            match first_with_nul(&array) {
                None => Ok(array),
                Some(row) => Err(Error::new("text in a database cannot hold a NUL byte")
                    .column(&self.columns[at].name)
                    .value(Value::at(&array, Type::TEXT, row))
                    .at(batch.origin(row))),
            }
        };
        let (mut arrays, mut errors) = (Vec::with_capacity(self.from.len()), Vec::new());
        for fitted in (0..self.from.len()).map(column) {
            match fitted {
                Ok(array) => arrays.push(array),
                Err(error) => errors.push(error),
            }
        }
        let first = errors.into_iter().min_by_key(|error| error.origin);
        first.map_or_else(|| Ok(batch.with_columns(arrays)), Err)
    }
}

/// Only a `timezone` that the pipeline states may decide what is stored, never the machine's.
fn between_zones(from: Type, to: &Column, host: &Host) -> Result<Option<Formula>> {
    let cast = match (from, to.ty) {
        (Type::TimestampTz, Type::Timestamp) => "(DT_DBTIMESTAMP2,7)value",
        (Type::Timestamp | Type::Date, Type::TimestampTz) => "(DT_DBTIMESTAMPOFFSET,7)value",
        _ => return Ok(None),
    };
    if host.settings().timezone.is_none() {
        let message = format!(
            "a {from} goes into a {} column only in a stated time zone",
            to.ty
        );
        let help = "set the pipeline's `timezone`, such as \"UTC\" or \"Europe/Berlin\"";
        return Err(Error::new(message).column(&to.name).help(help));
    }
    Formula::new(host, cast, &[Column::new("value", from)]).map(Some)
}

fn first_with_nul(array: &ArrayRef) -> Option<usize> {
    let texts = array.as_string_opt::<i32>()?;
    let offsets = texts.value_offsets();
    memchr::memchr(
        0,
        &texts.value_data()[offsets[0] as usize..offsets[texts.len()] as usize],
    )?;
    texts
        .iter()
        .position(|text| text.is_some_and(|text| text.contains('\0')))
}
