//! Trying a recipe before it becomes a revision. One that works for no cluster must not replace one that does.

use std::{collections::BTreeSet, sync::Arc};

use atoll_api::{Cluster, ClusterName};
use atoll_render::{Capabilities, Object, Recipe};
use atoll_source::{RenderError, Store};
use tokio::task::block_in_place;

use super::{Setback, sources, stall};
use crate::{hub::Hub, rendering};

/// A change to the fleet may mend it.
pub(super) const FAILED: &str = "RenderFailed";
/// So many different variations are tried, before a recipe is taken to fail everywhere.
const MAX_TRIALS: usize = 16;

/// Gives what each chart has on the first cluster that it works for.
pub(super) async fn run(
    hub: &Hub,
    candidates: Vec<(ClusterName, Arc<Cluster>)>,
    recipe: &Recipe,
    store: &impl Store,
) -> Result<Vec<Arc<[Object]>>, Setback> {
    let renderer = recipe.check().map_err(|error| stall(sources::INVALID, error.to_string()))?;
    let refused = |error: RenderError, place: &str| stall(FAILED, format!("{error}{place}"));
    let driver = &hub.renderings.driver;
    let mut clusters: Vec<_> =
        candidates.into_iter().map(|(name, cluster)| (rendering::capabilities(hub, &name), name, cluster)).collect();
    clusters.sort_by_key(|(capabilities, ..)| capabilities.is_none());
    let (mut tried, mut first_failure) = (BTreeSet::new(), None);
    for (capabilities, name, cluster) in clusters {
        tokio::task::consume_budget().await;
        // A Secret that is missing is no fault of the revision's, and what it needs may be yet to be made.
        let variation =
            renderer.vary(&cluster, &capabilities.unwrap_or_default(), &|_| Some(Arc::default()), &Default::default());
        if variation.as_ref().is_ok_and(|variation| tried.len() == MAX_TRIALS || !tried.insert(variation.key.clone())) {
            continue;
        }
        let trying = async {
            let variation = variation?;
            let answers = driver.answer(&renderer, &variation.charts, store).await?;
            block_in_place(|| renderer.finish(&variation, &answers).map(drop))?;
            Ok(answers)
        };
        match trying.await {
            Ok(answers) => return Ok(answers),
            Err(error @ RenderError::Unavailable(_)) => return Err(refused(error, "")),
            Err(error) => first_failure = first_failure.or(Some(refused(error, &format!(" (for the cluster {name})")))),
        }
    }
    let outcome = match first_failure {
        Some(failure) => Err(failure),
        // There is no cluster yet.
        None => {
            let requests =
                renderer.charts(None, &Capabilities::default()).map_err(|error| refused(error.into(), ""))?;
            driver.answer(&renderer, &requests, store).await.map_err(|error| refused(error, ""))
        }
    };
    // A chart may insist on a value from an instance, which is made only for a revision.
    outcome.or_else(|failure| {
        renderer.has_values_from_needs().then(|| vec![Arc::default(); recipe.releases.len()]).ok_or(failure)
    })
}
