//! Answering a rendering's requests for Helm: from memory, from the store, or by running it.

use std::{
    fs::File,
    io::BufWriter,
    sync::Arc,
    time::{Duration, Instant},
};

use atoll_render::{ChartKey, ChartRequest, InputError, Object, Renderer, chart_objects, keep_generated};
use atoll_service::{clip, describe};
use quick_cache::{Weighter, sync::Cache};
use tokio::sync::Mutex;

use crate::{
    Programs, blocking, chart,
    program::{Refusal, Work},
};

const RECENT_BYTES: u64 = 32 << 20;
/// Helm may have refused only because a schema could not be downloaded.
const REFUSAL_LASTS: Duration = Duration::from_secs(60);

/// Where Helm's results last. A chart may generate a password, so it must never be run twice for one cluster's sake.
pub trait Store: Sync {
    /// Whether what it is given reaches clusters. If not, no other store may come by that.
    const LASTS: bool = true;

    /// The requests that it has results for, of this one and those that differ from it only in capabilities. The latest is first.
    fn family(&self, key: &ChartKey) -> Vec<ChartKey>;

    fn load(&self, key: &ChartKey) -> impl Future<Output = anyhow::Result<Vec<Object>>> + Send;

    /// Does nothing if it has the result already.
    fn keep(&self, key: &ChartKey, objects: &[Object]) -> impl Future<Output = anyhow::Result<()>> + Send;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RenderError {
    #[error(transparent)]
    Invalid(#[from] InputError),
    /// Another try may go better.
    #[error("{0}")]
    Unavailable(String),
}

pub struct Driver {
    pub programs: Programs,
    recent: Cache<ChartKey, (Answer, Instant), Size>,
    /// One is held for a family of requests, so that all of it has the values that its first run generated.
    turns: [Mutex<()>; 64],
}

type Answer = Result<Arc<[Object]>, InputError>;

#[derive(Clone)]
struct Size;

impl Weighter<ChartKey, (Answer, Instant)> for Size {
    fn weight(&self, _: &ChartKey, (answer, _): &(Answer, Instant)) -> u64 {
        4096 + answer
            .iter()
            .flat_map(|objects| objects.iter())
            .map(|object| object.json().get().len() as u64)
            .sum::<u64>()
    }
}

impl Driver {
    pub fn new(programs: Programs) -> Self {
        Self {
            programs,
            recent: Cache::with_weighter(32, RECENT_BYTES, Size),
            turns: std::array::from_fn(|_| Mutex::new(())),
        }
    }

    /// Gives what [`Renderer::finish`] takes.
    pub async fn answer(
        &self,
        renderer: &Renderer<'_>,
        requests: &[ChartRequest<'_>],
        store: &impl Store,
    ) -> Result<Vec<Arc<[Object]>>, RenderError> {
        let mut answers = Vec::new();
        for request in requests {
            let release = request.release;
            let worded = |problem: &str| clip(&release.redact(problem), 2000);
            let objects = match self.objects(request, store).await {
                Ok(Ok(objects)) => objects,
                Ok(Err(error)) => return Err(InputError::new(&release.origin, worded(&error.to_string())).into()),
                Err(error) => {
                    return Err(RenderError::Unavailable(format!(
                        "{}: {}",
                        release.origin,
                        worded(&describe(&*error))
                    )));
                }
            };
            renderer.check_answer(request, &objects)?;
            answers.push(objects);
        }
        Ok(answers)
    }

    async fn objects<S: Store>(&self, request: &ChartRequest<'_>, store: &S) -> anyhow::Result<Answer> {
        let key = &request.key;
        let _turn = self.turns[atoll_api::stable_hash(&[key.family()]) as usize % self.turns.len()].lock().await;
        let recent = self.recent.get(key).filter(|(answer, at)| answer.is_ok() || at.elapsed() < REFUSAL_LASTS);
        let answer = match recent {
            Some((answer, _)) => answer,
            None => {
                let answer = self.load_or_run(request, store).await?.map(Arc::from);
                // Remembered before it is stored, since a write that fails may yet have landed.
                if S::LASTS || answer.is_err() {
                    self.recent.insert(key.clone(), (answer.clone(), Instant::now()));
                }
                answer
            }
        };
        if let Ok(objects) = &answer {
            store.keep(key, objects).await?;
        }
        Ok(answer)
    }

    async fn load_or_run(
        &self,
        request: &ChartRequest<'_>,
        store: &impl Store,
    ) -> anyhow::Result<Result<Vec<Object>, InputError>> {
        let family = store.family(&request.key);
        if family.contains(&request.key) {
            return store.load(&request.key).await.map(Ok);
        }
        let first = self.run(request).await?;
        if family.is_empty() || !request.release.may_generate {
            return Ok(first);
        }
        if request.release.chart.caller_of("now").is_some() {
            // So that a time shows as generated.
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        let (mut fresh, again) = match (first, self.run(request).await?) {
            (Ok(fresh), Ok(again)) => (fresh, again),
            (Err(refusal), _) | (_, Err(refusal)) => return Ok(Err(refusal)),
        };
        for earlier in &family {
            if keep_generated(&store.load(earlier).await?, &mut fresh, &again)? {
                break;
            }
        }
        Ok(Ok(fresh))
    }

    async fn run(&self, request: &ChartRequest<'_>) -> anyhow::Result<Result<Vec<Object>, InputError>> {
        let (ChartRequest { release, values, capabilities, .. }, scratch) = (request, self.programs.scratch()?);
        let archive = scratch.path("chart.tgz");
        chart::pack(&release.chart, BufWriter::new(File::create(&archive)?))?;
        let mut words =
            vec!["template".to_owned(), "--include-crds".to_owned(), format!("--namespace={}", release.namespace)];
        for (index, layer) in release.values.iter().chain(values).enumerate() {
            let name = format!("values-{index}.yaml");
            scratch.write(&name, atoll_service::escape_for_yaml(layer.to_string()))?;
            words.push(format!("--values=home/{name}"));
        }
        words.extend((!capabilities.version.is_empty()).then(|| format!("--kube-version={}", capabilities.version)));
        words.extend(capabilities.apis.lines().map(|api| format!("--api-versions={api}")));
        words.extend(chart::prying_schema(&release.chart).map(|_| "--skip-schema-validation".to_owned()));
        words.extend(["--".to_owned(), release.name.clone(), archive.display().to_string()]);
        match scratch.run("helm", Work::Computing, &words).await {
            Ok(printed) => blocking(move || Ok(chart_objects(&printed))).await,
            Err(error) => Ok(Err(InputError::new("helm", error.downcast::<Refusal>()?.message))),
        }
    }
}
