//! Reasons: as data while deciding, and in words when asked.

use std::collections::BTreeMap;

use atoll_api::{ClusterExplanation, Mismatch};
pub(crate) use atoll_expr::counted;
use atoll_expr::{Quantity, Resources};
use k8s_openapi::jiff::Timestamp;

use crate::{
    Member, Placement, Request,
    choose::Choice,
    rules::Spread,
    screen::{Candidate, LAST_RESORT},
    search::{Kept, Merit},
};

/// The rule that decided about one cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ruling {
    Chosen {
        tier: usize,
        ground: Ground,
    },
    Mismatch(Mismatch),
    /// By its place among the cluster's taints.
    Tainted {
        taint: usize,
    },
    /// The key of this rule of spread, or of `evenAcross`.
    LacksKey {
        spread: Option<usize>,
    },
    /// Its Tenant may not use it.
    Denied,
    Evacuated,
    Frozen,
    NotJoined,
    Unreachable,
    Lost,
    Recovering {
        until: Timestamp,
    },
    NoRoom,
    /// No node of it took any of the application.
    Stranded,
    /// It could take replicas that are unschedulable elsewhere, but would serve them other data.
    OtherData,
    /// It is a fallback, and the clusters before it suffice.
    Unneeded,
    /// It is eligible, and others took the places.
    Outranked(Ground),
    ZeroShare,
}

/// What set a cluster apart from its nearest rival.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ground {
    /// It had none.
    Eligible,
    Spread,
    Room,
    Kept,
    Tier,
    Preference,
    Hash,
}

/// Fills in the rulings of the eligible clusters.
pub(crate) fn rule_on_candidates(
    candidates: &[Candidate],
    choice: &Choice,
    used: &[usize],
    is_counted: bool,
    rulings: &mut [Ruling],
) {
    let flags = |ids: &[usize]| {
        let mut flags = vec![false; candidates.len()];
        ids.iter().for_each(|id| flags[*id] = true);
        flags
    };
    let (is_chosen, is_used) = (flags(&choice.chosen), flags(used));
    let rank = |id: usize| (candidates[id].merit, id);
    let contenders = || (0..candidates.len()).filter(|_| is_counted);
    let (worst_in, best_out) = (
        contenders().filter(|id| is_chosen[*id]).map(rank).max(),
        contenders().filter(|id| !is_chosen[*id]).map(rank).min(),
    );
    for (id, candidate) in candidates.iter().enumerate() {
        let between = |winner: (Merit, usize), loser: (Merit, usize)| match (winner.0, loser.0) {
            _ if choice.for_room && winner.0.kept != Kept::Placed => Ground::Room,
            _ if winner > loser => {
                if choice.for_room {
                    Ground::Room
                } else {
                    Ground::Spread
                }
            }
            (winner, loser) if winner.kept != loser.kept => Ground::Kept,
            (winner, loser) if winner.tier != loser.tier => Ground::Tier,
            (winner, loser) if winner.score != loser.score => Ground::Preference,
            _ => Ground::Hash,
        };
        let ruling = &mut rulings[candidate.member];
        *ruling = match (is_used[id], is_chosen[id]) {
            (true, _) => Ruling::Chosen {
                tier: candidate.merit.tier,
                ground: best_out.map_or(Ground::Eligible, |rival| between(rank(id), rival)),
            },
            (false, _) if matches!(ruling, Ruling::Recovering { .. }) => *ruling,
            (false, true) => Ruling::ZeroShare,
            (false, false) if is_counted => {
                Ruling::Outranked(worst_in.map_or(Ground::Spread, |rival| between(rival, rank(id))))
            }
            (false, false) => Ruling::Unneeded,
        };
    }
}

impl Placement {
    /// For each member of the fleet that this was made from, in its order.
    pub fn explain<'a>(&'a self, request: &'a Request<'a>) -> impl Iterator<Item = ClusterExplanation> {
        request.fleet.iter().zip(&self.rulings).map(|(member, ruling)| {
            let (target, (rule, reason)) = (self.targets.get(member.name), words(request, member, *ruling));
            ClusterExplanation {
                name: member.name.clone(),
                chosen: target.is_some(),
                replicas: target.and_then(|target| target.replicas),
                rule,
                reason,
            }
        })
    }
}

/// The field that decided, and how.
fn words(request: &Request<'_>, member: &Member<'_>, ruling: Ruling) -> (String, String) {
    let (rules, spec) = (request.rules, &member.cluster.spec);
    let said = |rule: &str, reason: &str| (rule.to_owned(), reason.to_owned());
    let has = |noun: &str, value: Option<&str>| match value.filter(|value| !value.is_empty()) {
        Some(value) => format!("its {noun} ({value}) is not listed"),
        None => format!("it has no {noun}"),
    };
    let count = counted(rules.count.unwrap_or(0), "place");
    match ruling {
        Ruling::Chosen { tier: LAST_RESORT, .. } => {
            said("failover", "it has not been steady for long, but no other cluster can stand in")
        }
        Ruling::Chosen { tier, ground } => {
            let (rule, eligible) = match tier {
                0 => ("match".to_owned(), "it matches"),
                _ => (format!("fallback[{}]", tier - 1), "it is a fallback, for what the match cannot supply"),
            };
            match ground {
                Ground::Eligible | Ground::Tier => (rule, eligible.to_owned()),
                Ground::Spread => said("spread", &format!("{eligible}, and the spread needs it")),
                Ground::Room => said("fit", &format!("{eligible}, and the replicas need its room")),
                Ground::Kept => (rule, format!("{eligible}, and it has the application already")),
                Ground::Preference => said("prefer", &format!("{eligible}, and it is preferred")),
                Ground::Hash => {
                    (rule, format!("{eligible}, and it comes early among equals in this application's fixed order"))
                }
            }
        }
        Ruling::Mismatch(key) => {
            let reason = match key {
                Mismatch::Names => "its name is not listed".to_owned(),
                Mismatch::Providers => has("provider", spec.provider.as_deref()),
                Mismatch::Regions => has("region", spec.region.as_deref()),
                Mismatch::Zones => has("zone", Some(&spec.zones.join(", "))),
                Mismatch::Labels => {
                    let key = rules.tiers[0].offending_label(member.cluster).unwrap_or_default();
                    match member.cluster.metadata.labels.as_ref().and_then(|labels| labels.get(key)) {
                        Some(value) => format!("its label {key}={value} is not selected"),
                        None => format!("it has no label {key}"),
                    }
                }
                Mismatch::Expression => "the expression is false for it".to_owned(),
                Mismatch::ExpressionKey => "it lacks a key that the expression reads".to_owned(),
            };
            (format!("match.{key}"), reason + if rules.tiers.len() > 1 { ", and no fallback matches it" } else { "" })
        }
        Ruling::Tainted { taint } => said("tolerations", &format!("its taint {} is not tolerated", spec.taints[taint])),
        Ruling::LacksKey { spread: Some(index) } => {
            (format!("spread[{index}]"), format!("it has no {}", rules.spreads[index].key))
        }
        Ruling::LacksKey { spread: None } => {
            said("divide.evenAcross", &rules.even_across.map(|key| format!("it has no {key}")).unwrap_or_default())
        }
        Ruling::Denied => said("tenant", "the application's Tenant may not use it"),
        Ruling::Evacuated => said("hold", "a Hold moves the application off it"),
        Ruling::Frozen => said("hold", "it is held, and gets nothing new"),
        Ruling::NotJoined => said("cluster", "it has not joined"),
        Ruling::Unreachable => said("cluster", "it cannot be reached, and so is given nothing new"),
        Ruling::Lost => said("failover", "it cannot be reached, and has been given up"),
        Ruling::Recovering { until } => {
            said("failover", &format!("it is back, and is trusted again if it stays until {until:.0}"))
        }
        Ruling::NoRoom => said("fit", &lacking(request.demand.room_for(1, true), member.free)),
        Ruling::Stranded => said("failover", "the application's pods stayed unschedulable there"),
        Ruling::OtherData => said("onMove", "it would have other volumes or instances than the rest of the replicas"),
        Ruling::Unneeded => said("fallback", "it is a fallback, and is not needed"),
        Ruling::ZeroShare => said("divide", "its share of the replicas is zero"),
        Ruling::Outranked(Ground::Spread) => said("spread", "taking it would break the spread"),
        Ruling::Outranked(Ground::Room) => said("fit", "the replicas need clusters with more room"),
        Ruling::Outranked(Ground::Kept) => {
            said("clusters", &format!("clusters that have the application already fill the {count}"))
        }
        Ruling::Outranked(Ground::Tier) => {
            said("fallback", &format!("clusters that come before this fallback fill the {count}"))
        }
        Ruling::Outranked(Ground::Preference) => said("prefer", &format!("preferred clusters fill the {count}")),
        Ruling::Outranked(Ground::Hash | Ground::Eligible) => {
            said("clusters", &format!("equals that come earlier in this application's fixed order fill the {count}"))
        }
    }
}

fn lacking(needed: Resources, free: Resources) -> String {
    let (what, needed, free) = if needed.cpu_millis > free.cpu_millis {
        ("CPU", Quantity::from_millis(needed.cpu_millis).decimal(), Quantity::from_millis(free.cpu_millis).decimal())
    } else if needed.memory_bytes > free.memory_bytes {
        ("memory", Quantity::from_units(needed.memory_bytes).binary(), Quantity::from_units(free.memory_bytes).binary())
    } else {
        ("pods", needed.pods.to_string(), free.pods.to_string())
    };
    format!("the application needs {needed} {what}, and it has {free} free")
}

pub(crate) fn nothing_eligible(request: &Request<'_>, rulings: &[Ruling]) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    for (member, ruling) in request.fleet.iter().zip(rulings) {
        let reason = match ruling {
            Ruling::Mismatch(key) => format!("outside match.{key}"),
            Ruling::Tainted { .. } => "tainted".to_owned(),
            Ruling::LacksKey { .. } => format!("without the key of {}", words(request, member, *ruling).0),
            Ruling::Denied => "not allowed by its Tenant".to_owned(),
            Ruling::Evacuated | Ruling::Frozen => "held".to_owned(),
            Ruling::NotJoined => "not joined yet".to_owned(),
            Ruling::NoRoom | Ruling::Stranded => "without room".to_owned(),
            _ => "unreachable".to_owned(),
        };
        *counts.entry(reason).or_default() += 1;
    }
    let reasons: Vec<_> = counts.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
    if reasons.is_empty() {
        "there are no clusters; add one with `atoll join`".to_owned()
    } else {
        format!("no cluster is eligible: {}", reasons.join(", "))
    }
}

pub(crate) fn count_shortfall(wanted: usize, chosen: usize, eligible: usize, spreads: &[Spread<'_>]) -> Option<String> {
    let skews = spreads
        .iter()
        .filter(|spread| spread.required)
        .filter_map(|spread| Some(format!("{} by {}", spread.max_skew?, spread.key)));
    let why = match chosen {
        _ if chosen >= wanted => return None,
        1 if eligible == 1 => "1 is eligible".to_owned(),
        _ if chosen == eligible => format!("{eligible} are eligible"),
        _ => format!(
            "of the {eligible} that are eligible, a maxSkew of {} allows {chosen}",
            skews.collect::<Vec<_>>().join(" and ")
        ),
    };
    Some(format!("needs {}; {why}", counted(wanted, "cluster")))
}

pub(crate) fn domain_shortfall(
    spread: &Spread<'_>,
    covered: usize,
    inhabited: usize,
    clusters: usize,
) -> Option<String> {
    let why = match inhabited {
        _ if covered >= spread.min_domains => return None,
        1 => "1 has an eligible cluster".to_owned(),
        _ if inhabited < spread.min_domains => format!("{inhabited} have an eligible cluster"),
        _ => format!("the {} that the other rules allow can cover {covered}", counted(clusters, "cluster")),
    };
    Some(format!("needs {}; {why}", spread.key.counted(spread.min_domains)))
}

pub(crate) fn listed(names: &[impl std::fmt::Display]) -> String {
    atoll_expr::sample(names, ", ")
}
