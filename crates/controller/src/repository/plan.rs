//! What one repository has to write, given what the others hold. Pure.

use std::collections::{BTreeMap, BTreeSet};

use davit_model::install::holders::Holders;
use davit_model::{Failure, Reason};

use super::claim::{Claim, Id, REVISION};
use super::faults::{Fault, Spared};
use super::offers::Offer;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Change {
    pub id: Id,
    /// Of the object that was planned against, if there was one.
    pub resource_version: Option<String>,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Action {
    /// Creates or replaces the object with this repository's content.
    Write(Holders),
    /// Changes only who holds it.
    Reassign(Holders),
    Delete,
}

#[derive(Default)]
pub(super) struct Plan {
    pub changes: Vec<Change>,
    /// The offers that disagree with what someone else holds, and so change nothing.
    pub conflicts: Vec<Fault>,
}

/// `rivals` are the other repositories of the namespace that exist and are not being deleted.
pub(super) fn plan(
    me: &str,
    offers: &BTreeMap<Id, Offer>,
    faults: &[Fault],
    claims: &BTreeMap<Id, Claim>,
    rivals: &BTreeSet<String>,
) -> Plan {
    let (Plan { mut changes, mut conflicts }, spared) = (Plan::default(), Spared::new(faults, claims));
    for id in offers.keys().chain(claims.keys().filter(|id| !offers.contains_key(id))) {
        let claim = claims.get(id);
        let action = match (offers.get(id), claim) {
            (Some(offer), Some(claim)) => contend(me, id, offer, claim, rivals).unwrap_or_else(|failure| {
                conflicts.push(Fault { failure, id: Some(id.clone()), ref_name: offer.ref_name.clone() });
                None
            }),
            (Some(_), None) => Some(Action::Write(Holders { owner: Some(me.to_owned()), others: BTreeSet::new() })),
            (None, claim) => {
                claim.filter(|claim| !spared.covers(id, claim)).and_then(|claim| let_go(me, &claim.holders, rivals))
            }
        };
        let unchanged = |action: &Action| claim.is_some_and(|claim| *action == Action::Reassign(claim.holders.clone()));
        if let Some(action) = action.filter(|action| !unchanged(action)) {
            changes.push(Change {
                id: id.clone(),
                resource_version: claim.map(|it| it.resource_version.clone()),
                action,
            });
        }
    }
    Plan { changes, conflicts }
}

fn contend(
    me: &str,
    id: &Id,
    offer: &Offer,
    claim: &Claim,
    rivals: &BTreeSet<String>,
) -> Result<Option<Action>, Failure> {
    let same = offer.content.digest == claim.content.digest;
    let conflict = |holder: String| {
        let (kind, name) = id;
        Failure::new(
            Reason::PackageConflict,
            format!("Conflicting resources: {}: {kind:?} {name} differs from {holder}", offer.file),
        )
    };
    let Some(owner) = &claim.holders.owner else {
        return if same { Ok(None) } else { Err(conflict("one that no repository made; delete that one".into())) };
    };
    let mut others: BTreeSet<_> = claim.holders.others.intersection(rivals).cloned().collect();
    if rivals.contains(owner) {
        if same || offer.content.revision < claim.content.revision {
            others.insert(me.to_owned());
            return Ok(Some(Action::Reassign(Holders { owner: Some(owner.clone()), others })));
        }
        if offer.content.revision == claim.content.revision {
            return Err(conflict(format!(
                "the one of PackageRepository {owner}; give one a higher {REVISION} annotation"
            )));
        }
        others.insert(owner.clone());
    }
    let holders = Holders { owner: Some(me.to_owned()), others };
    Ok(Some(if same { Action::Reassign(holders) } else { Action::Write(holders) }))
}

/// An object that another repository offers passes to it, so it is never missing.
fn let_go(me: &str, holders: &Holders, rivals: &BTreeSet<String>) -> Option<Action> {
    let mut others: BTreeSet<_> = holders.others.intersection(rivals).cloned().collect();
    let owner = holders.owner.as_ref()?;
    if !holders.includes(me) {
        return None;
    }
    let heir = if rivals.contains(owner) { Some(owner.clone()) } else { others.pop_first() };
    Some(heir.map_or(Action::Delete, |heir| Action::Reassign(Holders { owner: Some(heir), others })))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::repository::claim::{Content, Kind};

    const REPOSITORIES: [&str; 3] = ["a", "b", "c"];

    fn id() -> Id {
        (Kind::Package, "web".into())
    }

    /// Syncs `me`, which offers one Package as (digest, revision) or none. Returns the number of writes.
    fn sync(claims: &mut BTreeMap<Id, Claim>, me: &str, offered: Option<(&str, &[u64])>) -> Result<usize, Failure> {
        let content = offered.map(|(digest, revision)| Content { digest: digest.into(), revision: revision.into() });
        let offers = content
            .clone()
            .map(|content| (id(), Offer { file: "web.yml".into(), content, ref_name: String::new() }))
            .into_iter()
            .collect();
        let rivals = REPOSITORIES.iter().filter(|name| **name != me).map(|name| name.to_string()).collect();
        let Plan { changes, conflicts } = plan(me, &offers, &[], claims, &rivals);
        crate::repository::faults::summary(&conflicts)?;
        for change in changes.clone() {
            match change.action {
                Action::Delete => claims.clear(),
                Action::Reassign(holders) => claims.get_mut(&id()).unwrap().holders = holders,
                Action::Write(holders) => {
                    claims.insert(
                        id(),
                        Claim {
                            holders,
                            content: content.clone().unwrap(),
                            resource_version: "1".into(),
                            ref_name: String::new(),
                        },
                    );
                }
            }
        }
        Ok(changes.len())
    }

    #[test]
    fn the_higher_revision_wins_and_a_tie_is_a_conflict() {
        let mut claims = BTreeMap::new();
        let mut winner = |me, digest, revision: &[u64]| {
            sync(&mut claims, me, Some((digest, revision))).map(|_| claims[&id()].content.digest.clone())
        };
        assert_eq!(winner("a", "x", &[]).unwrap(), "x");
        assert!(winner("b", "y", &[]).unwrap_err().message.starts_with("Conflicting resources: web.yml: Package web"));
        assert_eq!(winner("b", "y", &[1]).unwrap(), "y");
        assert_eq!(winner("a", "x", &[]).unwrap(), "y");
        assert_eq!(winner("c", "z", &[1, 0]).unwrap(), "z");
    }

    #[test]
    fn an_object_that_no_repository_made_is_never_touched() {
        let content = Content { digest: "x".into(), revision: Vec::new() };
        let mut claims = BTreeMap::from([(
            id(),
            Claim { holders: Holders::default(), content, resource_version: "1".into(), ref_name: String::new() },
        )]);
        assert_eq!([sync(&mut claims, "a", Some(("x", &[]))), sync(&mut claims, "a", None)], [Ok(0), Ok(0)]);
        assert!(sync(&mut claims, "a", Some(("y", &[9]))).is_err());
    }

    #[test]
    fn a_bad_document_spares_what_it_may_stand_for() {
        let claim = |name: &str| {
            let holders = Holders { owner: Some("a".into()), others: BTreeSet::new() };
            let (content, ref_name) = (Content { digest: String::new(), revision: Vec::new() }, name[..1].to_owned());
            ((Kind::Package, name.to_owned()), Claim { holders, content, resource_version: "1".into(), ref_name })
        };
        let claims = BTreeMap::from(["x.1", "x.2", "y.1"].map(claim));
        let deleted = |name: Option<&str>| {
            let (id, ref_name) = (name.map(|name| (Kind::Package, name.into())), name.map_or("", |name| &name[..1]));
            let fault = Fault { failure: Failure::internal(""), id, ref_name: ref_name.into() };
            let changes = plan("a", &BTreeMap::new(), &[fault], &claims, &BTreeSet::new()).changes;
            changes.into_iter().map(|change| change.id.1).collect::<Vec<_>>().join(" ")
        };
        assert_eq!([Some("x.1"), Some("x.v1"), Some("z.1"), None].map(deleted), ["x.2 y.1", "y.1", "", ""]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_package_exists_exactly_while_some_repository_offers_it(
            steps in prop::collection::vec((0..3usize, prop::option::of(0..3u64)), 1..30),
        ) {
            let (mut claims, mut offering) = (BTreeMap::new(), [false; 3]);
            for (who, revision) in steps {
                let (digest, revisions) = (format!("{revision:?}"), Vec::from_iter(revision));
                let offered = revision.map(|_| (digest.as_str(), revisions.as_slice()));
                sync(&mut claims, REPOSITORIES[who], offered).unwrap();
                offering[who] = offered.is_some();
                prop_assert_eq!(!claims.is_empty(), offering.contains(&true));
                prop_assert_eq!(sync(&mut claims, REPOSITORIES[who], offered), Ok(0));
            }
        }
    }
}
