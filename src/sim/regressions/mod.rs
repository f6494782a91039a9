//! Shortened histories that the engine once failed, or fails without a safeguard. A seed gives
//! another history whenever the generator or the model changes, so these are written out.

use super::{
    features::Feature,
    generate::with_restarts,
    history::{
        Approval, Backup, Block,
        Change::{self, *},
        Content::{self, *},
        Deletion,
        Fault::{self, Kill, Lag, Pause},
        Group::{self, Namespaces, Resources, Tenants},
        History, Id,
        Item::{
            self, AttachPullSecret, Copy, CopyRequired, CopyShared, Fail, Generate, Password, Raw,
        },
        Kind::{ClusterRole, ConfigMap, PersistentVolumeClaim, Secret, ServiceAccount},
        Name, Namespace, PLATFORM, Policy, SETTINGS, Selection, Spec, StageWait,
        Step::{self, Rest},
    },
    play::{Checks, play},
    script::Script,
};

const A: Id = Id::global("a");
const B: Id = Id::global("b");
const C: Id = Id::global("c");
const X: Id = Id {
    namespace: "n1",
    name: "x",
};
const Y: Id = Id {
    namespace: "n2",
    name: "y",
};
const APP: Item = Raw(ConfigMap, "app", Value(1));
const ORPHAN: Option<Policy> = Some(Policy {
    deletion: Some(Deletion::Orphan),
    once: false,
});
const ONCE: Option<Policy> = Some(Policy {
    deletion: None,
    once: true,
});
const REMOVE: Option<Policy> = Some(Policy {
    deletion: Some(Deletion::Remove),
    once: false,
});
const ORPHAN_ONCE: Option<Policy> = Some(Policy {
    deletion: Some(Deletion::Orphan),
    once: true,
});
const BY_NAME: Selection = Selection {
    stage: None,
    name: Some("n*"),
    except: None,
};
const VIEWER: Item = Raw(ClusterRole, "viewer", Label(1));
const GENERATED: Item = Generate(ConfigMap, "app");

/// The steps, from a cluster in which the gold Tenant `solar` has `n1` and `n2`.
macro_rules! history {
    ($name:ident $(, $flag:ident = true)?: $($step:expr),+ $(,)?) => {
        #[test]
        fn $name() {
            check(History { $($flag: true,)? ..History::default() }, vec![$(Step::from($step)),+]);
        }
    };
}

mod histories;
mod moments;
mod rollouts;

impl From<Change> for Step {
    fn from(change: Change) -> Self {
        Self::Change(change)
    }
}

impl From<Fault> for Step {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

fn check(frame: History, steps: Vec<Step>) {
    let changes = |steps: &[Step]| steps.iter().filter(|step| **step != Rest).count();
    let setup = vec![
        PutTenant("solar", "gold"),
        PutTenant("wind", "basic"),
        place("n1", "solar", "dev"),
        place("n2", "solar", "dev"),
        Create(ConfigMap.at("n1", SETTINGS), Value(5)),
    ];
    for seed in frame.seed..frame.seed + 6 {
        let history = History {
            seed,
            workers: 1 + seed as usize % 3,
            setup: setup.clone(),
            steps: steps.clone(),
            ..frame.clone()
        };
        let script = Script::of(&history);
        assert_eq!(
            changes(&script.history().steps),
            changes(&steps),
            "the model leaves a step out"
        );
        let checks = Checks::among(&Feature::allowed_by(""));
        for (script, checks) in [
            (with_restarts(&script), checks.without_plan()),
            (script, checks),
        ] {
            let verdict = play(&script, checks).verdict;
            assert!(
                verdict.is_ok(),
                "seed {seed}: {verdict:?}\n{}",
                script.history()
            );
        }
    }
}

fn place(name: Name, tenant: Name, stage: Name) -> Change {
    PutNamespace(
        name,
        Namespace {
            tenant: Some(tenant),
            stage,
        },
    )
}

fn spec(items: &[Item]) -> Spec {
    let blocks = items
        .iter()
        .map(|&item| Block {
            policy: None,
            stage: None,
            item,
        })
        .collect();
    Spec {
        blocks,
        ..Spec::default()
    }
}

fn put(id: Id, items: &[Item]) -> Change {
    PutResource(id, spec(items))
}

fn put_with(id: Id, items: &[Item], edit: impl Fn(&mut Spec)) -> Change {
    let mut spec = spec(items);
    edit(&mut spec);
    PutResource(id, spec)
}

fn cordoned(id: Id, items: &[Item]) -> Change {
    put_with(id, items, |spec| spec.cordoned = true)
}

fn limited(id: Id, items: &[Item]) -> Change {
    put_with(id, items, |spec| spec.limited = true)
}

fn forcing(id: Id, items: &[Item]) -> Change {
    put_with(id, items, |spec| spec.force = true)
}

fn under(policy: Option<Policy>, id: Id, items: &[Item]) -> Change {
    put_with(id, items, |spec| spec.blocks[0].policy = policy)
}

fn by_name(policy: Option<Policy>, id: Id, items: &[Item]) -> Change {
    put_with(id, items, |spec| {
        (spec.blocks[0].policy, spec.namespaces) = (policy, Some(BY_NAME))
    })
}

fn after(id: Id, dependency: Id, items: &[Item]) -> Change {
    put_with(id, items, |spec| spec.depends_on = Some(dependency.name))
}

fn attaching(id: Id, items: &[Item], edit: impl Fn(&mut Spec)) -> Change {
    put_with(id, items, |spec| {
        spec.attach = Some(&["default"]);
        edit(spec)
    })
}

fn overriding(id: Id, dependency: Id, version: u8) -> Change {
    put_with(id, &[Raw(ConfigMap, "app", Value(version))], |spec| {
        (spec.force, spec.depends_on) = (true, Some(dependency.name))
    })
}

fn restore(order: &[Group], keeps_managed_fields: bool) -> Change {
    RestoreBackup(Backup {
        order: order.to_vec(),
        pause_ms: 10_000,
        keeps_managed_fields,
    })
}

fn break_settings() -> Change {
    Edit(ConfigMap.at("n1", SETTINGS), Content::BAD)
}
