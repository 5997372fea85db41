//! The applications that one waits for.

use atoll_api::{Application, Standing, Verdict};
use kube::ResourceExt;
use petgraph::{algo::astar, graphmap::DiGraphMap};

use crate::{cache::Key, hub::Hub};

/// The stall for an application that depends on itself, by however many others.
pub(super) fn cycle(hub: &Hub, app: &Application) -> Option<Verdict> {
    let mut keys = vec![Key::of(&app.metadata)];
    let mut graph = DiGraphMap::<usize, ()>::new();
    // An edge back to the application leads to a node of its own, so that the cycle is a path.
    const BACK: usize = usize::MAX;
    for from in 0.. {
        let Some(key) = keys.get(from) else { break };
        let found = hub.applications.get(key).and_then(Result::ok);
        for next in if from == 0 { Some(app) } else { found.as_deref() }.into_iter().flat_map(of) {
            let to = keys.iter().position(|known| *known == next).unwrap_or_else(|| {
                keys.push(next);
                keys.len() - 1
            });
            graph.add_edge(from, if to == 0 { BACK } else { to }, ());
        }
    }
    let (_, path) = graph.contains_node(BACK).then(|| astar(&graph, 0, |node| node == BACK, |_| 1, |_| 0))??;
    let names: Vec<_> = path.iter().map(|node| keys.get(*node).unwrap_or(&keys[0]).to_string()).collect();
    Some(
        Standing::Stalled.because(
            "DependencyCycle",
            format!("spec.dependsOn leads in a circle: {}; take one out", names.join(" -> ")),
        ),
    )
}

pub(super) fn of(app: &Application) -> impl Iterator<Item = Key> {
    let own = app.namespace().unwrap_or_default();
    app.spec.depends_on.iter().map(move |other| Key::new(other.namespace.as_ref().unwrap_or(&own), &other.name))
}
