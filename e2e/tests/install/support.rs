use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use e2e::client::JSON;
use e2e::controller::isolated;
use e2e::prelude::*;
use e2e::process::Scratch;
use e2e::shared::{Shared, shared_with};
pub use e2e::tools::output;

pub const NAME: &str = "tenant-replicator";
pub const SHIPPED_USER: &str = "system:serviceaccount:tenant-replicator:tenant-replicator";
pub const FORGED: &str = "only tenant-replicator may set";
pub const LABEL_GUARDED: &str = "needs the verb use or update on Tenant";
pub const USUAL_VALUES: &str = "e2e/tests/install/usual_values.yaml";
pub const DEPLOYMENT: Kind = Kind::new("apps/v1", "Deployment");

/// The objects of a YAML text, by kind and name.
pub fn sorted(yaml: &str) -> Vec<Value> {
    let mut objects = manifests(yaml);
    objects.sort_by_key(|it| (it["kind"].to_string(), key_of(it)));
    objects
}

/// Runs a command that must fail from the repository's root, and returns its standard error.
pub fn failure(command: &mut Command) -> String {
    let output = command.current_dir(tools::repository("")).output().unwrap();
    assert!(!output.status.success(), "{command:?} succeeded");
    String::from_utf8(output.stderr).unwrap()
}

/// `helm template` of the chart, under the names of the kustomize route.
pub fn template(flags: &str) -> Command {
    let mut command = isolated(tools::expect("helm"));
    command.args(["template", NAME, "config/chart", "-n", NAME]);
    command.args(flags.split_whitespace());
    command
}

/// A folder whose kustomization adds components to a mode. Both are named as in `config/`.
pub fn overlay(mode: &str, components: &[&str]) -> Scratch {
    let overlay = Scratch::new();
    symlink(tools::repository("config"), overlay.path().join("config")).unwrap();
    let paths: Vec<_> = components.iter().map(|it| format!("config/{it}")).collect();
    let file = json!({"resources": [format!("config/{mode}")], "components": paths});
    overlay.write("kustomization.yaml", file.to_string());
    overlay
}

/// What kustomize makes of a folder, without the Namespace, which the chart leaves to Helm.
pub fn kustomized(folder: &Path) -> Vec<Value> {
    let mut kubectl = isolated(tools::expect("kubectl"));
    let mut objects = sorted(&output(kubectl.arg("kustomize").arg(folder)));
    objects.retain(|it| it["kind"] != NAMESPACE.name);
    objects
}

/// Runs a `kubectl` or `helm` command line as the administrator.
pub fn run(plane: &ControlPlane, line: &str) -> String {
    output(&mut as_admin(plane, line))
}

pub fn as_admin(plane: &ControlPlane, line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = isolated(tools::expect(words.next().unwrap()));
    command
        .env("HOME", plane.files().path())
        .env("KUBECONFIG", plane.kubeconfig(&plane.admin_token));
    command.args(words);
    command
}

/// `config/default`, with aggregation and garbage collection.
pub async fn guarded_plane() -> ControlPlane {
    let mut plane = ControlPlane::start().await;
    plane.start_controller_manager();
    run(&plane, "kubectl apply -k config/default");
    wait_for_guards(&plane, true).await;
    plane
}

/// The shared installation and its controller.
pub async fn installed() -> Shared {
    shared_with(async || {
        let plane = guarded_plane().await;
        let controller = start_as_deployed(&plane, &format!("{NAME}/{NAME}")).await;
        (plane, controller)
    })
    .await
}

/// A policy takes effect about a second after it is stored, and outlives its deletion as long.
pub async fn wait_for_guards(plane: &ControlPlane, enforced: bool) {
    let rules = json!({"rules": [{"apiGroups": [""], "resources": ["secrets", "namespaces"], "verbs": ["create"]}]});
    let grant = [
        object(CLUSTER_ROLE, "probe", rules),
        cluster_role_binding("probe", "probe", "probe"),
    ];
    plane.admin.apply_all(&grant).await;
    let probe = plane.admin.impersonating("probe", &[]);
    let claim = json!({"claim.tenant-replicator.dev/a": "created capsule.clastix.io/GlobalTenantResource/a Secret default/probe"});
    let forgery = object(
        SECRET,
        "default/probe",
        json!({"metadata": {"annotations": claim}}),
    );
    let intruder = labelled(namespace("probe"), json!({TENANT_LABEL: "probe"}));
    for (path, body, cause) in [
        ("namespaces/default/secrets", forgery, FORGED),
        ("namespaces", intruder, LABEL_GUARDED),
    ] {
        eventually("the server to follow its policies", async || {
            let path = format!("/api/v1/{path}?dryRun=All");
            match probe.request("POST", &path, Some((JSON, &body))).await {
                Err(error) if enforced && error.message.contains(cause) => Ok(()),
                Ok(_) if !enforced => Ok(()),
                other => Err(other),
            }
        })
        .await;
    }
}

/// Stands in for the kubelet: runs the controller with the account, arguments and environment
/// of the installed Deployment, and calls its probes.
pub async fn start_as_deployed(plane: &ControlPlane, deployment: &str) -> Controller {
    let api = &plane.admin;
    let (namespace, _) = deployment.split_once('/').unwrap();
    let live = api.get(DEPLOYMENT, deployment).await.unwrap();
    let pod = merged(
        live["spec"]["template"].clone(),
        json!({"metadata": {"namespace": namespace}}),
    );
    let container = &pod["spec"]["containers"][0];
    let account = format!("{namespace}/{}", text(&pod["spec"]["serviceAccountName"]));
    let token = api.service_account_token(&account).await;

    let args: Vec<_> = elements(&container["args"]).iter().map(text).collect();
    assert_eq!(args[0], "run");
    let mut command = ControllerCommand::new(&plane.kubeconfig(&token)).args(&args[1..]);
    for variable in elements(&container["env"]) {
        let field = text(&variable["valueFrom"]["fieldRef"]["fieldPath"]).replace('.', "/");
        let value = pod.pointer(&format!("/{field}")).unwrap();
        command = command.env(text(&variable["name"]), text(value));
    }
    let controller = command.start().await;
    for probe in ["livenessProbe", "readinessProbe"] {
        let path = text(&container[probe]["httpGet"]["path"]);
        assert_eq!(controller.get(path).await.unwrap().0, 200, "{probe}");
    }
    controller
}

/// Binds a ClusterRole within one namespace. `subject` is a user's or a ServiceAccount's full name.
pub fn role_binding(key: &str, role: &str, subject: &str) -> Value {
    let fields = cluster_role_binding("", role, subject);
    object(
        ROLE_BINDING,
        key,
        json!({"roleRef": fields["roleRef"], "subjects": fields["subjects"]}),
    )
}

/// Makes `user` an admin of a namespace, as a tenant owner is.
pub async fn owner_of(api: &Client, namespace: &str, user: &str) -> Client {
    let name = user.replace(':', "-");
    api.apply(&role_binding(&format!("{namespace}/{name}"), "admin", user))
        .await;
    let owner = api.impersonating(user, &[]);
    let secrets = SECRET.within(namespace);
    eventually("the admin role", async || owner.try_list(&secrets).await).await;
    owner
}

#[track_caller]
pub fn assert_refused(result: Result<Value, ApiError>, cause: &str) {
    let error = result.expect_err("the request is refused");
    assert!(
        error.code == 403 && error.message.contains(cause),
        "{error}"
    );
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().expect("a string")
}
