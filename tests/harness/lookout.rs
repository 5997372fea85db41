//! Watching objects, for when polling would be too coarse or too costly.

use std::{collections::BTreeMap, time::Duration};

use atoll_service::{Change, follow, sample};
use kube::{
    Api,
    api::{ApiResource, DynamicObject},
    runtime::watcher,
};
use serde_json::{Value, json};
use tokio::{sync::watch, task::JoinSet, time::timeout};

use super::{Plane, RUNTIME, plane::api_version, until};

const GIVE_UP_AFTER: Duration = Duration::from_secs(600);

/// A summary of each object, by `PLURAL/NAMESPACE/NAME`.
pub(crate) type Seen = BTreeMap<String, String>;

pub(crate) struct Lookout {
    seen: watch::Receiver<Seen>,
    _watches: JoinSet<()>,
}

impl Plane {
    /// Returns once every kind has been listed.
    pub(crate) fn lookout(&self, plurals: &[&'static str], summarise: fn(&Value) -> String) -> Lookout {
        let (seen, listed, mut watches) = (watch::Sender::new(Seen::new()), watch::Sender::new(0), JoinSet::new());
        for plural in plurals.iter().copied() {
            let api_version = api_version(plural);
            let (group, version) = api_version.split_once('/').unwrap_or(("", &api_version));
            let (group, version) = (group.to_owned(), version.to_owned());
            let resource = ApiResource { group, version, api_version, kind: String::new(), plural: plural.to_owned() };
            let keep = move |object: DynamicObject| {
                let names =
                    [&object.metadata.namespace, &object.metadata.name].map(|name| name.clone().unwrap_or_default());
                (format!("{plural}/{}", names.join("/")), summarise(&json!(object)))
            };
            let (api, seen, listed) = (Api::all_with(self.client.clone(), &resource), seen.clone(), listed.clone());
            let handle = move |change| {
                seen.send_modify(|seen| match change {
                    Change::Listed(all) => {
                        seen.retain(|key, _| key.split('/').next() != Some(plural));
                        seen.extend(all);
                        listed.send_modify(|lists| *lists += 1);
                    }
                    Change::Applied((key, summary)) => drop(seen.insert(key, summary)),
                    Change::Deleted((key, _)) => drop(seen.remove(&key)),
                    Change::Failed(why) => eprintln!("the watch of {plural} starts again: {why}"),
                });
            };
            watches
                .spawn_on(async move { follow(api, watcher::Config::default(), keep, handle).await }, RUNTIME.handle());
        }
        until(|| *listed.borrow(), |lists| *lists >= plurals.len());
        Lookout { seen: seen.subscribe(), _watches: watches }
    }
}

impl Lookout {
    #[track_caller]
    pub(crate) fn until(&self, is_right: impl Fn(&Seen) -> bool) {
        let mut seen = self.seen.clone();
        let waited = RUNTIME.block_on(async { timeout(GIVE_UP_AFTER, seen.wait_for(is_right)).await.map(drop) });
        let described = || sample(self.seen.borrow().iter().map(|(key, summary)| format!("{key}: {summary}")), "; ");
        assert!(waited.is_ok(), "gave up waiting; last saw {}", described());
    }

    #[track_caller]
    pub(crate) fn sees(&self, key: &str, summary: &str) {
        self.until(|seen| seen.get(key).is_some_and(|seen| seen == summary));
    }
}
