//! A tenant whose resources never finish rendering. The model knows its namespace, where global
//! resources write as in any other, and nothing of those resources: they must change no end.

use serde_json::{Value, json};

use super::{
    history::{Change, Fault, History, Id, Name, Namespace, Spec, Step},
    manifests,
    network::Cluster,
    random::Random,
};

pub const TENANT: Name = "hostile";
pub const NAMESPACE: Name = "den";
pub const RESOURCES: [Name; 4] = ["attack-0", "attack-1", "attack-2", "attack-3"];

pub fn setup() -> [Change; 2] {
    [
        Change::PutTenant(TENANT, "gold"),
        Change::PutNamespace(
            NAMESPACE,
            Namespace {
                tenant: Some(TENANT),
                stage: "prod",
            },
        ),
    ]
}

/// Adds an attack just before some of the changes.
pub fn join(history: &mut History, random: &mut Random) {
    history.setup.extend(setup());
    for step in std::mem::take(&mut history.steps) {
        if matches!(step, Step::Change(_)) && random.percent(20) {
            history
                .steps
                .push(Step::Fault(Fault::Attack(random.pick(&[1, 2, 4]))));
        }
        history.steps.push(step);
    }
}

/// A block that takes 2.4 s. A render reads the clock once in 4,096 steps, each reading is a
/// simulated millisecond, and a pass over this string is that many steps at almost no real cost.
pub fn runaway() -> Value {
    let template = r#"{{ $s := repeat 131072 "x" }}{{ range until 600 }}{{ $_ := hasPrefix "y" $s }}{{ end }}"#;
    json!({"generators": vec![json!({"template": template}); 4]})
}

pub fn resource(name: Name, blocks: Value) -> Value {
    let mut resource = manifests::resource(
        Id {
            namespace: NAMESPACE,
            name,
        },
        &Spec::default(),
    );
    resource["spec"]["resources"] = blocks;
    resource
}

impl Cluster {
    pub fn attack(&mut self, count: u8) {
        for name in &RESOURCES[..count.into()] {
            let mut block = runaway();
            block["additionalMetadata"] =
                json!({"labels": {"version": self.server.revision().to_string()}});
            self.put(resource(name, json!([block])));
        }
    }
}
