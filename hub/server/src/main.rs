use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    atoll_hub::Options::parse().run()
}
