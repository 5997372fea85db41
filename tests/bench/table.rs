//! The results.

use std::time::{Duration, Instant};

use serde::Serialize;

#[derive(Default, Serialize)]
pub(crate) struct Table {
    rows: Vec<Row>,
    /// The parts that failed before their end.
    unfinished: Vec<&'static str>,
    #[serde(skip)]
    part: &'static str,
}

#[derive(Serialize)]
struct Row {
    part: &'static str,
    measure: String,
    value: f64,
    unit: Unit,
    /// The most that it may be.
    target: Option<f64>,
    missed: bool,
    note: String,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Unit {
    Milliseconds,
    Seconds,
    Mebibytes,
    Megabytes,
    Count,
    Ratio,
    Cores,
}

impl Table {
    pub(crate) fn begin(&mut self, part: &'static str) {
        self.part = part;
        eprintln!("\n{:<80} {:>14} {:>12}", part.to_uppercase(), "VALUE", "TARGET");
    }

    pub(crate) fn add(&mut self, measure: &str, value: f64, unit: Unit, target: Option<f64>, note: impl ToString) {
        let (missed, note) = (target.is_some_and(|target| value > target), note.to_string());
        let (symbol, digits) = match unit {
            Unit::Milliseconds => ("ms", 2),
            Unit::Seconds => ("s", 1),
            Unit::Mebibytes => ("MiB", 1),
            Unit::Megabytes => ("MB", 1),
            Unit::Count => ("", usize::from(value.fract() != 0.0)),
            Unit::Ratio => ("x", 2),
            Unit::Cores => ("cores", 2),
        };
        let (shown, most) =
            (format!("{value:.digits$} {symbol:<3}"), target.map_or("-".to_owned(), |most| most.to_string()));
        eprintln!("{measure:<80} {shown:>14} {most:>12}   {}{note}", if missed { "MISSED " } else { "" });
        self.rows.push(Row { part: self.part, measure: measure.to_owned(), value, unit, target, missed, note });
    }

    pub(crate) fn give_up(&mut self) {
        eprintln!("NOT FINISHED: {}", self.part);
        self.unfinished.push(self.part);
    }

    pub(crate) fn is_good(&self) -> bool {
        self.unfinished.is_empty() && !self.rows.iter().any(|row| row.missed)
    }
}

pub(crate) fn timed(work: impl FnOnce()) -> Duration {
    let started = Instant::now();
    work();
    started.elapsed()
}

/// In seconds.
pub(crate) fn median(mut times: Vec<Duration>) -> f64 {
    times.sort();
    (times[(times.len() - 1) / 2] + times[times.len() / 2]).as_secs_f64() / 2.0
}
