use feedmill_plugin_api::arrow::buffer::BooleanBuffer;
use feedmill_plugin_api::config::Expression;
use feedmill_plugin_api::prelude::*;
use indexmap::IndexMap;

use crate::failures::Failures;
use crate::mask;

/// Once no more than one row in this many is left, later cases are asked about those rows alone.
const FEW_LEFT: usize = 8;

/// Sends each row to the output of the first case that is true for it.
#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Split {
    /// An output's name and its condition, in the order to try them. NULL is not true.
    cases: IndexMap<String, Expression>,
    /// The name of the output for the rows that no case takes, "default" by default.
    default: Option<String>,
    /// Fails a row whose condition is NULL, as SSIS does.
    #[serde(default)]
    strict: bool,
}

impl StagePlugin for Split {
    const NAME: &str = "split";
    const KIND: Kind = Kind::Transform;

    fn plan(self, inputs: &[Vec<Column>], host: &Host) -> Result<Arc<dyn Stage>> {
        let (mut shape, mut cases) = (Shape::default(), Vec::new());
        for (name, condition) in &self.cases {
            let key = format!("cases.{name}");
            shape = add_output(shape, name, &inputs[0]).key(&key)?;
            cases.push(Formula::condition(host, condition, &inputs[0]).key(&key)?);
        }
        let last = self.default.as_deref().unwrap_or("default");
        let shape = add_output(shape, last, &inputs[0]).key("default")?;
        Ok(by_cases(shape, cases, self.strict))
    }
}

fn add_output(shape: Shape, name: &str, columns: &[Column]) -> Result<Shape> {
    let refusal = match name {
        "" => Error::new("an output needs a name"),
        "rejects" => Error::new("`rejects` is the output for rows whose condition fails")
            .help("give this output another name"),
        _ if shape.outputs.iter().any(|output| output.name == name) => {
            Error::new(format!("there would be two outputs called `{name}`"))
                .help("`default` names the output for the rows that no case takes")
        }
        _ => return Ok(shape.output(name, columns.to_vec())),
    };
    Err(refusal)
}

/// A stage with an output for each case, and perhaps one more for the rows that none takes.
pub fn by_cases(mut shape: Shape, cases: Vec<Formula>, strict: bool) -> Arc<dyn Stage> {
    (shape.rejects, shape.dictionaries, shape.merges_items) = (true, true, true);
    let columns = shape.outputs[0].columns.clone();
    let names = shape.outputs.iter().map(|it| it.name.clone()).collect();
    let planned = Arc::new(Cases {
        columns,
        names,
        cases,
        strict,
    });
    let cases = planned.clone();
    let start = move |wanted| {
        let cases = cases.clone();
        Ok(stage::each_batch(move |batch, out| {
            cases.route(batch, &wanted, out)
        }))
    };
    let needs = move |wanted: &Wanted| {
        let read = |at: usize| wanted.columns.iter().any(|output| output[at]);
        let mut needed: Vec<bool> = (0..planned.columns.len()).map(read).collect();
        for case in &planned.cases {
            case.add_needs(&mut needed);
        }
        vec![needed]
    };
    stage::Plan::new(shape, start).needs(needs).stage()
}

struct Cases {
    columns: Vec<Column>,
    names: Vec<String>,
    cases: Vec<Formula>,
    strict: bool,
}

impl Cases {
    fn route(&self, mut batch: Batch, wanted: &Wanted, out: &mut dyn Outputs) -> Result<()> {
        let mut left = BooleanBuffer::new_set(batch.rows());
        let mut failures = Failures::default();
        for (output, case) in self.cases.iter().enumerate() {
            let open = left.count_set_bits();
            if open == 0 {
                break;
            }
            // Failures are kept by row number, which holds only while the batch stays the same.
            if open <= batch.rows() / FEW_LEFT && failures.is_empty() {
                batch = batch.filter(&left.into())?;
                left = BooleanBuffer::new_set(open);
            }
            let mut evaluated = case.evaluate(&batch)?;
            if let Some(nulls) = self
                .strict
                .then(|| evaluated.values.logical_nulls())
                .flatten()
            {
                let (rows, name) = (!nulls.inner(), &self.names[output]);
                let failure = |row| {
                    (
                        row,
                        Error::new(format!("the condition of `{name}` is NULL")),
                    )
                };
                evaluated
                    .failures
                    .extend((&rows & &left).set_indices().map(failure));
            }
            let taken = &mask::true_rows(&evaluated.values) & &left;
            left ^= &taken;
            if !evaluated.failures.is_empty() {
                let mut open: Vec<bool> = left.iter().collect();
                for (row, error) in evaluated.failures {
                    if std::mem::take(&mut open[row]) {
                        failures.add(row, error);
                    }
                }
                left = open.into();
            }
            mask::send(&batch, taken, output, wanted, out)?;
        }
        failures.reject(&batch, &self.columns, out)?;
        match wanted.columns.len() > self.cases.len() {
            true => mask::send(&batch, left, self.cases.len(), wanted, out),
            false => Ok(()),
        }
    }
}
