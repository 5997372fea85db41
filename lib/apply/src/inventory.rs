//! What an owner has to answer for.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::ObjectId;

/// Its owner must store it between [`crate::Managed::resolve`] and [`crate::Managed::apply`], or a crash would leave
/// objects that nothing remembers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inventory {
    /// Every object that may have been applied, and is not known to be gone.
    pub(crate) objects: BTreeSet<ObjectId>,
    /// Those of them that no apply is known to have taken, and that may therefore be someone else's. All others stay
    /// the owner's even if they are replaced or lose their marks.
    pub(crate) unconfirmed: BTreeSet<ObjectId>,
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
    }
}
