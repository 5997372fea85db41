//! Metrics in the process's one registry. Labels come from short fixed lists, never from names or error texts.

pub use prometheus::{IntCounterVec, IntGauge, IntGaugeVec};
use prometheus::{Opts, core::Collector};

pub fn counter(name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    register(IntCounterVec::new(Opts::new(name, help), labels))
}

pub fn gauge(name: &str, help: &str) -> IntGauge {
    register(IntGauge::new(name, help))
}

pub fn gauges(name: &str, help: &str, labels: &[&str]) -> IntGaugeVec {
    register(IntGaugeVec::new(Opts::new(name, help), labels))
}

fn register<M: Collector + Clone + 'static>(metric: prometheus::Result<M>) -> M {
    let metric = metric.expect("metric names are valid constants");
    prometheus::register(Box::new(metric.clone())).expect("each metric is registered once");
    metric
}
