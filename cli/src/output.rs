//! Printing: results to standard output, and all else to standard error.

use std::io::{self, Write};

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Json,
    Yaml,
}

#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub(crate) struct Output {
    /// Print for a program to read
    #[arg(short = 'o', long = "output", value_name = "FORMAT")]
    pub(crate) format: Option<Format>,
}

impl Output {
    /// The value in the format asked for, or else the text for people.
    pub(crate) fn render(self, value: &impl Serialize, text: impl FnOnce() -> String) -> anyhow::Result<String> {
        Ok(match self.format {
            Some(Format::Json) => serde_json::to_string_pretty(value)? + "\n",
            Some(Format::Yaml) => serde_saphyr::to_string(value)?,
            None => text(),
        })
    }
}

/// Unlike `print!`, this does not panic when the reader has gone, as `head` does.
pub(crate) fn print(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes()).and_then(|()| out.flush())
}

/// Columns as kubectl prints them.
pub(crate) fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = [header.map(str::to_owned)]
        .into_iter()
        .chain(rows.into_iter().map(|row| row.map(|cell| plain(&cell))))
        .collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line =
        |row: &[String; N]| row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}   ")).collect::<String>();
    rows.iter().map(|row| line(row).trim_end().to_owned() + "\n").collect()
}

/// Text from a cluster, with nothing in it that a terminal would act on.
pub(crate) fn plain(text: &str) -> String {
    text.replace(char::is_control, " ")
}

pub(crate) fn or_dash(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).filter(|text| !text.is_empty()).unwrap_or_else(|| "-".to_owned())
}

pub(crate) fn age(since: Timestamp) -> String {
    match Timestamp::now().duration_since(since).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
