//! What an owner has to answer for.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{ObjectId, job::Run};

/// Its owner must store it between [`crate::Managed::resolve`] and [`crate::Managed::apply`], or a crash would leave
/// objects that nothing remembers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inventory {
    /// Every object that may have been applied, and is not known to be gone.
    pub(crate) objects: BTreeSet<ObjectId>,
    /// Those of them that no apply is known to have taken, and that may therefore be someone else's. All others stay
    /// the owner's even if they are replaced or lose their marks.
    pub(crate) unconfirmed: BTreeSet<ObjectId>,
    /// Each Job's latest run.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty", with = "pairs")]
    pub(crate) runs: BTreeMap<ObjectId, Run>,
    /// The digest of the manifest that an object was last replaced for. It is not replaced for the same one again.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty", with = "pairs")]
    pub(crate) replaced: BTreeMap<ObjectId, String>,
}

impl Inventory {
    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    pub(crate) fn intend(&mut self, id: &ObjectId) {
        if !self.objects.contains(id) {
            self.objects.insert(id.clone());
            self.unconfirmed.insert(id.clone());
        }
    }

    pub(crate) fn remove(&mut self, id: &ObjectId) {
        self.objects.remove(id);
        self.unconfirmed.remove(id);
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
