use std::{cell::Cell, collections::BTreeMap, sync::Arc};

use data_encoding::BASE64;
use serde_json::{Value, json};

use crate::{
    model::{Kind, ResourceId, TypeName, marks::Claim},
    plan::{
        CompiledSpec, Inputs, Lookup, Planner, StripKeys, TargetPlan,
        source::{Query, Source, Sources},
        testing::{World, applied, compiled},
    },
};

/// One namespace, and the objects that plans have put there.
struct Scene {
    world: World,
    stored: BTreeMap<String, Value>,
    queries: Vec<Query>,
    /// A search for primes asks between its candidates, so this tells whether one ran.
    asked: Cell<usize>,
}

impl Inputs for Scene {
    fn kind(&mut self, name: &TypeName) -> Lookup<Arc<Kind>> {
        self.world.kind(name)
    }

    fn objects(&mut self, query: &Query) -> Lookup<Sources> {
        self.queries.push(query.clone());
        let found = self.stored.get(query.exact.name.as_deref().unwrap());
        let decode = |object: &Value| Source::decode(&query.exact.kind, &object.to_string());
        Lookup::Ready(
            found
                .into_iter()
                .map(|object| Arc::new(decode(object).unwrap()))
                .collect(),
        )
    }

    fn may_go_on(&self, _: usize) -> bool {
        self.asked.update(|asked| asked + 1);
        true
    }
}

impl Scene {
    fn new() -> Self {
        Self {
            world: World::new(&[("solar-a", "solar")]),
            stored: BTreeMap::new(),
            queries: Vec::new(),
            asked: Cell::new(0),
        }
    }

    fn plan_with(&mut self, planner: &mut Planner, spec: &CompiledSpec) -> TargetPlan {
        let cluster = self.world.cluster.clone();
        let target = spec.target(&cluster, "solar-a").unwrap();
        planner.plan(spec, &cluster, target, self).unwrap()
    }

    /// As after a restart.
    fn plan(&mut self, spec: &CompiledSpec) -> TargetPlan {
        self.plan_with(&mut Planner::new(StripKeys::default()), spec)
    }

    fn store(&mut self, spec: &CompiledSpec, plan: &TargetPlan) {
        for item in &plan.items {
            self.stored
                .insert(item.key.name.to_string(), applied(spec, item, true));
        }
    }

    fn apply(&mut self, template: &str) {
        let spec = generating(template);
        let plan = self.plan(&spec);
        assert_eq!(plan.failures, []);
        self.store(&spec, &plan);
    }

    fn failure(&mut self, template: &str) -> String {
        self.plan(&generating(template)).failures[0].to_string()
    }

    fn text(&self, name: &str, key: &str) -> String {
        let encoded = self.stored[name]["data"][key].as_str().unwrap();
        String::from_utf8(BASE64.decode(encoded.as_bytes()).unwrap()).unwrap()
    }

    fn assert_rests(&mut self, template: &str) {
        let before = self.stored.clone();
        self.apply(template);
        assert_eq!(self.stored, before);
    }
}

fn generating(template: &str) -> CompiledSpec {
    compiled(
        "main",
        json!({"resources": [{"generators": [{"template": template}]}]}),
    )
}

fn conditional(template: &str, condition: &str) -> CompiledSpec {
    let block = json!({"generators": [{"template": template}], "policy": {"condition": condition}});
    compiled("main", json!({"resources": [block]}))
}

/// Each of `entries` is a line of `stringData`.
fn secret(name: &str, entries: &[&str]) -> String {
    let entries = entries.join("\n  ");
    format!(
        "\n---\napiVersion: v1\nkind: Secret\nmetadata:\n  name: {name}\nstringData:\n  {entries}\n"
    )
}

const PASSWORD: &str = "{{ $p := randAlpha 20 }}";
const KEY_PAIR: &str = "{{ $k := generateAgeKey }}";

#[test]
fn each_random_function_keeps_its_first_value_while_other_fields_follow() {
    for function in [
        "randAlphaNum 24",
        "randAscii 24",
        "randBytes 16",
        "randNumeric 1",
        "randInt 0 2",
        "mod (randInt 0 101) 2",
        r#"ternary "a" "b" (lt (randInt 0 1000) 1)"#,
        r#"shuffle "abc""#,
        "uuidv4 | sha256sum | trunc 8",
        r#"genPrivateKey "ecdsa""#,
        r#"(genCAWithKey "ca" 1 (genPrivateKey "ed25519")).Cert"#,
        "generateAgeKey.Identity",
        r#"bcrypt (randAlpha 8)"#,
    ] {
        let mut scene = Scene::new();
        let random = format!("random: {{{{ {function} | quote }}}}");
        scene.apply(&secret("a", &[&random, "user: one"]));
        let first = scene.text("a", "random");
        scene.assert_rests(&secret("a", &[&random, "user: one"]));
        // A value that no stand-in has.
        scene.stored.get_mut("a").unwrap()["data"]["random"] =
            BASE64.encode(format!("{first}.").as_bytes()).into();
        scene.apply(&secret("a", &["user: two", "new: {{ uuidv4 }}", &random]));
        assert_eq!(scene.text("a", "random"), first + ".", "{function}");
        assert_eq!(
            (scene.text("a", "user"), scene.text("a", "new").len()),
            ("two".into(), 36)
        );
    }
}

#[test]
fn no_stand_in_is_stored() {
    let made = || {
        let mut scene = Scene::new();
        scene.apply(&secret("a", &["old: {{ randAlpha 20 }}"]));
        let new = [
            "old: {{ randAlpha 20 }}",
            r#"new: {{ genPrivateKey "ecdsa" | quote }}"#,
        ];
        scene.apply(&secret("a", &new));
        [scene.text("a", "old"), scene.text("a", "new")]
    };
    let (first, second) = (made(), made());
    assert!(first[0] != second[0] && first[1] != second[1]);
    assert!(first[1].starts_with("-----BEGIN EC PRIVATE KEY"));
}

#[test]
fn a_kept_value_gives_the_body_of_a_template_that_spells_it_out_and_a_mark() {
    let mut scene = Scene::new();
    let with = |value| secret("a", &[&format!("password: {value}"), "user: u"]);
    let spelt = scene.plan(&generating(&with("stored")));
    scene.apply(&with("stored"));
    let kept = scene.plan(&generating(&with("{{ randAlpha 9 }}")));
    let [kept_data, spelt_data] = [&kept, &spelt].map(|plan| {
        let claim = Claim {
            kindless: false,
            resource: ResourceId::new("group", None, "a"),
            created: true,
        };
        let body: Value =
            serde_json::from_slice(&plan.items[0].body("manager", &claim, None)).unwrap();
        (
            body["data"].clone(),
            plan.items[0].content.marks.irreplaceable,
        )
    });
    assert_eq!(
        (&kept_data.0, kept_data.1, spelt_data.1),
        (&spelt_data.0, true, false)
    );
    assert!(kept_data.0["password"].is_string());
    assert!(kept.version_read(&kept.items[0].key).unwrap().is_some());
    assert!(spelt.read_back.is_empty());
}

#[test]
fn a_salted_hash_changes_with_its_input_and_only_then() {
    for function in [
        r#"htpasswd "u" %"#,
        "bcrypt % | b64enc",
        r#"encryptAES "key" %"#,
    ] {
        let with = |input| {
            let entry = format!("hash: x {{{{ {} }}}}", function.replace('%', input));
            secret("a", &[&entry])
        };
        let mut scene = Scene::new();
        scene.apply(&with(r#""one""#));
        let first = scene.text("a", "hash");
        scene.assert_rests(&with(r#""one""#));
        scene.apply(&with(r#""two""#));
        assert_ne!(scene.text("a", "hash"), first);
    }
}

#[test]
fn a_salted_hash_of_a_random_value_follows_that_value() {
    let template =
        PASSWORD.to_owned() + &secret("a", &["p: {{ $p }}", r#"sealed: {{ encryptAES "k" $p }}"#]);
    let mut scene = Scene::new();
    scene.apply(&template);
    scene.assert_rests(&template);
    scene.stored.get_mut("a").unwrap()["data"]["p"] = BASE64.encode(b"chosen").into();
    scene.apply(&template);
    let opened = format!(
        r#"v: {{{{ decryptAES "k" {:?} }}}}"#,
        scene.text("a", "sealed")
    );
    scene.apply(&secret("opened", &[&opened]));
    assert_eq!(scene.text("opened", "v"), "chosen");
}

#[test]
fn a_field_or_an_object_that_comes_later_agrees_with_the_stored_value() {
    let mut scene = Scene::new();
    let first = PASSWORD.to_owned() + &secret("a", &["url: db://u:{{ $p }}@host"]);
    scene.apply(&first);
    let both = first + &secret("b", &["upper: {{ upper $p }}", "own: {{ randAlpha 20 }}"]);
    let url = scene.text("a", "url");
    scene.apply(&both);
    assert_eq!(scene.text("a", "url"), url);
    assert_eq!(scene.text("b", "upper"), url[7..27].to_uppercase());
    scene.assert_rests(&both);
}

#[test]
fn what_cannot_be_made_to_agree_fails_and_leaves_the_rest() {
    let leaf = r#"{{ $key := genPrivateKey "ed25519" }}{{ $ca := genCAWithKey "ca" 9 $key }}
        {{- $leaf := genSignedCertWithKey "n" nil nil 9 $ca (genPrivateKey "ed25519") }}"#;
    for (head, first, second) in [
        (PASSWORD, "sha256sum $p", "$p"),
        (KEY_PAIR, "$k.Recipient", "$k.Identity"),
        (leaf, "$ca.Cert", "$leaf.Cert"),
        (leaf, "$leaf.Cert", "$ca.Cert"),
    ] {
        let holding = |name, value| secret(name, &[&format!("v: {{{{ {value} | quote }}}}")]);
        let template = format!("{head}{}{}", holding("a", first), holding("b", second));
        let mut scene = Scene::new();
        scene.apply(&template);
        scene.stored.remove("b");
        let plan = scene.plan(&generating(&template));
        let failure = plan.failures[0].to_string();
        assert!(
            failure.starts_with(".data.v of Secret b must agree")
                && failure.contains(".data.v of Secret a"),
            "{failure}"
        );
        assert_eq!(
            Vec::from_iter(plan.items.iter().map(|item| &*item.key.name)),
            ["a"]
        );
    }
}

#[test]
fn a_plan_between_two_writes_gives_the_second_object_what_the_first_got() {
    let spec = generating(
        &[
            KEY_PAIR,
            &secret("a", &["v: {{ $k.Recipient }}"]),
            &secret("b", &["v: {{ $k.Identity }}"]),
        ]
        .concat(),
    );
    let digests =
        |plan: &TargetPlan| Vec::from_iter(plan.items.iter().map(|item| item.content.digest));
    let (mut scene, mut planner) = (Scene::new(), Planner::new(StripKeys::default()));
    let first = scene.plan_with(&mut planner, &spec);
    assert_eq!(first.version_read(&first.items[0].key), Some(None));
    scene.store(&spec, &first);
    scene.stored.remove("b");
    let second = scene.plan_with(&mut planner, &spec);
    assert_eq!(digests(&second), digests(&first));

    scene.stored.clear();
    let third = scene.plan_with(&mut planner, &spec);
    assert_ne!(
        digests(&third)[0],
        digests(&first)[0],
        "a deleted value is not used again"
    );
    drop((first, second, third));
    assert_eq!(planner.bytes(), 0);
}

#[test]
fn a_strangers_value_stays_and_goes_into_no_other_object() {
    let mut scene = Scene::new();
    let theirs = json!({"metadata": {"name": "a", "namespace": "solar-a"}, "data": {"p": BASE64.encode(b"theirs")}});
    scene.stored.insert("a".into(), theirs);
    let own = PASSWORD.to_owned() + &secret("a", &["p: {{ $p }}", "again: {{ $p }}"]);
    let failure = scene.failure(&(own.clone() + &secret("b", &["p: {{ $p }}"])));
    assert!(
        failure.contains("must agree") && !failure.contains("theirs"),
        "{failure}"
    );
    scene.apply(&own);
    assert_eq!(
        [scene.text("a", "p"), scene.text("a", "again")],
        ["theirs"; 2]
    );
}

#[test]
fn a_value_in_a_list_stays_when_an_edit_moves_its_item() {
    let with = |env: &str, args: &str| {
        format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: a}}, spec: {{env: [{env}], args: [{args}]}} }}"
        )
    };
    let (named, bare) = ("{name: T, value: {{ uuidv4 }} }", "t={{ uuidv4 }}");
    let mut scene = Scene::new();
    scene.apply(&with(named, &format!("{bare}, x")));
    let first = scene.stored["a"]["spec"].clone();
    scene.apply(&with(
        &format!("{{name: A, value: b}}, {named}"),
        &format!("y, {bare}, x"),
    ));
    let second = &scene.stored["a"]["spec"];
    assert_eq!(
        (&second["env"][1], &second["args"][1]),
        (&first["env"][0], &first["args"][0])
    );
    assert!(
        scene
            .failure(&with(named, &format!("z, {bare}")))
            .contains(".spec.args: cannot tell which item")
    );
}

#[test]
fn a_random_name_or_key_is_refused() {
    let mut scene = Scene::new();
    let named = secret("a-{{ randAlpha 5 | lower }}", &["v: x"]);
    for spec in [generating(&named), conditional(&named, "object == null")] {
        let plan = scene.plan(&spec);
        assert!(
            plan.items.is_empty()
                && plan.failures[0]
                    .message
                    .contains("decides an object's name")
        );
    }
    let keyed = secret("a", &["{{ uuidv4 }}: x"]);
    assert!(
        scene
            .failure(&keyed)
            .contains(".data: a random value decides which keys")
    );
    assert_eq!(scene.plan(&conditional(&keyed, "true")).items.len(), 1);
}

#[test]
fn a_key_is_searched_for_only_when_it_may_be_written() {
    let template = secret("a", &[r#"ca: {{ (genCA "ca" 1).Key | quote }}"#]);
    let mut scene = Scene::new();
    scene.apply(&template);
    let first = scene.stored.clone();
    let mut plan = |spec: CompiledSpec| {
        scene.asked.set(0);
        let plan = scene.plan(&spec);
        (
            applied(&spec, &plan.items[0], true)["data"] == first["a"]["data"],
            scene.asked.get(),
        )
    };
    let (is_kept, unsearched) = plan(generating(&template));
    assert!(is_kept);
    assert_eq!(
        plan(conditional(&template, "object == null")),
        (true, unsearched)
    );
    for condition in [
        "has(object.data.ca)",
        "now < timestamp('2000-01-01T00:00:00Z')",
    ] {
        let (is_kept, asked) = plan(conditional(&template, condition));
        assert!(!is_kept && asked > unsearched + 2, "{condition}");
    }
    // Three probes, each asked once, and the look-ups of the kind and the object.
    assert!(unsearched < 12, "{unsearched}");
}

#[test]
fn only_objects_with_a_random_value_count_as_random() {
    let template = [
        secret("random", &["v: {{ uuidv4 }}"]),
        secret("salted", &[r#"v: {{ encryptAES "k" "t" }}"#]),
        secret("timed", &["v: {{ now.UnixNano | quote }}"]),
    ];
    let template = template.concat();
    let (spec, mut scene) = (generating(&template), Scene::new());
    let generator = &spec.blocks[0].generators[0];
    let run = crate::plan::generator::Run {
        generator,
        data: &[],
        secret: false,
        held: 0,
        exhausted: &Cell::new(None),
        clock: Default::default(),
    };
    let probes = super::probes::Probes::take(&(&run, &scene as &dyn Inputs), "")
        .ok()
        .unwrap();
    assert_eq!(
        [0, 1, 2].map(|at| probes.is_random(at)),
        [true, false, false]
    );
    scene.plan(&spec);
    let read = scene
        .queries
        .iter()
        .map(|query| query.exact.name.as_deref().unwrap());
    assert_eq!(Vec::from_iter(read), ["random", "salted"]);
}

#[test]
fn one_watch_serves_all_targets_but_a_tenant_gets_none_on_a_whole_kind() {
    let varying = "{{ .namespace.metadata.name }}-key";
    for (resource, name, watched) in [
        ("main", "key", "Secret key"),
        ("main", varying, "Secret objects"),
        ("solar-a/main", "key", "Secret key"),
        ("solar-a/main", varying, "Secret objects in solar-a"),
    ] {
        let template = secret(name, &["v: {{ uuidv4 }}"]);
        let mut scene = Scene::new();
        scene.plan(&compiled(
            resource,
            json!({"resources": [{"generators": [{"template": template}]}]}),
        ));
        assert_eq!(scene.queries[0].watched.to_string(), watched);
    }
}
