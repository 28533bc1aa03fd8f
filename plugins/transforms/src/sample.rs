use std::hash::{BuildHasher, RandomState};

use feedmill_plugin_api::arrow::UInt64Array;
use feedmill_plugin_api::arrow::buffer::BooleanBuffer;
use feedmill_plugin_api::arrow::cast::AsArray;
use feedmill_plugin_api::database::Spool;
use feedmill_plugin_api::prelude::*;

/// Picks rows at random, and keeps their order. The others go to the output `rest`.
#[derive(Clone, Copy, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sample {
    /// The chance of each row to be picked, from 0 to 100.
    percent: Option<f64>,
    /// Or how many to pick. All rows then wait in the temporary folder until the last has come.
    rows: Option<u64>,
    /// With a seed, the same input always gives the same sample.
    seed: Option<i64>,
}

impl StagePlugin for Sample {
    const NAME: &str = "sample";
    const KIND: Kind = Kind::Transform;

    fn plan(self, inputs: &[Vec<Column>], _: &Host) -> Result<Arc<dyn Stage>> {
        if self.percent.is_some() == self.rows.is_some() {
            return Err(Error::new("a sample takes either `percent` or `rows`"));
        }
        if self.percent.is_some_and(|it| !(0.0..=100.0).contains(&it)) {
            return Err(Error::new("this must be from 0 to 100").key("percent"));
        }
        let shape = Shape::rows(inputs[0].clone()).output("rest", inputs[0].clone());
        Ok(stage::stateful(shape, move || {
            Ok(Picking {
                keys: self,
                state: self
                    .seed
                    .map_or_else(|| RandomState::new().hash_one(()), |it| it as u64),
                waiting: Spool::default(),
                count: 0,
            })
        }))
    }
}

struct Picking {
    keys: Sample,
    state: u64,
    /// Rows with their origins as a last column.
    waiting: Spool,
    count: u64,
}

impl Picking {
    /// From 0 up to 1, by SplitMix64. A library's generator may change between its releases, and
    /// a seed's sample must not.
    fn draw(&mut self) -> f64 {
        self.state = self.state.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mut bits = (self.state ^ self.state >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        ((bits ^ bits >> 31) >> 11) as f64 / (1u64 << 53) as f64
    }
}

fn send(batch: &Batch, picked: BooleanBuffer, out: &mut dyn Outputs) -> Result<()> {
    out.send(0, batch.filter(&picked.clone().into())?)?;
    out.send(1, batch.filter(&(!&picked).into())?)
}

impl Stateful for Picking {
    fn process(&mut self, batch: Batch, out: &mut dyn Outputs) -> Result<()> {
        if let Some(percent) = self.keys.percent {
            let picked =
                BooleanBuffer::collect_bool(batch.rows(), |_| self.draw() * 100.0 < percent);
            return send(&batch, picked, out);
        }
        self.count += batch.rows() as u64;
        let origins = batch.origins().cloned();
        let origins = origins.unwrap_or_else(|| UInt64Array::from_value(0, batch.rows()));
        self.waiting.push(batch.with_added(Arc::new(origins)))
    }

    /// Picks each row with the chance that makes all samples of that size equally likely.
    fn finish(&mut self, out: &mut dyn Outputs) -> Result<()> {
        let (mut wanted, mut left) = (self.keys.rows.unwrap_or(0), self.count);
        while let Some(batch) = self.waiting.pop()? {
            let (origins, columns) = batch.columns().split_last().expect("origins were added");
            let batch = batch
                .with_columns(columns.to_vec())
                .with_origins(origins.as_primitive().clone());
            let picked = BooleanBuffer::collect_bool(batch.rows(), |_| {
                let is_picked = wanted >= left || self.draw() * (left as f64) < wanted as f64;
                (wanted, left) = (wanted - u64::from(is_picked), left - 1);
                is_picked
            });
            send(&batch, picked, out)?;
        }
        Ok(())
    }
}
