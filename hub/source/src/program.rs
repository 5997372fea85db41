//! Running `git`, `helm` and `kustomize` on input that is not trusted.

use std::{
    env,
    ffi::OsStr,
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, anyhow, bail, ensure};
use atoll_render::MAX_FILE_BYTES;
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Command,
    sync::Semaphore,
    time::timeout,
};

/// All of the environment that a program inherits: where programs are, and how the network is reached.
const INHERITED: &str =
    "PATH SSL_CERT_FILE SSL_CERT_DIR HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy";
const MAX_MEMORY_BYTES: u64 = 2 << 30;
/// Those that compute, and those that wait for a server. A server that hangs holds up no chart.
const AT_ONCE: [usize; 2] = [4, 16];

type Locator = dyn Fn(&str) -> anyhow::Result<PathBuf> + Send + Sync;

pub struct Programs {
    locate: Box<Locator>,
    pub(crate) time_limit: Duration,
    turns: [Semaphore; 2],
}

#[derive(Clone, Copy)]
pub(crate) enum Work {
    Computing,
    Fetching,
}

/// A private folder for one job, in which its programs run and have their home. It is deleted when it is dropped.
pub(crate) struct Scratch<'a> {
    pub(crate) programs: &'a Programs,
    root: PathBuf,
    _folder: TempDir,
    settings: Vec<(&'static str, std::ffi::OsString)>,
}

/// A program ran to its end, and said no.
#[derive(Debug, thiserror::Error)]
#[error("{program}: {message}")]
pub(crate) struct Refusal {
    program: &'static str,
    pub(crate) message: String,
}

/// Ends a program and all that it has started, such as the `ssh` below a `git`.
struct Group(Option<Pid>);

impl Programs {
    /// `locate` gives the file of a program, by name. No run of one lasts longer than `time_limit`.
    pub fn new(time_limit: Duration, locate: impl Fn(&str) -> anyhow::Result<PathBuf> + Send + Sync + 'static) -> Self {
        Self { locate: Box::new(locate), time_limit, turns: AT_ONCE.map(Semaphore::new) }
    }

    pub(crate) fn scratch(&self) -> anyhow::Result<Scratch<'_>> {
        let folder = tempfile::Builder::new().prefix("atoll-").permissions(fs::Permissions::from_mode(0o700)).tempdir();
        let folder = folder.context("cannot make a folder to work in; set TMPDIR to one that can be written")?;
        let root = folder.path().canonicalize()?;
        fs::create_dir(root.join("home"))?;
        Ok(Scratch { programs: self, root, _folder: folder, settings: Vec::new() })
    }
}

impl Scratch<'_> {
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Puts a file in the programs' home.
    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> io::Result<PathBuf> {
        let path = self.path("home").join(name);
        fs::write(&path, content)?;
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600))?;
        Ok(path)
    }

    /// Adds to the environment of every later program.
    pub(crate) fn set(&mut self, name: &'static str, value: impl AsRef<OsStr>) {
        self.settings.push((name, value.as_ref().to_owned()));
    }

    /// Gives what it prints. If it fails, the error is a [`Refusal`] in its own words.
    pub(crate) async fn run(
        &self,
        program: &'static str,
        work: Work,
        arguments: &[impl AsRef<OsStr>],
    ) -> anyhow::Result<Vec<u8>> {
        let mut command = Command::new((self.programs.locate)(program)?);
        self.isolate(command.args(arguments));
        let _turn = self.programs.turns[work as usize].acquire().await;
        let mut child =
            command.spawn().with_context(|| format!("cannot run {program}; install it, and put it on the PATH"))?;
        let mut group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
        group.limit();
        let (out, err) = (child.stdout.take(), child.stderr.take());
        let ending = async {
            let (out, err) = tokio::try_join!(collect(program, out), collect(program, err))?;
            anyhow::Ok((child.wait().await?, out, err))
        };
        let limit = self.programs.time_limit;
        let (status, out, err) =
            timeout(limit, ending).await.map_err(|_| anyhow!("{program} did not end within {limit:?}"))??;
        // Its number may now be another's.
        group.0 = None;
        if status.success() {
            return Ok(out);
        }
        // Helm says among its progress why a repository could not be read.
        let message = self.words(&if let Work::Fetching = work { [err, out].concat() } else { err });
        if message.contains("out of memory") {
            bail!("{program} needs more than {} GiB of memory", MAX_MEMORY_BYTES >> 30);
        }
        ensure!(status.code().is_some(), "{program} ended by {status}");
        Err(Refusal { program, message }.into())
    }

    fn isolate(&self, command: &mut Command) {
        let inherited = INHERITED.split(' ').filter_map(|name| Some((name, env::var_os(name)?)));
        let home = self.path("home");
        command
            .env_clear()
            .envs(inherited)
            .envs([("HOME", &home), ("TMPDIR", &home)])
            .envs([
                ("LC_ALL", "C"),
                ("KUBECONFIG", "/dev/null"),
                ("HELM_NO_PLUGINS", "1"),
                // These hold for the git that kustomize runs, too.
                ("GIT_ALLOW_PROTOCOL", "https:http:ssh"),
                ("GIT_CONFIG_NOSYSTEM", "1"),
                ("GIT_TERMINAL_PROMPT", "0"),
                ("GIT_SSH_COMMAND", crate::git::SSH),
            ])
            .envs(self.settings.iter().map(|(name, value)| (name, value)))
            .current_dir(&self.root)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0);
    }

    /// On one line, and without the name of this folder, which would make each failure look like a new one.
    pub(crate) fn words(&self, said: &[u8]) -> String {
        let without = |text: String, folder: &Path| text.replace(&format!("{}/", folder.display()), "");
        let text = [self.path("tree"), self.path("home"), self.root.clone()]
            .iter()
            .fold(String::from_utf8_lossy(said).into_owned(), |text, folder| without(text, folder));
        let text = text.replace(&*self.path("tree").to_string_lossy(), ".");
        // Advice for someone who runs Helm by hand.
        let text = text.replace(" (try 'helm repo update')", "");
        let is_news = |line: &&str| {
            !["Use --debug", "# Warning:", "level=", "hint:", "Hang tight"].iter().any(|noise| line.starts_with(noise))
        };
        let lines =
            text.lines().filter(is_news).map(|line| line.trim_start_matches("Error: ").trim_start_matches("fatal: "));
        lines.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
    }
}

async fn collect(program: &str, stream: Option<impl AsyncRead + Unpin>) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    stream.context("its output is closed")?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes).await?;
    ensure!(bytes.len() <= MAX_FILE_BYTES, "{program} printed more than {} MiB", MAX_FILE_BYTES >> 20);
    Ok(bytes)
}

impl Group {
    /// A template can loop, and a server can send without end.
    fn limit(&self) {
        #[cfg(target_os = "linux")]
        for (resource, most) in [
            (rustix::process::Resource::Data, MAX_MEMORY_BYTES),
            (rustix::process::Resource::Fsize, crate::MAX_TREE_BYTES),
        ] {
            let limit = rustix::process::Rlimit { current: Some(most), maximum: Some(most) };
            // It fails if the program has ended, or has a lower limit already.
            self.0.map(|id| rustix::process::prlimit(Some(id), resource, limit));
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.0.map(|id| kill_process_group(id, Signal::KILL));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn shell(limit: Duration, script: &str) -> Result<String, String> {
        let programs = Programs::new(limit, |name| Ok(name.into()));
        let printed = programs.scratch().unwrap().run("sh", Work::Computing, &["-c", script]).await;
        printed.map(|printed| String::from_utf8(printed).unwrap()).map_err(|error| error.to_string())
    }

    #[tokio::test]
    async fn a_program_has_a_home_of_its_own_and_none_of_the_callers_settings() {
        assert!(env::var_os("CARGO_PKG_NAME").is_some());
        let printed = shell(Duration::MAX, r#"echo "$CARGO_PKG_NAME$(ls -A "$HOME")$HOME""#).await.unwrap();
        assert!(
            printed.starts_with('/') && printed.ends_with("/home\n") && !Path::new(printed.trim()).exists(),
            "{printed}"
        );
        assert_eq!(shell(Duration::MAX, r#"echo "Error: no $HOME/x" >&2; exit 1"#).await.unwrap_err(), "sh: no x");
    }

    #[tokio::test]
    async fn a_program_that_hangs_or_prints_without_end_is_ended() {
        assert_eq!(shell(Duration::from_millis(50), "sleep 1000").await.unwrap_err(), "sh did not end within 50ms");
        assert_eq!(shell(Duration::MAX, "cat /dev/zero").await.unwrap_err(), "sh printed more than 128 MiB");
    }
}
