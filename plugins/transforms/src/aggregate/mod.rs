mod accumulate;
mod call;
mod run;

use feedmill_plugin_api::config::{ByteSize, Expression, OneOrMany};
use feedmill_plugin_api::prelude::*;
use indexmap::IndexMap;

use crate::keys::Grouper;
use crate::memory::Limit;
use crate::names;
use crate::operand::Operands;
use accumulate::Fold;
use call::Function;

/// Sums rows up: into one row, or one for each group, in order of first appearance.
#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Aggregate {
    /// What to group by: `"column"`, `"column as name"` or `"expression as name"`.
    #[serde(default)]
    by: OneOrMany<Expression>,
    /// A column's name and one call of `SUM`, `MIN`, `MAX`, `AVG` or `COUNT` on any expression,
    /// or `COUNT(*)`, or `COUNT(DISTINCT …)`. NULLs are passed over.
    #[serde(default)]
    columns: IndexMap<String, Expression>,
    /// The most that the groups may take, "2GiB" by default. Past it the run fails.
    memory: Option<ByteSize>,
}

/// One result column.
struct Total {
    name: String,
    function: Function,
    /// The types of its argument and of its result.
    of: Type,
    ty: Type,
    /// Its places in [`Planned::folds`].
    folds: Vec<usize>,
}

struct Planned {
    /// The keys, and then the arguments.
    operands: Operands,
    keys: usize,
    /// Each argument as it was written, and its type. Calls share those that they have in common.
    arguments: Vec<(String, Type)>,
    /// Each with the place of its argument, unless it counts all rows.
    folds: Vec<(Fold, Option<usize>)>,
    totals: Vec<Total>,
    grouper: Grouper,
    limit: Limit,
}

impl StagePlugin for Aggregate {
    const NAME: &str = "aggregate";
    const KIND: Kind = Kind::Transform;

    fn plan(self, inputs: &[Vec<Column>], host: &Host) -> Result<Arc<dyn Stage>> {
        if self.by.is_empty() && self.columns.is_empty() {
            let error = Error::new("there is nothing to work out");
            return Err(error.help("give `columns`, such as { rows = 'COUNT(*)' }, or `by`"));
        }
        let (mut operands, mut columns) = (Operands::new(&inputs[0]), Vec::new());
        for (number, text) in self.by.iter().enumerate() {
            let column = key_column(&mut operands, &inputs[0], text, host);
            let added = column.and_then(|column| names::add(&mut columns, column));
            added.key(format!("by.{number}"))?;
        }
        let mut planned = Planned {
            keys: operands.len(),
            operands,
            arguments: Vec::new(),
            folds: Vec::new(),
            totals: Vec::new(),
            grouper: Grouper::new(columns.iter().map(|column| column.ty).collect()),
            limit: Limit::new(self.memory),
        };
        for (name, text) in &self.columns {
            let column = planned.add_total(name, text, host);
            let added = column.and_then(|column| names::add(&mut columns, column));
            added.key(format!("columns.{name}"))?;
        }
        let shape = Shape {
            rejects: true,
            dictionaries: true,
            ..Shape::rows(columns)
        };
        let planned = Arc::new(planned);
        let shared = planned.clone();
        let plan = stage::Plan::new(shape, move |wanted| Ok(run::start(&shared, wanted)));
        Ok(plan.needs(move |_| planned.operands.needs(&[])).stage())
    }
}

fn key_column(
    operands: &mut Operands,
    input: &[Column],
    text: &str,
    host: &Host,
) -> Result<Column> {
    if let Ok((at, column)) = names::pick(input, text) {
        operands.add_column(at);
        return Ok(column);
    }
    let (expression, name) = names::split_alias(text).unzip();
    let ty = operands.add_key(host, text, expression.unwrap_or(text).len())?;
    let unnamed = || Error::new("this key needs a name").help(format!("write '{text} as name'"));
    Ok(Column::new(name.ok_or_else(unnamed)?, ty))
}

impl Planned {
    fn add_total(&mut self, name: &str, text: &str, host: &Host) -> Result<Column> {
        let (function, part) = call::parse(text)?;
        let mut argument = None;
        if let Some(part) = part {
            let written = &text[part.clone()];
            argument = self.arguments.iter().position(|known| known.0 == written);
            if argument.is_none() {
                let ty = self.operands.add(host, text, part, Some(name))?;
                argument = Some(self.arguments.len());
                self.arguments.push((written.to_owned(), ty));
            }
        }
        let of = argument.map_or(Type::Bool, |at| self.arguments[at].1);
        let (ty, folds) = function.plan(of)?;
        let place = |fold| {
            let known = self.folds.iter().position(|&f| f == (fold, argument));
            known.unwrap_or_else(|| {
                self.folds.push((fold, argument));
                self.folds.len() - 1
            })
        };
        let folds = folds.into_iter().map(place).collect();
        self.totals.push(Total {
            name: name.to_owned(),
            function,
            of,
            ty,
            folds,
        });
        Ok(match function {
            Function::Count | Function::CountDistinct => Column::new(name, ty).not_null(),
            _ => Column::new(name, ty),
        })
    }

    /// Whether all that matters of an argument is its least or greatest value over all rows.
    fn only_extremes(&self, argument: usize) -> bool {
        let mut folds = self.folds.iter().filter(|fold| fold.1 == Some(argument));
        self.keys == 0 && folds.all(|(fold, _)| matches!(fold, Fold::Least(..)))
    }

    /// Names the result that a failed fold is for.
    fn blame(&self, fold: usize, error: Error) -> Error {
        match self.totals.iter().find(|total| total.folds.contains(&fold)) {
            Some(total) => error.column(&total.name),
            None => error,
        }
    }
}
