//! What waits for an Approval, and the button that gives one.

use atoll_api::{GateKind, Subject, Waiting};
use atoll_service::{Key, describe};
use axum::{Form, extract::State, http::StatusCode, response::Redirect};
use maud::{Markup, html};
use serde::Deserialize;

use super::{With, parts};
use crate::{
    commands::{approve, ui::frame::Trouble, wait::Waited},
    page::link,
};

/// It names the very change that the page showed, so it cannot approve a later one.
#[derive(Deserialize)]
pub(in crate::commands::ui) struct Consent {
    /// As `Kind.group`.
    kind: String,
    /// Empty for a cluster-scoped object.
    namespace: String,
    name: String,
    digest: String,
}

/// `evidence` is shown below the changes.
pub(super) fn waiting(kind: &str, subject: &Key, all: &[Waiting], evidence: Markup) -> Markup {
    html! {
        @if !all.is_empty() {
            section #approvals .card.waiting.warn {
                h2 { "Waiting for approval" }
                @for change in all {
                    // Other gates guard what cannot be undone.
                    @let question = (change.gate != GateKind::Stage).then(|| format!("Approve {}?", change.message));
                    form.gate id={ "approve-" (change.digest) } method="post" action="/approve" data-confirm=[question] {
                        p { span.tag { (format!("{:?}", change.gate)) } " " (change.message) }
                        @for (name, value) in [("kind", kind), ("namespace", &subject.namespace), ("name", &subject.name), ("digest", &change.digest)] {
                            input type="hidden" name=(name) value=(value);
                        }
                        button.primary { "Approve" }
                    }
                }
                (evidence)
            }
        }
    }
}

pub(in crate::commands::ui) async fn approve(
    State(dashboard): With,
    Form(Consent { kind, namespace, name, digest }): Form<Consent>,
) -> Result<Redirect, Trouble> {
    let back = link::object(&kind, Some(&namespace), &name);
    let namespace = if namespace.is_empty() { dashboard.home.clone() } else { parts::namespace(&namespace)? };
    let subject = Subject { kind: if kind == link::APPLICATION { "Application".to_owned() } else { kind }, name };
    let (status, why, advice) = match approve::consent(&dashboard.client, &namespace, subject, &digest).await {
        Ok((_, Waited::Ready(_))) => return Ok(Redirect::to(&back)),
        Ok((_, Waited::Stalled(why))) => (StatusCode::CONFLICT, why, "See what waits now."),
        Ok((_, Waited::TimedOut(why))) => {
            (StatusCode::GATEWAY_TIMEOUT, why, "The Approval is stored, and the hub judges it when it is back.")
        }
        Err(error) => match error.downcast_ref() {
            Some(kube::Error::Api(status)) if status.is_forbidden() => {
                (StatusCode::FORBIDDEN, describe(&*error), "Ask someone with the role atoll-approver.")
            }
            _ => (StatusCode::BAD_GATEWAY, describe(&*error), "See whether it still waits, and try again."),
        },
    };
    let advice = html! { (why) br; (advice) " " a href=(back) { "Go back" } };
    Err(Trouble { status, title: "The change has not gone on".to_owned(), advice })
}
