//! Events. Nothing depends on one, so they are written one at a time, and dropped when too many wait.

use std::sync::{Arc, LazyLock};

use atoll_service::{
    clip, describe,
    metrics::{self, IntCounterVec},
};
use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{
    Api,
    api::{ObjectMeta, PostParams},
    runtime::events::EventType,
};
use tokio::sync::{Mutex, mpsc};

use crate::hub::Hub;

const MAX_WAITING: usize = 256;
const REPORTER: &str = "atoll-hub";

static EVENTS: LazyLock<IntCounterVec> =
    LazyLock::new(|| metrics::counter("atoll_hub_events_total", "Events, by what became of them.", &["result"]));

pub(crate) struct Events {
    sender: mpsc::Sender<Event>,
    waiting: Mutex<mpsc::Receiver<Event>>,
}

impl Events {
    pub(crate) fn new() -> Self {
        let (sender, waiting) = mpsc::channel(MAX_WAITING);
        Self { sender, waiting: Mutex::new(waiting) }
    }

    /// The log has it in any case.
    pub(crate) fn announce(&self, about: ObjectReference, type_: EventType, reason: &str, note: &str) {
        tracing::info!(kind = about.kind, namespace = about.namespace, name = about.name, reason, "{note}");
        let event = Event {
            metadata: ObjectMeta {
                generate_name: about.name.as_ref().map(|name| format!("{name}-")),
                namespace: Some(about.namespace.clone().unwrap_or_else(|| "default".to_owned())),
                ..ObjectMeta::default()
            },
            event_time: Some(MicroTime(Timestamp::now())),
            type_: Some(if type_ == EventType::Normal { "Normal" } else { "Warning" }.to_owned()),
            reason: Some(reason.to_owned()),
            note: Some(clip(note, 1024)),
            action: Some("Reconcile".to_owned()),
            regarding: Some(about),
            reporting_controller: Some(REPORTER.to_owned()),
            reporting_instance: Some(REPORTER.to_owned()),
            ..Event::default()
        };
        if self.sender.try_send(event).is_err() {
            EVENTS.with_label_values(&["dropped"]).inc();
        }
    }
}

pub(crate) async fn run(hub: Arc<Hub>) -> anyhow::Result<()> {
    let mut waiting = hub.events.waiting.lock().await;
    while let Some(event) = waiting.recv().await {
        let events =
            Api::<Event>::namespaced(hub.client.clone(), event.metadata.namespace.as_deref().unwrap_or_default());
        let written = events.create(&PostParams::default(), &event).await;
        EVENTS.with_label_values(&[if written.is_ok() { "written" } else { "error" }]).inc();
        if let Err(error) = written {
            tracing::warn!("cannot post an Event: {}", describe(&error));
        }
    }
    anyhow::bail!("the queue of Events closed")
}
