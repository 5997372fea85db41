use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    atoll_agent::Options::parse().run()
}
