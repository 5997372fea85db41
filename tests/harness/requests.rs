//! What an API server has been asked, by its own count, whoever asked.

use std::{collections::BTreeMap, fmt, thread, time::Duration};

use super::{Plane, RUNTIME, until};

/// By `VERB RESOURCE[/SUBRESOURCE]`. Refused writes count too.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Writes(BTreeMap<String, u64>);

impl Plane {
    /// All but those to Leases, one of which the API server itself renews.
    pub(crate) fn writes(&self) -> Writes {
        let page = self.metrics();
        let mut writes = Writes::default();
        for line in page.lines().filter(|line| line.starts_with("apiserver_request_total{")) {
            let label = |name: &str| line.split_once(&format!(",{name}=\"")).unwrap().1.split('"').next().unwrap();
            let is_write = ["APPLY", "DELETE", "DELETECOLLECTION", "PATCH", "POST", "PUT"].contains(&label("verb"));
            if is_write && label("resource") != "leases" {
                let what = format!("{} {}/{}", label("verb"), label("resource"), label("subresource"));
                let count: f64 = line.rsplit(' ').next().unwrap().parse().unwrap();
                *writes.0.entry(what.trim_end_matches('/').to_owned()).or_default() += count as u64;
            }
        }
        assert!(writes.total() > 0, "an API server writes as it starts, so its metrics were misread");
        writes
    }

    /// Reads and watches too, of the hub or the agent: nothing else in a sandbox is a service account.
    pub(crate) fn requests_of_atoll(&self) -> u64 {
        let (page, series) =
            (self.metrics(), "apiserver_flowcontrol_dispatched_requests_total{flow_schema=\"service-accounts\"");
        page.lines().find(|line| line.starts_with(series)).unwrap().rsplit(' ').next().unwrap().parse().unwrap()
    }

    fn metrics(&self) -> String {
        RUNTIME.block_on(self.client.request_text(http::Request::get("/metrics").body(Vec::new()).unwrap())).unwrap()
    }

    /// Waits until a whole period has passed without a write, and gives all that there have been.
    #[track_caller]
    pub(crate) fn writes_when_quiet(&self, period: Duration) -> Writes {
        let mut last = self.writes();
        let look = || {
            thread::sleep(period);
            let before = std::mem::replace(&mut last, self.writes());
            last.since(&before)
        };
        until(look, |recent| recent.total() == 0);
        last
    }
}

impl Writes {
    pub(crate) fn since(&self, before: &Self) -> Self {
        let more = self.0.iter().map(|(what, count)| (what.clone(), count - before.0.get(what).unwrap_or(&0)));
        Self(more.filter(|(_, count)| *count > 0).collect())
    }

    pub(crate) fn total(&self) -> u64 {
        self.0.values().sum()
    }

    /// Those whose description has this part, such as `deliveries` or `APPLY`.
    pub(crate) fn of(&self, part: &str) -> u64 {
        self.0.iter().filter(|(what, _)| what.contains(part)).map(|(_, count)| count).sum()
    }
}

impl fmt::Display for Writes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.0.iter().map(|(what, count)| format!("{count} {what}")).collect();
        f.write_str(&parts.join(", "))
    }
}
