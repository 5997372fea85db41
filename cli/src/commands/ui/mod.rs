//! `atoll ui`.

mod frame;
mod guard;
mod mirror;
mod pages;
mod pulse;
mod questions;

use std::{net::Ipv4Addr, sync::Arc, time::Duration};

use anyhow::Context;
use atoll_api::{Explanation, Forecast};
use atoll_apply::inspection::Findings;
use axum::{
    Router,
    http::header::CONTENT_TYPE,
    middleware,
    routing::{get, post},
};
use kube::Client;
use parking_lot::RwLock;
use tokio::net::TcpListener;

use self::{
    frame::Trouble,
    mirror::Mirrors,
    pulse::{Offers, Pulse},
    questions::Questions,
};
use super::Answer;
use crate::{connection::Connection, output, page};

#[derive(Debug, clap::Args)]
pub(super) struct Ui {
    /// The port on 127.0.0.1, or 0 for any that is free
    #[arg(long, default_value_t = 8642)]
    port: u16,
    /// The namespace that the hub runs in
    #[arg(long, value_name = "NAMESPACE", default_value = atoll_api::HUB_NAMESPACE)]
    hub_namespace: String,
}

/// All that pages are made from.
struct Dashboard {
    client: Client,
    /// The hub's namespace, which has its Lease, and the Approvals of what has no namespace.
    home: String,
    mirrors: Mirrors,
    offers: RwLock<Arc<Offers>>,
    pulse: RwLock<Pulse>,
    explanations: Questions<Explanation>,
    diffs: Questions<Forecast>,
    inspections: Questions<Findings>,
}

impl Ui {
    pub(super) async fn run(self, hub: &Connection) -> anyhow::Result<Answer> {
        let interrupted = atoll_service::interrupted()?;
        tokio::select! {
            served = self.serve(hub) => served.map(|()| Answer::Yes),
            () = interrupted => Ok(Answer::Yes),
        }
    }

    async fn serve(self, hub: &Connection) -> anyhow::Result<()> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, self.port))
            .await
            .with_context(|| format!("cannot listen on port {}; choose another with --port", self.port))?;
        let client = hub.client().await?;
        let mirrors = Mirrors::new(client.clone(), hub.names_namespace());
        let (offers, ()) = tokio::try_join!(Offers::read(&client), mirrors.warm())?;
        let dashboard = Arc::new(Dashboard {
            home: self.hub_namespace,
            client,
            mirrors,
            offers: RwLock::new(Arc::new(offers)),
            pulse: RwLock::default(),
            explanations: Questions::renewed_every(Duration::from_secs(30)),
            // Each is a dry run on the clusters.
            diffs: Questions::renewed_every(Duration::from_secs(300)),
            inspections: Questions::renewed_every(Duration::from_secs(10)),
        });
        output::print(&format!("http://{}/\n", listener.local_addr()?))?;
        eprintln!("Open that in a browser. The dashboard acts with your rights, until you press Ctrl-C.");
        tokio::select! {
            served = axum::serve(listener, routes(dashboard.clone())) => Ok(served?),
            never = dashboard.keep_current() => never,
        }
    }
}

fn routes(dashboard: Arc<Dashboard>) -> Router {
    let style = [page::STYLE, include_str!("assets/dashboard.css")].concat();
    let script = include_str!("assets/dashboard.js");
    Router::new()
        .route("/", get(pages::fleet::show))
        .route("/clusters", get(pages::clusters::list))
        .route("/clusters/{name}", get(pages::clusters::show))
        .route("/applications", get(pages::applications::list))
        .route("/applications/{namespace}/{name}", get(pages::application::show))
        .route("/applications/{namespace}/{name}/clusters/{cluster}", get(pages::inspection::show))
        .route("/catalog", get(pages::catalog::list))
        .route("/catalog/{kind}", get(pages::catalog::show))
        .route("/instances/{kind}/{namespace}/{name}", get(pages::instance::show))
        .route("/search", get(pages::search::show))
        .route("/approve", post(pages::approvals::approve))
        .route("/dashboard.css", get(([(CONTENT_TYPE, "text/css; charset=utf-8")], style)))
        .route("/dashboard.js", get(([(CONTENT_TYPE, "text/javascript; charset=utf-8")], script)))
        .fallback(async || Trouble::missing("There is no such page", "Use the links above, or the search."))
        .layer(middleware::from_fn_with_state(dashboard.clone(), frame::surround))
        .layer(middleware::from_fn(guard::admit))
        .with_state(dashboard)
}
