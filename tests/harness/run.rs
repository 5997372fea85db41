//! Running programs.

use std::{
    io::Write,
    net::TcpListener,
    ops::Range,
    process::{Command, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use serde_json::Value;

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: Option<i32>,
    pub(crate) out: String,
    pub(crate) err: String,
}

pub(crate) fn atoll() -> Command {
    Command::new(env!("CARGO_BIN_EXE_atoll"))
}

/// It runs in the folder of the charts.
pub(crate) fn helm(words: &str) -> Command {
    let mut helm = Command::new(super::tool("helm"));
    helm.current_dir(super::repository("deploy/charts")).args(words.split_whitespace());
    helm
}

pub(crate) fn run(command: &mut Command, input: &str) -> Ran {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input.as_bytes()));
        child.wait_with_output().unwrap()
    });
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
}

impl Ran {
    /// Its output, given that it succeeded.
    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}\n{}", self.out, self.err);
        self.out
    }

    #[track_caller]
    pub(crate) fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    #[track_caller]
    pub(crate) fn fails(self, code: i32, saying: &str) {
        assert_eq!(self.code, Some(code), "{}\n{}", self.out, self.err);
        super::assert_says(&self.err, saying);
    }
}

/// A program that is stopped when this is dropped, and however the test process ends.
pub(crate) struct Server(std::process::Child);

impl Server {
    pub(crate) fn start(program: &str, arguments: &[&str], adjust: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let mut shell = Command::new("sh");
        shell.args(["-c", r#""$@" & read -r _; kill -s INT $!; kill $!; wait"#, "sh", program]).args(arguments);
        Self(adjust(shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null())).spawn().unwrap())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Waiting closes its input.
        self.0.wait().ok();
    }
}

/// One that stays free until a program listens on it: no other test gets it, and it is below the ports of sandboxes, and
/// those that the kernel gives to connections.
pub(crate) fn free_port() -> u16 {
    const PORTS: Range<u16> = 7000..10_000;
    static TURN: LazyLock<AtomicUsize> = LazyLock::new(|| rand::random_range(0..PORTS.len()).into());
    let next = |_| PORTS.start + u16::try_from(TURN.fetch_add(1, Ordering::Relaxed) % PORTS.len()).unwrap();
    PORTS.map(next).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).expect("no port is free")
}

pub(super) fn signal_to(process: u32, signal: &str) {
    run(Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, signal, &process.to_string()]), "").ok();
}
