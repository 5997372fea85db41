//! One commit of a Git repository.

use std::{collections::BTreeMap, fs};

use anyhow::{Context, bail, ensure};
use atoll_api::Git;
use atoll_service::sample;

use crate::{
    MAX_TREE_BYTES, MAX_TREE_FILES,
    credentials::{self, Credentials},
    program::{Scratch, Work},
};

/// It knows only the key and the hosts in the job's own home.
pub(crate) const SSH: &str = "ssh -F /dev/null -o BatchMode=yes -o IdentitiesOnly=yes -o IdentityFile=\"$HOME/identity\" \
    -o StrictHostKeyChecking=yes -o UserKnownHostsFile=\"$HOME/known_hosts\" -o GlobalKnownHostsFile=/dev/null";

/// With one pack there is one file for the limit on size to bound. A stored login goes only to its own host.
const CONFIG: &str =
    "[fetch]\nunpackLimit = 1\n[credential]\nhelper = store\n[maintenance]\nauto = false\n[gc]\nauto = 0\n";

pub(crate) struct Remote<'a> {
    url: String,
    reference: Option<&'a str>,
}

impl<'a> Remote<'a> {
    /// Sets the scratch folder up for it.
    pub(crate) fn open(git: &'a Git, credentials: &Credentials, scratch: &mut Scratch<'_>) -> anyhow::Result<Self> {
        scratch.write(".gitconfig", CONFIG)?;
        let url = match is_short_ssh(&git.url) {
            true => None,
            false => Some(credentials::address(&git.url, &["https", "http", "ssh"])?),
        };
        match url.clone().filter(|url| url.scheme() != "ssh") {
            Some(mut url) => {
                if let Some(login) = credentials.login(credentials::host(&url))? {
                    url.set_path("");
                    // Git decodes what it reads here, and the setters leave a % as it is.
                    let [username, password] = [login.username, login.password].map(|text| text.replace('%', "%25"));
                    url.set_username(&username).and(url.set_password(Some(&password))).ok();
                    scratch.write(".git-credentials", format!("{url}\n"))?;
                }
                if let Some(authority) = credentials.authority() {
                    let file = scratch.write("ca.crt", authority)?;
                    scratch.set("GIT_SSL_CAINFO", file);
                }
            }
            None => {
                let (key, hosts) = credentials.ssh().context(
                    "SSH needs a secretRef to a Secret with the keys identity (a private key) and known_hosts (see ssh-keyscan)",
                )?;
                scratch.write("identity", format!("{key}\n"))?;
                scratch.write("known_hosts", format!("{hosts}\n"))?;
            }
        }
        Ok(Self { url: url.map_or_else(|| git.url.clone(), String::from), reference: git.reference.as_deref() })
    }

    /// The commit that the ref is at.
    pub(crate) async fn commit(&self, scratch: &Scratch<'_>) -> anyhow::Result<String> {
        Ok(self.resolve(scratch).await?.1)
    }

    /// Puts the files in the scratch folder's `tree`, and gives their commit.
    pub(crate) async fn check_out(&self, scratch: &Scratch<'_>) -> anyhow::Result<String> {
        let (name, commit) = self.resolve(scratch).await?;
        let format = if commit.len() == 64 { "--object-format=sha256" } else { "--object-format=sha1" };
        scratch.run("git", Work::Computing, &["init", "--quiet", "--bare", "--template=", format, "git"]).await?;
        fs::create_dir(scratch.path("tree"))?;
        within(
            scratch,
            Work::Fetching,
            &["fetch", "--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules", "--", &self.url, &name],
        )
        .await?;
        // The ref may have moved since it was resolved.
        let commit = within(scratch, Work::Computing, &["rev-parse", "--verify", "FETCH_HEAD^{commit}"])
            .await?
            .trim()
            .to_owned();
        let listing = within(scratch, Work::Computing, &["ls-tree", "-r", "--long", &commit]).await?;
        let bytes: u64 = listing.lines().filter_map(|line| line.split_whitespace().nth(3)?.parse::<u64>().ok()).sum();
        ensure!(
            bytes <= MAX_TREE_BYTES && listing.lines().count() <= MAX_TREE_FILES,
            "the commit has more than {} MiB or {MAX_TREE_FILES} files; keep the manifests in a smaller repository",
            MAX_TREE_BYTES >> 20
        );
        within(scratch, Work::Computing, &["read-tree", "--reset", "-u", &commit]).await?;
        Ok(commit)
    }

    /// Gives what to fetch, and its commit. That is a hash or a name that the server has listed, and never a user's text.
    async fn resolve(&self, scratch: &Scratch<'_>) -> anyhow::Result<(String, String)> {
        let wanted = self.reference.unwrap_or("HEAD");
        let is_hex = wanted.bytes().all(|byte| byte.is_ascii_hexdigit());
        if is_hex && matches!(wanted.len(), 40 | 64) {
            return Ok((wanted.to_ascii_lowercase(), wanted.to_ascii_lowercase()));
        }
        let listing = match wanted == "HEAD" || wanted.starts_with("refs/") {
            true => scratch.run("git", Work::Fetching, &["ls-remote", "--", &self.url]).await?,
            false => scratch.run("git", Work::Fetching, &["ls-remote", "--heads", "--tags", "--", &self.url]).await?,
        };
        let listing = String::from_utf8_lossy(&listing);
        // The commit of an annotated tag follows the tag itself, and takes its place here.
        let refs: BTreeMap<_, _> = listing
            .lines()
            .filter_map(|line| line.split_once('\t'))
            .map(|(hash, name)| (name.trim_end_matches("^{}"), hash))
            .collect();
        let names = [wanted.to_owned(), format!("refs/heads/{wanted}"), format!("refs/tags/{wanted}")];
        let found: Vec<_> =
            names.iter().filter_map(|name| Some((name.clone(), (*refs.get(name.as_str())?).to_owned()))).collect();
        match &found[..] {
            [only] => Ok(only.clone()),
            [] if refs.is_empty() => bail!("the repository is empty"),
            [] if is_hex => bail!("there is no branch or tag {wanted:?}; for a commit, give its whole hash"),
            [] => {
                let known =
                    refs.keys().filter_map(|name| name.strip_prefix("refs/heads/").or(name.strip_prefix("refs/tags/")));
                bail!("there is no branch or tag {wanted:?}; the repository has {}", sample(known, ", "))
            }
            _ => bail!("{wanted:?} is both a branch and a tag; write refs/heads/{wanted} or refs/tags/{wanted}"),
        }
    }
}

/// Runs git on the repository in the scratch folder, which is kept apart from its files.
async fn within(scratch: &Scratch<'_>, work: Work, arguments: &[&str]) -> anyhow::Result<String> {
    let printed = scratch.run("git", work, &[&["--git-dir=git", "--work-tree=tree"], arguments].concat()).await?;
    Ok(String::from_utf8_lossy(&printed).into_owned())
}

/// Whether it is `USER@HOST:PATH`, with nothing in it that ssh or git could take for an option or a helper.
fn is_short_ssh(url: &str) -> bool {
    let is_word = |word: &str| {
        word.starts_with(|c: char| c.is_ascii_alphanumeric())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    let parts = url.split_once('@').and_then(|(user, rest)| Some((user, rest.split_once(':')?)));
    parts.is_some_and(|(user, (host, path))| is_word(user) && is_word(host) && !path.starts_with(['-', ':']))
}
