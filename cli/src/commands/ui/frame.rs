//! What every page has around it, and the page for an error.

use std::sync::Arc;

use atoll_service::describe;
use axum::{
    Extension,
    extract::{Request, State},
    http::{
        StatusCode,
        header::{CACHE_CONTROL, ETAG, IF_NONE_MATCH},
    },
    middleware::Next,
    response::{IntoResponse, Response},
};
use maud::{DOCTYPE, Markup, html};

use super::{Dashboard, pulse::Pulse};
use crate::page;

/// With the key that leads there after `g`.
const SECTIONS: [(&str, &str, &str); 4] = [
    ("/", "Fleet", "f"),
    ("/clusters", "Clusters", "c"),
    ("/applications", "Applications", "a"),
    ("/catalog", "Catalog", "i"),
];

#[derive(Clone)]
pub(super) struct Page {
    pub(super) title: String,
    pub(super) body: Markup,
}

pub(super) struct Trouble {
    pub(super) status: StatusCode,
    pub(super) title: String,
    pub(super) advice: Markup,
}

pub(super) type Shown = Result<Page, Trouble>;

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        Extension(self).into_response()
    }
}

impl Trouble {
    pub(super) fn missing(title: impl Into<String>, advice: &str) -> Self {
        Self { status: StatusCode::NOT_FOUND, title: title.into(), advice: html! { (advice) } }
    }

    pub(super) fn forbidden(what: &str, role: &str) -> Self {
        let advice = html! { "The dashboard has your own rights. Ask an admin for the role " code { (role) } "." };
        Self { status: StatusCode::FORBIDDEN, title: format!("You may not list {what}"), advice }
    }
}

impl From<anyhow::Error> for Trouble {
    fn from(error: anyhow::Error) -> Self {
        let advice = html! { (describe(&*error)) br; "Check that " code { "kubectl get atoll" } " works with the same kubeconfig." };
        Self { status: StatusCode::BAD_GATEWAY, title: "This cannot be shown just now".to_owned(), advice }
    }
}

impl IntoResponse for Trouble {
    fn into_response(self) -> Response {
        let body = html! { div.empty.trouble { h1 { (self.title) } p { (self.advice) } } };
        (self.status, Page { title: self.title, body }).into_response()
    }
}

/// Makes a document of a [`Page`]. One that the browser has already is not sent again.
pub(super) async fn surround(State(dashboard): State<Arc<Dashboard>>, request: Request, next: Next) -> Response {
    let (path, is_live) = (request.uri().path().to_owned(), request.method().is_safe());
    let known = request.headers().get(IF_NONE_MATCH).cloned();
    let mut response = next.run(request).await;
    let Some(page) = response.extensions_mut().remove::<Page>() else { return response };
    let document = document(&dashboard, &page, &path, is_live);
    let tag = format!("\"{:016x}\"", atoll_api::stable_hash(&[&document.0]));
    let is_known = known.is_some_and(|known| known == tag);
    let headers = [(ETAG, tag), (CACHE_CONTROL, "no-store".to_owned())];
    match is_known {
        true => (StatusCode::NOT_MODIFIED, headers).into_response(),
        false => (response.status(), headers, document).into_response(),
    }
}

fn document(dashboard: &Dashboard, shown: &Page, path: &str, is_live: bool) -> Markup {
    let section = match path.split('/').nth(1).unwrap_or_default() {
        "instances" => "catalog",
        section => section,
    };
    html! {
        (DOCTYPE)
        html lang="en" data-live[is_live] {
            head {
                (page::head(&shown.title))
                link rel="stylesheet" href="/dashboard.css";
                script src="/dashboard.js" {}
            }
            body {
                a.skip href="#main" { "Skip to the content" }
                header.bar {
                    a.brand href="/" { (page::logo()) "Atoll" }
                    nav aria-label="Sections" {
                        @for (address, name, key) in SECTIONS {
                            a href=(address) data-key=(key) aria-current=[(address[1..] == *section).then_some("page")] { (name) }
                        }
                    }
                    form role="search" action="/search" {
                        input #search type="search" name="q" placeholder="Search (/)" aria-label="Search";
                    }
                    button #theme type="button" aria-label="Switch between light and dark" title="Light or dark (t)" { "◐" }
                    button #help type="button" popovertarget="keys" aria-label="Show the keys" title="Keys (?)" { "?" }
                }
                p #lost .alarm.bad role="alert" hidden {
                    "This page is no longer updated: " code { "atoll ui" } " does not answer. Start it again, and the page goes on."
                }
                div #alarms role="status" { (alarms(dashboard)) }
                main #main tabindex="-1" { (shown.body) }
                (keys())
            }
        }
    }
}

fn alarms(dashboard: &Dashboard) -> Markup {
    html! {
        @match dashboard.pulse.read().clone() {
            Pulse::NoServer { since, why } => p.alarm.bad {
                "The hub's API server was lost " (page::time(since)) ": " (why) ". This is what was last seen. "
                "Clusters keep running what they have. Check the management cluster, and your login."
            },
            pulse => {
                @if matches!(pulse, Pulse::NoHub) {
                    p.alarm.warn {
                        "No hub is running, so nothing here changes. Clusters keep running what they have. See "
                        code { "kubectl get pods -n " (dashboard.home) } "."
                    }
                }
                @for trouble in dashboard.mirrors.troubles() {
                    p.alarm.warn { "This may be out of date, as " (trouble.to_string()) }
                }
            },
        }
    }
}

fn keys() -> Markup {
    let others =
        [("/", "Search"), ("j", "Next row"), ("k", "Previous row"), ("Enter", "Open it"), ("t", "Light or dark")];
    html! {
        div #keys .card popover {
            h3 { "Keys" }
            dl.facts {
                @for (key, effect) in others { dt { kbd { (key) } } dd { (effect) } }
                @for (_, name, key) in SECTIONS { dt { kbd { "g" } " " kbd { (key) } } dd { (name) } }
            }
        }
    }
}
