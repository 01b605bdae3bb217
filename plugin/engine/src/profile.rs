//! The time that each node takes.

use std::collections::HashMap;
use std::time::Duration;

use crate::graph::Origin;

/// The time that one node of a model took, over all profiled runs.
#[derive(Clone, Debug)]
pub struct LayerTime {
    pub name: String,
    pub operator: String,
    pub calls: u64,
    pub time: Duration,
    /// Of one call. On a busy machine it says more than the mean.
    pub fastest: Duration,
}

#[derive(Default)]
pub(crate) struct Profile {
    pub layers: Vec<LayerTime>,
    rows: HashMap<Origin, usize>,
}

impl Profile {
    pub fn record(&mut self, origin: &Origin, time: Duration) {
        let row = self.rows.get(origin).copied().unwrap_or_else(|| {
            let Origin { name, operator } = origin.clone();
            self.rows.insert(origin.clone(), self.layers.len());
            self.layers.push(LayerTime { name, operator, calls: 0, time: Duration::ZERO, fastest: time });
            self.layers.len() - 1
        });
        let layer = &mut self.layers[row];
        (layer.calls, layer.time, layer.fastest) = (layer.calls + 1, layer.time + time, layer.fastest.min(time));
    }
}
