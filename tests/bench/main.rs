//! The benchmark: `cargo bench`. It prints a table, or JSON with `-- --json`, and fails if a target is missed.

mod scheduling;

use std::process::ExitCode;

use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    measure: String,
    median_millis: f64,
    target_millis: Option<f64>,
    note: String,
}

fn main() -> anyhow::Result<ExitCode> {
    let rows = scheduling::measure()?;
    let is_missed = |row: &Row| row.target_millis.is_some_and(|target| row.median_millis > target);
    if std::env::args().any(|argument| argument == "--json") {
        println!("{}", serde_json::to_string_pretty(&rows)?);
    } else {
        println!("{:<78} {:>10} {:>10}", "MEASURE", "MEDIAN MS", "TARGET MS");
        for row in &rows {
            let target = row.target_millis.map_or("-".to_owned(), |target| format!("{target:.3}"));
            println!(
                "{:<78} {:>10.3} {target:>10}   {}{}",
                row.measure,
                row.median_millis,
                if is_missed(row) { "MISSED " } else { "" },
                row.note
            );
        }
    }
    Ok(if rows.iter().any(is_missed) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
