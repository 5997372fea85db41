//! What an owner has to answer for.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{ObjectId, Tenancy, hooks::Histories, job::Run, tenancy::Binding};

const MAX_KEPT: usize = 20;

/// Its owner must store it between [`crate::Managed::resolve`] and [`crate::Managed::apply`], or a crash would leave
/// objects that nothing remembers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Inventory {
    /// Every object that may have been applied, and is not known to be gone.
    pub(crate) objects: BTreeSet<ObjectId>,
    /// Those of them that no apply is known to have taken, and that may therefore be someone else's. All others stay
    /// the owner's even if they are replaced or lose their marks.
    pub(crate) unconfirmed: BTreeSet<ObjectId>,
    /// The digest of the manifest that each was last applied from. It tells a change from drift, across restarts too.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty", with = "pairs")]
    pub(crate) applied: BTreeMap<ObjectId, String>,
    /// What the owner has let go of and left running, and why: the first few.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty", with = "pairs")]
    pub(crate) kept: BTreeMap<ObjectId, String>,
    /// These two are from the owner's last conduct, since its removal comes with none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) depends_on: Vec<String>,
    #[serde(default)]
    pub(crate) observe_only: bool,
    /// Each Job's latest run.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty", with = "pairs")]
    pub(crate) runs: BTreeMap<ObjectId, Run>,
    /// The digest of the manifest that an object was last replaced for. It is not replaced for the same one again.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty", with = "pairs")]
    pub(crate) replaced: BTreeMap<ObjectId, String>,
    /// How far each chart has come, which tells an install from an upgrade.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) releases: Histories,
    /// As whom the objects were last applied, and so are pruned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) tenancy: Option<Tenancy>,
    /// Every binding that may have been made for it.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) bindings: BTreeSet<Binding>,
}

impl Inventory {
    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.bindings.is_empty()
    }

    pub(crate) fn is_confirmed(&self, id: &ObjectId) -> bool {
        self.objects.contains(id) && !self.unconfirmed.contains(id)
    }

    /// Each as `OBJECT (REASON)`.
    pub fn kept(&self) -> Vec<String> {
        self.kept.iter().map(|(id, why)| format!("{id} ({why})")).collect()
    }

    pub(crate) fn keep(&mut self, id: &ObjectId, why: String) {
        if self.kept.len() < MAX_KEPT {
            self.kept.insert(id.clone(), why);
        }
    }

    pub(crate) fn intend(&mut self, id: &ObjectId) {
        if !self.objects.contains(id) {
            self.objects.insert(id.clone());
            self.unconfirmed.insert(id.clone());
            self.kept.remove(id);
        }
    }

    pub(crate) fn remove(&mut self, id: &ObjectId) {
        self.objects.remove(id);
        self.unconfirmed.remove(id);
        self.applied.remove(id);
        self.runs.remove(id);
        self.replaced.remove(id);
    }
}

/// JSON has only text for keys.
mod pairs {
    use serde::{Deserializer, Serializer};

    use super::*;

    pub(super) fn serialize<V: Serialize, S: Serializer>(
        map: &BTreeMap<ObjectId, V>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        to.collect_seq(map)
    }

    pub(super) fn deserialize<'de, V: Deserialize<'de>, D: Deserializer<'de>>(
        from: D,
    ) -> Result<BTreeMap<ObjectId, V>, D::Error> {
        Vec::<(ObjectId, V)>::deserialize(from).map(BTreeMap::from_iter)
    }
}
