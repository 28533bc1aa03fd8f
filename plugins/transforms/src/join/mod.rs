mod run;

use feedmill_plugin_api::config::{ByteSize, OneOrMany};
use feedmill_plugin_api::prelude::*;

use crate::keys::Entered;
use crate::matching::{self, On, Sides};
use crate::memory::Limit;
use crate::names;

const RIGHT: usize = 1;

/// Pairs the rows of two inputs, `from = [left, right]`, that have the same key. The right input
/// is held in memory, and the left one's order is kept. A NULL key matches nothing.
#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Join {
    /// `{ "left column" = "right column" }`, or the names of columns that both have.
    on: On,
    /// Which rows to keep that have no partner.
    #[serde(default)]
    how: How,
    /// The right input's columns to add, each as `"name"` or `"name as other"`. By default all,
    /// less the keys that have the name of their left key.
    add: Option<OneOrMany<String>>,
    /// Lets NULL in a key equal NULL. By default it equals nothing.
    #[serde(default)]
    match_null: bool,
    /// The most that the right input may take, "2GiB" by default. Past it the run fails.
    memory: Option<ByteSize>,
}

#[derive(Clone, Copy, Default, serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
enum How {
    /// None.
    #[default]
    Inner,
    /// Those of the left input.
    Left,
    /// Those of the right input, after all other rows.
    Right,
    /// Those of both.
    Full,
}

struct Planned {
    host: Host,
    left: Vec<Column>,
    right: Vec<Column>,
    columns: Vec<Column>,
    key: Sides,
    /// The positions, left and right, of keys that have one name and so make one column.
    shared: Vec<(usize, usize)>,
    /// The positions of the right columns that follow the left ones.
    added: Vec<usize>,
    keeps_left: bool,
    keeps_right: bool,
    match_null: bool,
    limit: Limit,
}

impl StagePlugin for Join {
    const NAME: &str = "join";
    const KIND: Kind = Kind::Transform;

    fn effects(&self) -> Effects {
        Effects {
            inputs: Some(2),
            ..Effects::default()
        }
    }

    fn plan(self, inputs: &[Vec<Column>], host: &Host) -> Result<Arc<dyn Stage>> {
        let [left, right] = inputs else {
            return Err(Error::new("a join takes `from = [left, right]`").key("from"));
        };
        let keeps_left = matches!(self.how, How::Left | How::Full);
        let keeps_right = matches!(self.how, How::Right | How::Full);
        // An empty file that is read with no `columns` has none, and no rows.
        let add = self.add.as_deref().unwrap_or_default();
        let (left, right) = match (left.is_empty(), right.is_empty()) {
            (true, false) if keeps_right => (&self.on.left_keys(right), right),
            (false, true) if keeps_left => (left, &self.on.right_columns(left, add)),
            (true, false) | (false, true) => {
                let run = stage::each_batch(|_, _| Ok(()));
                let plan = stage::Plan::new(Shape::rows(Vec::new()), move |_| Ok(run.clone()));
                return Ok(plan.stage());
            }
            _ => (left, right),
        };
        let key = self.on.plan(left, right, "the right input")?;
        let (mut columns, mut shared) = (left.clone(), Vec::new());
        for (a, b) in key.left.iter().zip(&key.right) {
            if find_column(left, &right[b.at].name).is_ok_and(|at| at == a.at) {
                shared.push((a.at, b.at));
                columns[a.at].ty = if keeps_right { a.common } else { a.ty };
            }
        }
        let added = match &self.add {
            Some(add) => matching::add_columns(&mut columns, right, add)?,
            None => add_all(&mut columns, right, &shared)?,
        };
        for (at, column) in columns.iter_mut().enumerate() {
            column.nullable |= if at < left.len() {
                keeps_right
            } else {
                keeps_left
            };
        }
        let shape = Shape {
            dictionaries: true,
            first_input: Some(RIGHT),
            ..Shape::rows(columns.clone())
        };
        let planned = Arc::new(Planned {
            host: host.clone(),
            left: left.clone(),
            right: right.clone(),
            columns,
            key,
            shared,
            added,
            keeps_left,
            keeps_right,
            match_null: self.match_null,
            limit: Limit::new(self.memory),
        });
        let shared = planned.clone();
        let plan = stage::Plan::new(shape, move |wanted| Ok(run::start(&shared, wanted)));
        let needs = move |wanted: &Wanted| planned.needs(&wanted.columns[0]).into();
        Ok(plan.needs(needs).stage())
    }
}

fn add_all(
    columns: &mut Vec<Column>,
    right: &[Column],
    shared: &[(usize, usize)],
) -> Result<Vec<usize>> {
    let is_own = |at: &usize| shared.iter().all(|(_, key)| key != at);
    let added: Vec<usize> = (0..right.len()).filter(is_own).collect();
    for column in added.iter().map(|&at| &right[at]) {
        names::add(columns, column.clone()).map_err(|error| {
            let name = &column.name;
            error.help(format!(
                "list the right input's columns in `add`, renamed: \"{name} as right_{name}\""
            ))
        })?;
    }
    Ok(added)
}

impl Planned {
    /// Whether the index is made only once all the right rows have come.
    fn waits(&self) -> bool {
        self.match_null || Entered::waits(&self.key.right)
    }

    fn needs(&self, wanted: &[bool]) -> [Vec<bool>; 2] {
        let (mut left, mut right) = (wanted[..self.left.len()].to_vec(), self.held(wanted));
        for (a, b) in self.key.left.iter().zip(&self.key.right) {
            (left[a.at], right[b.at]) = (true, true);
        }
        [left, right]
    }

    /// The right columns that are read once the right input has ended.
    fn held(&self, wanted: &[bool]) -> Vec<bool> {
        let (mut held, key) = (vec![false; self.right.len()], &self.key.right);
        for (&at, read) in self.added.iter().zip(&wanted[self.left.len()..]) {
            held[at] |= read;
        }
        if self.keeps_right || self.waits() {
            key.iter().for_each(|column| held[column.at] = true);
        }
        held
    }
}
