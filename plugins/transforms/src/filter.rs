use feedmill_plugin_api::config::Expression;
use feedmill_plugin_api::prelude::*;

use crate::split;

/// Keeps the rows for which a condition is true.
#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    /// The condition. NULL is not true.
    r#where: Expression,
}

impl StagePlugin for Filter {
    const NAME: &str = "filter";
    const KIND: Kind = Kind::Transform;

    fn plan(self, inputs: &[Vec<Column>], host: &Host) -> Result<Arc<dyn Stage>> {
        let condition = Formula::condition(host, &self.r#where, &inputs[0]).key("where")?;
        let shape = Shape::rows(inputs[0].clone());
        Ok(split::by_cases(shape, vec![condition], false))
    }
}
