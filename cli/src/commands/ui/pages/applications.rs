//! The list of applications.

use std::sync::Arc;

use atoll_api::{Application, Phase, READY, ResourceState};
use atoll_service::{Key, counted};
use axum::extract::{Query, State};
use maud::{Markup, html};

use super::{
    With,
    parts::{self, Pager, Words},
};
use crate::{
    commands::ui::frame::{Page, Shown, Trouble},
    health,
    page::{self, Tone, link},
};

/// How an Application stands, in a word and in a sentence.
pub(super) struct Standing<'a> {
    pub(super) tone: Tone,
    pub(super) word: &'a str,
    pub(super) message: &'a str,
}

impl<'a> Standing<'a> {
    pub(super) fn of(app: &'a Application) -> Self {
        let Some(status) = &app.status else { return Self { tone: Tone::Busy, word: "Pending", message: "" } };
        let (state, message) = health::of(&status.conditions, app.metadata.generation);
        let ready = status.conditions.get(READY).filter(|ready| ready.observed_generation == app.metadata.generation);
        let (tone, word) = match (state, ready.map_or("Pending", |ready| &ready.reason)) {
            (_, word @ ("AwaitingApproval" | "Held" | "Suspended" | "ClusterUnreachable")) => (Tone::Warn, word),
            (ResourceState::Ready, _) if !status.approvals.is_empty() => (Tone::Warn, "AwaitingApproval"),
            (ResourceState::Ready, "Healthy") => (Tone::Good, READY),
            (state, word) => (state.into(), word),
        };
        Self { tone, word, message }
    }
}

pub(in crate::commands::ui) async fn list(State(dashboard): With, Query(words): Query<Words>, pager: Pager) -> Shown {
    let Some(mirror) = dashboard.mirrors.namespaced::<Application>(None).await? else {
        let mut trouble = Trouble::forbidden("Applications", "atoll-viewer");
        trouble.advice =
            html! { (trouble.advice) " If you have it in one namespace, start " code { "atoll ui -n NAMESPACE" } "." };
        return Err(trouble);
    };
    let all = mirror.all();
    let (is_empty, found) = (all.is_empty(), matching(all, &words));
    let body = html! {
        h1 { "Applications" }
        p.lead {
            (counted(found.len(), "application")) ", worst first. "
            @if !words.q.is_empty() { a href="/applications" { "Show all" } }
        }
        (parts::confinement(mirror.namespace.as_deref()))
        (words.form("Name, namespace or state", &[]))
        @if is_empty { p.empty { "There are no applications yet. Make one with: atoll deploy NAME -f manifests/ --policy POLICY" } }
        @else if found.is_empty() { p.empty { "No application matches. Try fewer words, or show all." } }
        @else { (pager.show(&found, table)) }
    };
    Ok(Page { title: "Applications".to_owned(), body })
}

/// Worst first.
pub(super) fn matching(mut all: Vec<Arc<Application>>, words: &Words) -> Vec<Arc<Application>> {
    all.retain(|app| {
        let waits = app.status.as_ref().is_some_and(|status| !status.approvals.is_empty());
        let gate = if waits { Application::AWAITING_APPROVAL } else { "" };
        words.are_in(|| format!("{} {} {gate}", Key::of(&app.metadata), Standing::of(app).word))
    });
    all.sort_by_cached_key(|app| Standing::of(app).tone);
    all
}

pub(super) fn table(all: &[Arc<Application>]) -> Markup {
    let rows = all.iter().map(|app| {
        let (key, standing, status) = (Key::of(&app.metadata), Standing::of(app), app.status.as_ref());
        let rollout = status.and_then(|status| status.rollout.as_ref()).filter(|own| own.phase != Phase::Complete);
        let counts = status.and_then(|status| status.clusters.as_ref());
        [
            html! { a href=(link::application(&key.namespace, &key.name)) data-row { (key.to_string()) } },
            standing.tone.badge(standing.word),
            html! { @if let Some(counts) = counts { span.tally { (counts.ready) " of " (counts.desired) } } },
            parts::text(status.and_then(|status| status.revision)),
            parts::text(rollout.and_then(|rollout| rollout.stage.as_ref())),
            html! { (standing.message) },
        ]
    });
    page::table(["Application", "State", "Clusters ready", "Revision", "Stage", "Message"], rows)
}
