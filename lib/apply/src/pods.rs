//! Why a workload is not healthy, which only its pods can tell. They are watched just while it is not.
//!
//! The words stay the same for as long as the trouble does, through restarts and back-offs, so that it is reported once.

use std::{collections::BTreeMap, sync::Arc};

use atoll_service::{Change, clip, follow};
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::{Api, Client, ResourceExt, runtime::watcher};
use parking_lot::Mutex;
use tokio::sync::{Notify, SetOnce};
use tokio_util::task::AbortOnDropHandle;

/// A workload's namespace and label selector.
pub(crate) type PodSelector = (String, String);

pub(crate) struct PodWatch {
    state: Arc<State>,
    _task: AbortOnDropHandle<()>,
}

struct Fate {
    trouble: Option<String>,
    has_node: bool,
    /// The scheduler has tried, and found none.
    is_unschedulable: bool,
}

#[derive(Default)]
struct State {
    pods: Mutex<BTreeMap<String, Fate>>,
    /// Set once the first list has either come or failed.
    tried: SetOnce<()>,
}

impl PodWatch {
    pub(crate) fn start(client: Client, (namespace, selector): &PodSelector, waker: Arc<Notify>) -> Self {
        let state = Arc::new(State::default());
        let (pods, config) =
            (Api::<Pod>::namespaced(client, namespace), watcher::Config::default().labels(selector).page_size(50));
        let handle = {
            let state = state.clone();
            move |change| {
                if state.take(change) {
                    waker.notify_one();
                }
            }
        };
        let task = tokio::spawn(async move { follow(pods, config, |pod| (pod.name_any(), fate(&pod)), handle).await });
        Self { state, _task: AbortOnDropHandle::new(task) }
    }

    pub(crate) async fn started(&self) {
        self.state.tried.wait().await;
    }

    pub(crate) fn trouble(&self) -> Option<String> {
        first_trouble(&self.state.pods.lock())
    }

    /// If some pod is unschedulable: how many others have a node.
    pub(crate) fn stuck_at(&self) -> Option<usize> {
        stuck_at(&self.state.pods.lock())
    }
}

impl State {
    /// Says whether what is shown has changed.
    fn take(&self, change: Change<(String, Fate)>) -> bool {
        let mut pods = self.pods.lock();
        let before = (first_trouble(&pods), stuck_at(&pods));
        match change {
            Change::Listed(all) => *pods = all.into_iter().collect(),
            Change::Applied((pod, fate)) => drop(pods.insert(pod, fate)),
            Change::Deleted((pod, _)) => drop(pods.remove(&pod)),
            Change::Failed(why) => tracing::debug!("cannot watch a workload's pods: {why}"),
        }
        self.tried.set(()).ok();
        (first_trouble(&pods), stuck_at(&pods)) != before
    }
}

fn first_trouble(pods: &BTreeMap<String, Fate>) -> Option<String> {
    pods.iter().find_map(|(pod, fate)| Some(format!("pod {pod}: {}", fate.trouble.as_ref()?)))
}

fn stuck_at(pods: &BTreeMap<String, Fate>) -> Option<usize> {
    pods.values().any(|fate| fate.is_unschedulable).then(|| pods.values().filter(|fate| fate.has_node).count())
}

fn fate(pod: &Pod) -> Fate {
    let status = pod.status.as_ref();
    let has_ended = matches!(status.and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"));
    let counts = pod.metadata.deletion_timestamp.is_none() && !has_ended;
    let has_node = pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_some());
    let mut conditions = status.into_iter().flat_map(|status| status.conditions.iter().flatten());
    let is_refused =
        conditions.any(|own| own.type_ == "PodScheduled" && own.reason.as_deref() == Some("Unschedulable"));
    Fate { trouble: trouble(pod), has_node: counts && has_node, is_unschedulable: counts && !has_node && is_refused }
}

pub(crate) fn trouble(pod: &Pod) -> Option<String> {
    let status = pod.status.as_ref().filter(|_| pod.metadata.deletion_timestamp.is_none())?;
    if status.phase.as_deref() == Some("Succeeded") {
        return None;
    }
    let mut conditions = status.conditions.iter().flatten();
    if let Some(unplaced) =
        conditions.find(|condition| condition.type_ == "PodScheduled" && condition.status == "False")
    {
        let why = unplaced.message.as_ref().or(unplaced.reason.as_ref()).map_or("", String::as_str);
        return Some(format!("it cannot be scheduled: {}", clip(why, 200)));
    }
    let mut containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    containers.find_map(|container| Some(format!("container {} {}", container.name, container_trouble(container)?)))
}

fn container_trouble(container: &ContainerStatus) -> Option<String> {
    let state = container.state.as_ref().filter(|_| !container.ready)?;
    let waits = state.waiting.as_ref().and_then(|waiting| waiting.reason.as_deref());
    let last = container.last_state.as_ref().and_then(|last| last.terminated.as_ref());
    let end = state.terminated.as_ref().or(last).map(|end| {
        let reason = end.reason.as_ref().map(|reason| format!(", {reason}")).unwrap_or_default();
        format!(" (exit code {}{reason})", end.exit_code)
    });
    match waits {
        Some("ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull") => {
            Some(format!("cannot pull the image {}", container.image))
        }
        Some("CreateContainerConfigError" | "CreateContainerError" | "RunContainerError") => {
            Some(format!("cannot start: {}", clip(state.waiting.as_ref()?.message.as_deref()?, 200)))
        }
        // Between two back-offs it runs, and then has ended.
        _ if waits == Some("CrashLoopBackOff") || container.restart_count > 1 => {
            Some(format!("is crash-looping{}", end.unwrap_or_default()))
        }
        _ if state.terminated.as_ref().is_some_and(|end| end.exit_code != 0) => Some(format!("failed{}", end?)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn said(restarts: i32, state: Value) -> Option<String> {
        let last = (restarts > 0).then(|| json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}}));
        let container = json!({"name": "main", "image": "web:1", "imageID": "", "ready": false, "restartCount": restarts, "state": state, "lastState": last});
        trouble(&serde_json::from_value(json!({"status": {"initContainerStatuses": [container]}})).unwrap())
    }

    #[test]
    fn a_crash_loop_reads_the_same_at_every_point_of_its_cycle() {
        let cycle = [
            said(2, json!({"waiting": {"reason": "CrashLoopBackOff", "message": "back-off 20s"}})),
            said(3, json!({"running": {}})),
            said(3, json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}})),
        ];
        assert_eq!(cycle, [(); 3].map(|()| Some("container main is crash-looping (exit code 137, OOMKilled)".into())));
    }

    #[test]
    fn a_pod_that_succeeded_at_its_third_try_has_no_trouble() {
        let container = json!({"name": "main", "image": "job:1", "imageID": "", "ready": false, "restartCount": 2, "state": {"terminated": {"exitCode": 0}}});
        let pod = json!({"status": {"phase": "Succeeded", "containerStatuses": [container]}});
        assert_eq!(trouble(&serde_json::from_value(pod).unwrap()), None);
    }

    #[test]
    fn a_pod_that_is_only_starting_has_no_trouble() {
        let waiting = |reason| said(0, json!({"waiting": {"reason": reason, "message": "secret \"db\" not found"}}));
        assert_eq!([waiting("ContainerCreating"), said(0, json!({"running": {}}))], [None, None]);
        assert_eq!(waiting("ErrImagePull"), waiting("ImagePullBackOff"));
        assert_eq!(waiting("ErrImagePull").unwrap(), "container main cannot pull the image web:1");
        assert_eq!(
            waiting("CreateContainerConfigError").unwrap(),
            "container main cannot start: secret \"db\" not found"
        );
    }
}
