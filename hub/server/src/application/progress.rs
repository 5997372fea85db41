//! From what an agent reports to what a Delivery records of its cluster.

use atoll_api::{ClusterName, ClusterState, Progress, printable, whole_seconds};
use atoll_proto::{
    Digest,
    wire::{Report, Run, State},
};
use atoll_service::clip;
use k8s_openapi::jiff::Timestamp;

/// As JSON. With 500 to a Delivery, that keeps it far below what etcd takes.
const MAX_MESSAGE_BYTES: usize = 600;

/// What a revision whose objects vary gives for a cluster.
pub(super) struct Rendering {
    pub(super) revision: i64,
    /// `None` while that is being worked out.
    pub(super) outcome: Option<Result<Digest, String>>,
    /// The cluster is to keep what it has for now.
    pub(super) waits: bool,
    /// It has been given new objects at this revision, and is not yet healthy with them.
    pub(super) is_renewing: bool,
}

/// `report` is `None` where the cluster has not been heard from. `None` comes back where it holds nothing.
pub(super) fn next(
    name: &ClusterName,
    report: Option<&Report>,
    rendering: Option<Rendering>,
    before: Option<&Progress>,
    now: Timestamp,
) -> Option<Progress> {
    let mut after = match report {
        Some(report) => reported(name, report, before, now),
        None => before.cloned(),
    };
    let is_well = after.as_ref().is_some_and(|after| after.state == ClusterState::Ready);
    // The agent's word outlasts a hub and its records, and the hub's outlasts an agent.
    let is_renewing = report.is_some_and(|report| report.adjusting)
        || rendering.as_ref().is_some_and(|rendering| rendering.is_renewing);
    match rendering {
        Some(Rendering { revision, outcome: Some(Err(why)), .. }) => {
            let said = after.or_else(|| reported(name, &Report::default(), before, now))?;
            let message = storable(&format!("revision {revision} cannot be made for it: {why}"));
            after = Some(Progress { declined: Some(revision), state: ClusterState::Failed, message, ..said });
        }
        Some(Rendering { revision, outcome, waits, .. }) => {
            let held = report.and_then(|report| report.held.as_ref()).filter(|run| run.revision == revision);
            let has_failed = before.is_some_and(|before| before.declined == Some(revision));
            match (outcome, &mut after) {
                // A report on the same revision may be on other objects, and nothing says yet whether it is.
                (None, _) if has_failed || held.is_some() => return before.cloned(),
                (Some(Ok(digest)), Some(after))
                    if held.is_some_and(|run| run.digest != digest.to_string()) && after.declined.is_none() =>
                {
                    let why = if waits {
                        "its new Secrets or values wait for maxUnavailable, or for a hold to end"
                    } else {
                        "waiting for the agent to take the change"
                    };
                    (after.state, after.message) = (ClusterState::Pending, why.to_owned());
                }
                _ => {}
            }
        }
        None => {}
    }
    let mut after = after?;
    let is_as_before = |before: &&Progress| {
        (before.state, before.revision, &before.tailoring) == (after.state, after.revision, &after.tailoring)
    };
    after.since = before.filter(is_as_before).map_or_else(|| whole_seconds(now), |before| before.since.clone());
    if let Some(before) =
        before.filter(|before| before.revision == after.revision && after.state != ClusterState::Ready)
    {
        let was_ready = before.state == ClusterState::Ready;
        let is_told_anew = is_renewing || after.state == ClusterState::Pending || before.tailoring != after.tailoring;
        // The time that it waited for its turn does not count against it.
        let starts = was_ready
            || (before.state == ClusterState::Pending
                && after.state != ClusterState::Pending
                && before.lapsed.is_some());
        after.lapsed = starts.then(|| whole_seconds(now)).or(before.lapsed.clone());
        after.adjusting = before.adjusting || (was_ready && is_told_anew);
    }
    // It is healthy with what it has, or was until now, even if no status says so, as after a restore.
    let is_in_turn = is_renewing && after.state != ClusterState::Ready && after.declined.is_none();
    if (is_in_turn || (is_well && after.state == ClusterState::Pending)) && !after.adjusting {
        (after.lapsed, after.adjusting) = (Some(whole_seconds(now)), true);
    }
    Some(after)
}

fn reported(name: &ClusterName, report: &Report, before: Option<&Progress>, now: Timestamp) -> Option<Progress> {
    let (state, message) = match (&report.declined, report.state()) {
        (Some(declined), _) if declined.revision == 0 => (ClusterState::Removing, declined.reason.clone()),
        (Some(declined), _) => {
            (ClusterState::Failed, format!("revision {} was not taken: {}", declined.revision, declined.reason))
        }
        (None, State::Removed) => return None,
        (None, State::Removing) => (ClusterState::Removing, report.message.clone()),
        (None, State::Ready) => (ClusterState::Ready, String::new()),
        (None, State::Failed) => (ClusterState::Failed, report.message.clone()),
        (None, State::Progressing | State::Unspecified) => (ClusterState::Progressing, report.message.clone()),
    };
    let revision = report.held.as_ref().map(|run| run.revision);
    let arrived = state != ClusterState::Removing && before.is_some_and(|before| before.arrived);
    let tailoring =
        report.held.as_ref().and_then(|run| run.tailoring.as_ref()).map(|tailoring| clip(&tailoring.id, 32));
    let is_as_told_before = |before: &&Progress| before.revision == revision && before.tailoring == tailoring;
    let stranded_since = (report.unschedulable > 0).then(|| {
        before.filter(is_as_told_before).and_then(|before| before.stranded_since.clone()).unwrap_or(whole_seconds(now))
    });
    Some(Progress {
        name: name.clone(),
        stranded_since,
        revision,
        tailoring,
        ready_replicas: report.held.as_ref().and_then(Run::share).map(|_| report.ready_replicas),
        declined: report.declined.as_ref().map(|declined| declined.revision).filter(|revision| *revision > 0),
        state,
        message: storable(&message),
        drift: storable(&report.drift),
        since: whole_seconds(now),
        lapsed: None,
        adjusting: false,
        arrived: arrived || report.state() == State::Ready,
    })
}

/// Clips a message by the room that it takes in etcd, where the API server writes some characters as `\uXXXX`.
fn storable(message: &str) -> String {
    let mut room = MAX_MESSAGE_BYTES;
    let overflow = message.char_indices().find(|(_, c)| {
        let size = match c {
            '"' | '\\' => 2,
            '\0'..' ' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => 6,
            _ => c.len_utf8(),
        };
        room.checked_sub(size).map(|left| room = left).is_none()
    });
    printable(&clip(message, overflow.map_or(message.len(), |(end, _)| end)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_that_is_taking_new_secrets_is_not_broken_whatever_is_stored() {
        let (name, digest) = ("fra".parse().unwrap(), Digest::of(b"new"));
        let held = Run { revision: 1, digest: digest.to_string(), ..Run::default() };
        let report = Report { held: Some(held), state: State::Progressing.into(), ..Report::default() };
        let heard = |is_renewing, before: Option<&Progress>| {
            let rendering = Rendering { revision: 1, outcome: Some(Ok(digest)), waits: false, is_renewing };
            next(&name, Some(&report), Some(rendering), before, Timestamp::UNIX_EPOCH).unwrap()
        };
        let starting = heard(false, None);
        let adjusting = [heard(true, None), heard(true, Some(&starting)), starting].map(|after| after.adjusting);
        assert_eq!(adjusting, [true, true, false]);

        let told = Report { adjusting: true, ..report };
        assert!(next(&name, Some(&told), None, None, Timestamp::UNIX_EPOCH).unwrap().adjusting);
    }
}
