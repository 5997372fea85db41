//! A fleet whose agents take a tick or more to act, with a hub that keeps nothing but what it stores.

use std::collections::{BTreeMap, BTreeSet};

use atoll_api::{ClusterName, DeletionPolicy, Journal, ObjectRef, Rollout, RolloutStatus};
use atoll_scheduler::{Anchors, Change, Gate, Pace, Placement, Presence, Sighting, Vitals, Want, Wants, advance};
use k8s_openapi::jiff::Timestamp;

use crate::world::World;

#[derive(Clone, Debug, Default)]
pub(crate) struct Agent {
    pub(crate) holds: Option<i64>,
    /// Ticks until its pods are up.
    pub(crate) starting: u32,
    /// For a cause of its own.
    pub(crate) is_broken: bool,
    /// The hub has restarted, or the stream has only just ended.
    pub(crate) is_unheard: bool,
    was_healthy: bool,
    lapsed: Option<Timestamp>,
    removed: Option<i64>,
}

pub(crate) struct Simulation {
    pub(crate) world: World,
    pub(crate) agents: BTreeMap<ClusterName, Agent>,
    pub(crate) rollout: Rollout,
    pub(crate) newest: i64,
    /// The revisions that never get ready.
    pub(crate) bad: BTreeSet<i64>,
    pub(crate) retry: Option<String>,
    pub(crate) is_anchored: bool,
    /// It needs a database in each region, and whether a move to another has to be approved.
    pub(crate) need: Option<bool>,
    /// The regions whose database is ready, and those whose was due at the last tick.
    pub(crate) ready: String,
    pub(crate) due: String,
    /// The regions whose database is a standby.
    pub(crate) standbys: String,
    /// The version of their kind that the need is written at.
    pub(crate) version: &'static str,
    /// Whether the next tick's gates are approved.
    pub(crate) consents: bool,
    /// Those of the last tick.
    pub(crate) gates: Vec<Gate>,
    pub(crate) status: Option<RolloutStatus>,
    journal: String,
}

impl Simulation {
    /// As [`World::new`] takes them, with a `rollout` in YAML. It starts healthy at revision 1.
    pub(crate) fn new(fleet: &str, policy: &str, rollout: &str) -> Self {
        let mut simulation = Self {
            world: World::new(fleet, policy, None),
            agents: BTreeMap::new(),
            rollout: Rollout::default(),
            newest: 1,
            bad: BTreeSet::new(),
            retry: None,
            is_anchored: false,
            need: None,
            ready: String::new(),
            due: String::new(),
            standbys: String::new(),
            version: "v1",
            consents: false,
            gates: Vec::new(),
            status: None,
            journal: "{}".to_owned(),
        };
        simulation.run(4);
        simulation.rollout = serde_saphyr::from_str(&format!("{{{rollout}}}")).unwrap();
        simulation
    }

    pub(crate) fn ship(&mut self, is_good: bool) -> &mut Self {
        self.newest += 1;
        self.bad.extend((!is_good).then_some(self.newest));
        self
    }

    pub(crate) fn run(&mut self, ticks: usize) -> &mut Self {
        (0..ticks).for_each(|_| self.tick(|_| 1));
        self
    }

    pub(crate) fn approve(&mut self) -> &mut Self {
        self.consents = true;
        self.run(1).consents = false;
        self
    }

    /// The revision decided for each cluster, with `~` for one that is leaving.
    pub(crate) fn revisions(&self) -> String {
        let word = |decision: &atoll_api::Decision| {
            format!("{}{}", decision.revision, if decision.leaving { "~" } else { "" })
        };
        self.world.standing.values().map(word).collect::<Vec<_>>().join(" ")
    }

    pub(crate) fn is_up(&self, name: &ClusterName) -> bool {
        self.world.sites.iter().any(|site| site.name == *name && matches!(site.presence, Presence::Up { .. }))
    }

    /// At whichever revision it holds, and whether or not the hub can tell.
    pub(crate) fn is_healthy(&self, name: &ClusterName) -> bool {
        let is_well = |agent: &Agent| {
            agent.starting == 0 && !agent.is_broken && agent.holds.is_some_and(|held| !self.bad.contains(&held))
        };
        self.is_up(name) && self.agents.get(name).is_some_and(is_well)
    }

    pub(crate) fn is_current(&self, name: &ClusterName) -> bool {
        self.is_healthy(name) && self.agents[name].holds == Some(self.newest)
    }

    /// Ten seconds: the agents act, and then the hub does. `delay` gives how many ticks new pods take.
    pub(crate) fn tick(&mut self, delay: impl FnMut(&ClusterName) -> u32) {
        self.act(delay);
        self.decide();
    }

    pub(crate) fn act(&mut self, mut delay: impl FnMut(&ClusterName) -> u32) {
        self.world.wait(10);
        for (name, decision) in &self.world.standing {
            let is_up = self.is_up(name);
            let agent = self.agents.entry(name.clone()).or_default();
            agent.starting = agent.starting.saturating_sub(1);
            let due = decision.removal.is_none().then_some(decision.revision);
            if is_up && !agent.is_unheard {
                agent.removed = decision.removal.as_ref().map(|removal| removal.id());
                if agent.holds != due {
                    (agent.holds, agent.starting, agent.was_healthy, agent.lapsed) = (due, delay(name), false, None);
                }
            }
            let (is_healthy, now) = (self.is_healthy(name), self.world.now);
            self.agents.entry(name.clone()).and_modify(|agent| {
                agent.was_healthy |= is_healthy;
                agent.lapsed = agent.lapsed.or(Some(now)).filter(|_| agent.was_healthy && !is_healthy);
            });
        }
    }

    pub(crate) fn decide(&mut self) {
        let (mut journal, mut gates) = (serde_json::from_str::<Journal>(&self.journal).unwrap(), Vec::new());
        let advanced = self.world.ask(|request, placement| {
            let change = Change {
                request,
                placement: &placement,
                pace: &Pace::check(Some(&self.rollout)).unwrap(),
                newest: self.newest,
                retry: self.retry.as_deref(),
                anchors: Anchors {
                    has_volumes: self.is_anchored,
                    wants: &self.wants(&placement),
                    standbys: &self.standbys.chars().map(|region| self.database(region.into())).collect(),
                },
                stranded: &BTreeMap::new(),
                drain: Default::default(),
                departure: DeletionPolicy::Delete,
                cautious: false,
            };
            advance(&change, &mut journal, |name| self.sight(name), &mut |gate| {
                gates.push(gate);
                self.consents
            })
        });
        let advanced = advanced.flatten().unwrap();
        self.due = advanced.due.iter().map(|instance| &*instance.name).collect();
        (self.world.standing, self.status, self.gates) = (advanced.decisions, Some(advanced.rollout), gates);
        self.journal = serde_json::to_string(&journal).unwrap();
    }

    fn wants(&self, placement: &Placement) -> Wants {
        let of = |site: &crate::world::Site| {
            let name = site.cluster.spec.region.clone()?;
            let (is_ready, instance) = (self.ready.contains(&name), Some(self.database(name)));
            Some((site.name.clone(), [Want { need: "db".into(), instance, is_ready, is_guarded: self.need? }].into()))
        };
        self.world.sites.iter().filter(|site| placement.targets.contains_key(&site.name)).filter_map(of).collect()
    }

    fn sight(&self, name: &ClusterName) -> Sighting {
        let agent = self.agents.get(name).cloned().unwrap_or_default();
        let is_current = self.world.standing.get(name).is_some_and(|decision| Some(decision.revision) == agent.holds);
        let (lapsed, is_healthy) = (agent.lapsed.filter(|_| is_current), self.is_healthy(name) && !agent.is_unheard);
        Sighting {
            registered: self.world.sites.iter().any(|site| site.name == *name),
            healthy_at: agent.holds.filter(|_| is_healthy),
            arrived: agent.was_healthy,
            removed: agent.removed,
            holds: agent.holds.filter(|_| self.world.standing.contains_key(name)),
            vitals: match () {
                _ if !self.is_up(name) => Vitals::Silent { lapsed },
                _ if agent.is_unheard => Vitals::Unheard,
                _ if is_healthy && is_current => Vitals::Healthy,
                _ if is_healthy && self.world.standing.contains_key(name) => Vitals::Behind,
                _ => Vitals::Sick { lapsed },
            },
            ..Sighting::default()
        }
    }

    fn database(&self, region: String) -> ObjectRef {
        ObjectRef {
            api_version: format!("db/{}", self.version),
            kind: "Database".into(),
            name: region,
            ..ObjectRef::default()
        }
    }
}
