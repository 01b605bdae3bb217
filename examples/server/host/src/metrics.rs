//! What `/metrics` tells Prometheus.

use std::fs;
use std::time::Duration;

use hyper::StatusCode;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::reply::{Failure, Response, fail, whole};

type Labels<const N: usize> = [(&'static str, String); N];

pub struct Metrics {
    requests: Family<Labels<2>, Counter>,
    seconds: Family<Labels<1>, Histogram>,
    pub workers: Gauge,
    pub busy: Gauge,
    pub queued: Gauge,
    pub connections: Gauge,
    pub traps: Counter,
    pub tokens: Counter,
}

impl Metrics {
    pub fn new() -> Self {
        let (requests, workers, busy, queued, connections, traps, tokens) = Default::default();
        // From a millisecond to a minute.
        let seconds =
            Family::new_with_constructor((|| Histogram::new(exponential_buckets(0.001, 2.0, 17))) as fn() -> _);
        Self { requests, seconds, workers, busy, queued, connections, traps, tokens }
    }

    /// `route` is one of a few names, so that clients cannot make the series multiply.
    pub fn count(&self, route: &'static str, status: StatusCode, time: Duration) {
        self.requests.get_or_create(&[("route", route.into()), ("status", status.as_str().into())]).inc();
        self.seconds.get_or_create(&[("route", route.into())]).observe(time.as_secs_f64());
    }

    pub fn report(&self) -> Result<Response, Failure> {
        let (mut registry, mut text) = (Registry::default(), String::new());
        registry.register("server_requests", "Requests that were answered", self.requests.clone());
        registry.register("server_request_seconds", "From a request's headers to its response's", self.seconds.clone());
        registry.register("server_workers", "VMs that serve requests", self.workers.clone());
        registry.register("server_busy_workers", "Workers that have a request", self.busy.clone());
        registry.register("server_queued_requests", "Requests that wait for a worker", self.queued.clone());
        registry.register("server_connections", "Open connections", self.connections.clone());
        registry.register("server_guest_traps", "Guests that trapped and were replaced", self.traps.clone());
        registry.register("server_generated_tokens", "Tokens in chat replies", self.tokens.clone());
        if let Some(bytes) = resident_bytes() {
            let gauge: Gauge = Gauge::default();
            gauge.set(bytes);
            registry.register("process_resident_memory_bytes", "Resident memory", gauge);
        }
        encode(&mut text, &registry).map_err(|error| fail!(INTERNAL_SERVER_ERROR, "{error}"))?;
        Ok(whole(StatusCode::OK, "application/openmetrics-text; version=1.0.0; charset=utf-8", text))
    }
}

fn resident_bytes() -> Option<i64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"))?;
    Some(kib.trim().parse::<i64>().ok()? << 10)
}
