//! The lists of APIs that clusters serve. Most of a fleet has one of a few, and each is kept once.

use std::{collections::HashSet, sync::Arc};

use parking_lot::Mutex;

/// Several times what a cluster with a thousand definitions has. Each becomes an argument of Helm's.
const MAX_APIS: usize = 10_000;
const MAX_NAME_BYTES: usize = 400;

#[derive(Default)]
pub(crate) struct Catalogue(Mutex<Lists>);

#[derive(Default)]
struct Lists {
    known: HashSet<Arc<str>>,
    /// How many were in use when that was last looked at.
    in_use: usize,
}

impl Catalogue {
    /// `None` if an agent has said nothing. A line that is not the name of an API is left out.
    pub(crate) fn share(&self, said: &[u8]) -> Option<Arc<str>> {
        let said = str::from_utf8(said).ok().filter(|said| !said.is_empty())?;
        let Lists { known, in_use } = &mut *self.0.lock();
        if let Some(list) = known.get(said) {
            return Some(list.clone());
        }
        let is_name = |line: &&str| {
            (1..MAX_NAME_BYTES).contains(&line.len())
                && line.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-./".contains(&byte))
        };
        let list: Arc<str> =
            said.lines().filter(is_name).take(MAX_APIS).flat_map(|line| [line, "\n"]).collect::<String>().into();
        if known.len() > 2 * *in_use {
            known.retain(|list| Arc::strong_count(list) > 1);
            *in_use = known.len();
        }
        known.insert(list.clone());
        Some(list)
    }
}
