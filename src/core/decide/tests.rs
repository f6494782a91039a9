use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use super::*;
use crate::{
    model::marks::{self, Claim},
    plan::{
        CompiledSpec,
        testing::{World, applied, compiled, config_map, observed},
    },
};

struct Case {
    spec: CompiledSpec,
    wanted: Wanted,
    leftover: Leftover,
}

impl Case {
    fn new(name: &str) -> Self {
        let spec = compiled(
            name,
            json!({"resources": [{"rawItems": [config_map("settings")]}]}),
        );
        let item = World::new(&[("solar-a", "solar")])
            .plan(&spec, "solar-a")
            .items[0]
            .clone();
        Self {
            spec,
            leftover: Leftover::plain(item.token),
            wanted: Wanted::new(item),
        }
    }

    fn replica(&self, created: bool) -> Value {
        applied(&self.spec, &self.wanted.item, created)
    }

    fn situation<'a>(&'a self, seen: Seen<'a>) -> Situation<'a> {
        Situation {
            spec: &self.spec,
            key: &self.wanted.item.key,
            wanted: std::slice::from_ref(&self.wanted),
            seen,
            memory: Memory::Nothing,
            rivals: &[],
            settled: true,
            postponed: &[],
            deleting: false,
            blocked: false,
            capsule_owners: None,
            now: jiff::Timestamp::UNIX_EPOCH,
            leftovers: std::slice::from_ref(&self.leftover),
        }
    }

    fn step(&self, object: &Value) -> Step {
        decide(&self.situation(Seen::Present(&observed(object))))
    }
}

#[test]
fn an_intact_replica_needs_no_step_and_an_edited_one_is_applied_again() {
    let case = Case::new("mine");
    let mut object = case.replica(true);
    assert_eq!(case.step(&object), Step::Rest);
    object["metadata"]["managedFields"][0]["fieldsV1"]
        .as_object_mut()
        .unwrap()
        .remove("f:data");
    assert!(matches!(
        case.step(&object),
        Step::Apply {
            force: true,
            created: true,
            ..
        }
    ));
}

#[test]
fn an_apply_of_string_data_by_someone_else_counts_as_an_edit() {
    let case = Case::new("mine");
    let mut object = case.replica(true);
    let entry = json!({"manager": "kubectl", "operation": "Apply", "fieldsV1": {"f:stringData": {"f:key": {}}}});
    object["metadata"]["managedFields"]
        .as_array_mut()
        .unwrap()
        .push(entry);
    assert!(matches!(case.step(&object), Step::Apply { .. }));
}

#[test]
fn a_delete_is_decided_exactly_when_every_part_of_its_proof_holds() {
    let (case, other) = (Case::new("mine"), Case::new("other"));
    let mut deletes = 0;
    for seed in 0..2000 {
        let mut random = StdRng::seed_from_u64(seed);
        let [
            claimed,
            created,
            unshared,
            unwanted_by_others,
            settled,
            prune,
            goes,
        ] = std::array::from_fn(|_| random.random_bool(0.75));
        let mut object = case.replica(created);
        let annotations = object["metadata"]["annotations"].as_object_mut().unwrap();
        if !claimed {
            annotations.remove(&marks::claim_key(&case.spec.id));
        }
        if !unshared {
            let claim = Claim {
                resource: other.spec.id.clone(),
                created,
                kindless: false,
            };
            annotations.insert(
                marks::claim_key(&claim.resource),
                claim.value(&case.wanted.item.key).into(),
            );
        }
        let rival = Want {
            rank: other.spec.rank.clone(),
            digests: [other.wanted.item.content.digest].into(),
            footprint: None,
            has_payload: true,
            has_lost: false,
            refused_among: None,
            stalled: random.random(),
        };
        let stays = [
            Prune::Later(Wait::AllTargets),
            Prune::AfterReplacement(case.wanted.item.key.clone().into()),
            Prune::Blocked(Wait::AllTargets),
            Prune::AfterTenant("solar".into()),
        ];
        let verdict = if goes {
            Prune::Now
        } else {
            stays[random.random_range(0..4)].clone()
        };
        let seen = observed(&object);
        let step = decide(&Situation {
            wanted: &[],
            rivals: if unwanted_by_others {
                &[]
            } else {
                std::slice::from_ref(&rival)
            },
            deleting: random.random(),
            leftovers: &[Leftover {
                prune: verdict,
                left: (!prune).then_some(Disown::Policy),
                ..case.leftover.clone()
            }],
            settled,
            ..case.situation(Seen::Present(&seen))
        });
        let proven =
            claimed && created && unshared && unwanted_by_others && settled && prune && goes;
        assert_eq!(step == Step::Delete, proven, "seed {seed}: {step:?}");
        deletes += usize::from(proven);
    }
    assert!(deletes > 100);
}

#[test]
fn a_deletion_leaves_an_object_to_a_rival_that_keeps_it_only_if_that_has_a_part_in_it() {
    let [case, other] = ["mine", "other"].map(Case::new);
    let keeper = Want {
        rank: other.spec.rank.clone(),
        digests: Default::default(),
        footprint: None,
        has_payload: true,
        has_lost: false,
        refused_among: None,
        stalled: true,
    };
    let step = |object: &Value| {
        decide(&Situation {
            wanted: &[],
            rivals: std::slice::from_ref(&keeper),
            deleting: true,
            ..case.situation(Seen::Present(&observed(object)))
        })
    };
    let mut object = case.replica(true);
    assert_eq!(step(&object), Step::Delete);
    let mut part = other.replica(true)["metadata"]["managedFields"][0].clone();
    part["fieldsV1"] = json!({"f:metadata": {"f:labels": {"f:team": {}}}});
    object["metadata"]["managedFields"]
        .as_array_mut()
        .unwrap()
        .push(part);
    assert_eq!(step(&object), Step::TakeOver(job::TakeOver::Vacate));
}

#[test]
fn a_withdrawal_waits_for_each_rival_that_can_write_unless_it_loses_to_another() {
    let [case, best, other] = ["mine", "a-best", "b-other"].map(Case::new);
    let want = |rival: &Case, stalled| Want {
        rank: rival.spec.rank.clone(),
        digests: Default::default(),
        footprint: rival.wanted.footprint(&rival.spec, None),
        has_payload: true,
        has_lost: false,
        refused_among: None,
        stalled,
    };
    let waits = |object: &Value, rivals: &[Want]| {
        let seen = observed(object);
        match decide(&Situation {
            wanted: &[],
            rivals,
            ..case.situation(Seen::Present(&seen))
        }) {
            Step::Wait(Wait::Rival) => true,
            Step::Withdraw { .. } => false,
            step => panic!("{step:?}"),
        }
    };
    let mut object = case.replica(false);
    assert!(!waits(&object, &[]));
    assert!(waits(&object, &[want(&other, true), want(&best, false)]));
    assert!(waits(&object, &[want(&other, false), want(&best, true)]));
    assert!(!waits(&object, &[want(&best, true)]));

    let (theirs, metadata) = (best.replica(false), &mut object["metadata"]);
    for (key, value) in theirs["metadata"]["annotations"].as_object().unwrap() {
        metadata["annotations"][key] = value.clone();
    }
    let entry = theirs["metadata"]["managedFields"][0].clone();
    metadata["managedFields"]
        .as_array_mut()
        .unwrap()
        .push(entry);
    let loser = |among: &[&Case]| Want {
        refused_among: Some(contenders(among.iter().map(|it| &*it.spec.rank))),
        ..want(&other, false)
    };
    for stalled in [false, true] {
        assert!(!waits(
            &object,
            &[loser(&[&other, &best]), want(&best, stalled)]
        ));
        assert!(waits(
            &object,
            &[loser(&[&other, &best, &case]), want(&best, stalled)]
        ));
    }

    let fields = &mut object["metadata"]["managedFields"][1]["fieldsV1"];
    fields.as_object_mut().unwrap().remove("f:data");
    assert!(waits(&object, &[want(&best, false)]));
}

#[test]
fn an_unmarked_object_with_our_manager_counts_as_created_only_if_nobody_else_wrote_it() {
    let case = Case::new("mine");
    let mut object = case.replica(false);
    object["metadata"]
        .as_object_mut()
        .unwrap()
        .retain(|key, _| key != "labels" && key != "annotations");
    assert!(matches!(
        case.step(&object),
        Step::Apply { created: true, .. }
    ));
    let author = json!({"manager": "kubectl-create", "operation": "Update", "fieldsV1": {"f:data": {"f:theirs": {}}}});
    object["metadata"]["managedFields"]
        .as_array_mut()
        .unwrap()
        .push(author);
    assert!(matches!(
        case.step(&object),
        Step::Apply {
            created: false,
            force: false,
            ..
        }
    ));
}
