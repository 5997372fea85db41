//! One process of the plugin for each ProviderConfig: started when it is needed, again if it crashes, and stopped when idle.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use atoll_service::{Backoff, Key, Lane, describe};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::{config::Account, host::Host, interests::Interests, plugin::Plugin, release::Release, value::Redactor};

const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(60));

pub(crate) struct Session {
    pub(crate) plugin: Plugin,
    /// The name of its ProviderConfig.
    pub(crate) config: String,
    /// Of its settings.
    pub(crate) digest: String,
    pub(crate) redactor: Redactor,
    program: PathBuf,
}

#[derive(Default)]
pub(crate) struct Sessions {
    /// By the name of the ProviderConfig.
    slots: Mutex<HashMap<String, Arc<Slot>>>,
    /// Those of ProviderConfigs, in their Secrets.
    pub(crate) interests: Interests,
}

#[derive(Default)]
struct Slot {
    /// Its settings may have changed.
    is_doubted: AtomicBool,
    last: tokio::sync::Mutex<Option<Attempt>>,
}

enum Attempt {
    Running { session: Arc<Session>, used: Instant },
    Failed { why: String, until: Instant, backoff: Backoff, program: PathBuf },
}

impl Sessions {
    pub(crate) fn doubt(&self, config: &str) {
        self.slots.lock().get(config).iter().for_each(|slot| slot.is_doubted.store(true, Ordering::SeqCst));
    }

    /// One that is replaced lives on until the passes that have it are over.
    pub(crate) async fn open(&self, host: &Host, release: &Release, config: &str) -> Result<Arc<Session>, String> {
        let slot = self.slots.lock().entry(config.to_owned()).or_default().clone();
        let mut last = slot.last.lock().await;
        let is_doubted = slot.is_doubted.swap(false, Ordering::SeqCst);
        let (running, mut backoff) = match &*last {
            Some(Attempt::Failed { why, until, program, .. })
                if !is_doubted && *program == release.program && Instant::now() < *until =>
            {
                return Err(why.clone());
            }
            Some(Attempt::Failed { backoff, .. }) if !is_doubted => (None, backoff.clone()),
            Some(Attempt::Running { session, .. })
                if session.program == release.program && session.plugin.is_running() =>
            {
                (Some(session.clone()), RETRY)
            }
            _ => (None, RETRY),
        };
        let opened = match running {
            Some(session) if !is_doubted => Ok(session),
            running => start(host, release, config, running).await,
        };
        if opened.is_err() != matches!(*last, Some(Attempt::Failed { .. })) {
            host.config_queue.post(Lane::Urgent, [Key::global(config)]);
            host.review_users(config);
        }
        *last = Some(match opened.clone() {
            Ok(session) => {
                session
                    .plugin
                    .limit(host.provider().map_or(1, |provider| provider.spec.calls_per_second.unsigned_abs()));
                Attempt::Running { session, used: Instant::now() }
            }
            Err(why) => Attempt::Failed {
                why,
                until: Instant::now() + backoff.next_delay(),
                backoff,
                program: release.program.clone(),
            },
        });
        opened
    }

    /// Each goes once the passes that have it are over.
    pub(crate) fn stop_all(&self) {
        self.slots.lock().clear();
    }

    pub(crate) async fn stop_idle(&self, after: Duration) -> anyhow::Result<()> {
        loop {
            sleep(after / 4).await;
            self.slots.lock().retain(|config, slot| {
                let (false, Ok(mut last)) = (Arc::strong_count(slot) > 1, slot.last.try_lock()) else { return true };
                match &mut *last {
                    Some(Attempt::Running { session, used }) if Arc::strong_count(session) > 1 => {
                        *used = Instant::now()
                    }
                    Some(Attempt::Running { used, .. }) if used.elapsed() >= after => {
                        tracing::info!(config, "stopped the plugin, which was idle");
                        return false;
                    }
                    _ => {}
                }
                true
            });
        }
    }
}

/// `running` is kept if the settings turn out to be the same.
async fn start(
    host: &Host,
    release: &Release,
    name: &str,
    running: Option<Arc<Session>>,
) -> Result<Arc<Session>, String> {
    let config =
        host.configs.get(&Key::global(name)).ok_or("it does not exist")?.map_err(|invalid| invalid.error.clone())?;
    if config.spec.provider != host.settings.provider {
        return Err(format!("it is for the Provider {}", config.spec.provider));
    }
    let Account { settings, identity, digest, redactor } = Account::read(host, &config, &release.settings).await?;
    if let Some(session) = running.filter(|session| session.digest == digest) {
        return Ok(session);
    }
    let plugin = release.start(identity).await.map_err(|error| describe(&*error))?;
    plugin.configure(&release.settings, &settings).await.map_err(|failure| redactor.text(&failure.to_string()))?;
    Ok(Arc::new(Session { plugin, config: name.to_owned(), digest, redactor, program: release.program.clone() }))
}
