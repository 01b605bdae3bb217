//! The settings that hold for a whole engine.

use std::time::Duration;

use wasmedge_tract_kernels::{self as kernels, Cpu};

/// Bounds on what one model may ask for. Memory is bounded by a [`Budget`](crate::Budget).
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub model_bytes: usize,
    /// Counted with functions and subgraphs expanded.
    pub graph_nodes: usize,
    /// How deep loops, branches and calls may nest.
    pub nesting: usize,
    /// For one run, and for preparing one.
    pub run_time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { model_bytes: 2 << 30, graph_nodes: 500_000, nesting: 32, run_time: Duration::from_secs(60) }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Config {
    pub threads: usize,
    pub cpu: Cpu,
    pub limits: Limits,
}

impl Default for Config {
    fn default() -> Self {
        Self { threads: Self::default_threads(), cpu: Cpu::detect(), limits: Limits::default() }
    }
}

impl Config {
    pub fn default_threads() -> usize {
        kernels::cores().min(4)
    }
}
