//! Sources in another cluster: two control planes, with the fault proxy between them.

use std::path::PathBuf;

use e2e::control_plane::kubeconfig;
use e2e::prelude::*;
use e2e::proxy::{Network, Proxy};

use crate::support::*;

const READER: &str = "platform/replicator-east";
const UP: &str = "tenant_replicator_source_cluster_up";
/// For the watch's timeout, and then the ten seconds after which an outage is told.
const OUTAGE: Duration = Duration::from_secs(60);

struct Fleet {
    hub: ControlPlane,
    east: ControlPlane,
    proxy: Proxy,
    /// The kubeconfig by which east reads the hub.
    file: PathBuf,
    resource: Value,
}

fn source(password: &str) -> Value {
    pull_secret("platform/regcred", &login("registry.example", password))
}

impl Fleet {
    /// The hub has the manual's Role, and east the Tenant `solar`. No resource is applied yet.
    async fn start() -> Self {
        let (hub, east) = tokio::join!(ControlPlane::start(), ControlPlane::start());
        hub.admin.apply(&namespace("platform")).await;
        hub.admin.apply(&source("one")).await;
        east.admin.add_tenant("solar", 2).await;
        let resource = documented("install", "Name the cluster").remove(0);
        let fleet = Self {
            proxy: Proxy::start(&hub),
            file: east.files().path().join("hub"),
            hub,
            east,
            resource,
        };
        fleet.issue_token().await;
        fleet
    }

    /// For a new account, so that any earlier token stops working.
    async fn issue_token(&self) {
        let api = &self.hub.admin;
        let _ = api.try_delete(SERVICE_ACCOUNT, READER).await;
        api.apply_all(&documented("install", "Let a cluster read at the hub"))
            .await;
        let right = json!({"namespace": "platform", "resource": "secrets", "name": "regcred", "verb": "watch"});
        api.wait_allowed("system:serviceaccount:platform:replicator-east", right)
            .await;
        let token = api.service_account_token(READER).await;
        let text = kubeconfig(self.proxy.url(), &self.hub.certificate.cert_pem, &token);
        std::fs::write(&self.file, text).unwrap();
    }

    fn flag(&self) -> String {
        format!("--source-cluster=hub={}", self.file.display())
    }

    fn controller(&self) -> ControllerCommand {
        self.east
            .controller()
            .args([&self.flag(), "--watch-timeout=2s"])
    }

    async fn copies_have(&self, password: &str) {
        for namespace in ["solar-0", "solar-1"] {
            eventually_within(OUTAGE, "the copy to follow", async || {
                let copy = self
                    .east
                    .admin
                    .get(SECRET, &format!("{namespace}/regcred"))
                    .await;
                copy.is_some_and(|copy| copy["data"] == source(password)["data"])
            })
            .await;
        }
    }

    async fn rotate(&self, password: &str) {
        self.hub.admin.apply(&source(password)).await;
        self.copies_have(password).await;
    }

    async fn is_told(&self, cause: &str) {
        eventually_within(OUTAGE, "Ready to name the cluster", async || {
            let live = self
                .east
                .admin
                .get(GLOBAL_TENANT_RESOURCE, "regcred")
                .await
                .unwrap();
            let message = condition(&live, "Ready")["message"].to_string();
            if message.contains("source cluster: hub: ") && message.contains(cause) {
                Ok(())
            } else {
                Err(message)
            }
        })
        .await;
    }
}

#[tokio::test]
async fn a_role_for_one_secret_is_enough_and_the_hub_is_only_read() {
    let mut fleet = Fleet::start().await;
    let (api, resource) = (&fleet.east.admin.clone(), &fleet.resource.clone());
    // A local object of the same name is not the source.
    api.apply(&namespace("platform")).await;
    api.apply(&source("local")).await;
    let _controller = fleet.controller().start().await;
    apply_ready(api, resource, 2).await;
    fleet.copies_have("one").await;
    fleet.rotate("two").await;

    // The same rule 7 as for any source.
    fleet
        .hub
        .admin
        .apply(&pull_secret("platform/regcred", "{}"))
        .await;
    api.wait_failed(resource, "the copy keeps its value").await;
    fleet.copies_have("two").await;

    fleet.issue_token().await;
    fleet.proxy.set_network(Network::Cut).await;
    fleet.proxy.set_network(Network::Up).await;
    fleet.rotate("three").await;

    // After a restore the hub uses its versions a second time.
    let backup = fleet.hub.back_up().await;
    for password in ["four", "five", "six"] {
        fleet.rotate(password).await;
    }
    fleet.hub.roll_back(&backup).await;
    fleet.rotate("seven").await;

    // A replica there may be our source, and its deletion is no order to delete.
    let marks = json!({"projectcapsule.dev/created-by": "replications", "projectcapsule.dev/managed-by": "replications"});
    fleet
        .hub
        .admin
        .apply(&labelled(source("eight"), marks))
        .await;
    fleet.copies_have("eight").await;
    api.wait_ready(resource).await;
    fleet.hub.admin.delete(SECRET, "platform/regcred").await;
    api.wait_failed(resource, "Secret/regcred in hub:platform")
        .await;
    fleet.copies_have("eight").await;

    let calls = fleet.proxy.take_calls();
    let is_a_read_by_name = |call: &e2e::proxy::Call| {
        call.method == "GET"
            && call.path == "/api/v1/namespaces/platform/secrets"
            && call.query["fieldSelector"] == "metadata.name=regcred"
    };
    assert!(
        !calls.is_empty() && calls.iter().all(is_a_read_by_name),
        "{calls:?}"
    );

    let naming = |cluster: &str| json!([{"namespacedItems": [{"kind": "Secret", "cluster": cluster, "namespace": "platform", "name": "regcred"}]}]);
    for (refused, cause) in [
        (
            global_resource("solar", naming("hubb")),
            "is called hubb; there is only hub",
        ),
        (
            tenant_resource("solar-0/mine", naming("hub")),
            "cluster: unknown field; only a GlobalTenantResource has it",
        ),
    ] {
        api.apply(&refused).await;
        api.wait_failed(&refused, cause).await;
    }
}

#[tokio::test]
async fn an_outage_of_the_hub_changes_nothing_here() {
    let fleet = Fleet::start().await;
    let (api, resource, user) = (&fleet.east.admin, &fleet.resource, User::admin(&fleet.east));
    let mut controller = fleet.controller().start().await;
    apply_ready(api, resource, 2).await;
    assert_eq!(
        controller
            .metrics()
            .await
            .values(UP, &[("source_cluster", "hub")]),
        [1.0]
    );

    fleet.proxy.set_network(Network::Silent).await;
    fleet.hub.admin.apply(&source("two")).await;
    fleet.is_told("the copies keep what was last read").await;
    api.add_namespace("solar-2", "solar").await;
    api.wait_present(SECRET, "solar-2/regcred").await;
    user.run("status")
        .await
        .exits(0)
        .says(&["source cluster: hub: "]);
    user.run("wait -n solar-2").await.exits(0);

    for round in ["running", "restarted"] {
        let other = named(giving("solar", &[note(round, "x")]), round);
        apply_ready(api, &other, 3).await;
        api.delete(GLOBAL_TENANT_RESOURCE, round).await;
        api.wait_absent(GLOBAL_TENANT_RESOURCE, round).await;
        assert!(controller.is_ready().await);
        assert_eq!(controller.get("/healthz").await.unwrap().0, 200);
        assert_eq!(
            controller
                .metrics()
                .await
                .values(UP, &[("source_cluster", "hub")]),
            [0.0]
        );
        fleet.copies_have("one").await;
        if round == "running" {
            // Not even its kubeconfig is needed for a start.
            controller.kill();
            std::fs::remove_file(&fleet.file).unwrap();
            controller = fleet.controller().start().await;
            fleet.is_told("cannot use").await;
        }
    }
    fleet.proxy.set_network(Network::Up).await;
    fleet.issue_token().await;
    fleet.copies_have("two").await;
    api.wait_ready(resource).await;
}

#[tokio::test]
async fn the_commands_take_the_flag_or_go_by_the_status_and_compare_clusters() {
    let fleet = Fleet::start().await;
    let (east, hub, resource) = (&fleet.east.admin, &fleet.hub.admin, &fleet.resource);
    let (user, flag, by_status) = (
        User::admin(&fleet.east),
        fleet.flag(),
        "pass --source-cluster hub=",
    );
    let file = std::slice::from_ref(resource);
    user.plan(&flag, file)
        .await
        .exits(1)
        .says(&["create", "Secret/regcred in 2 namespaces"]);
    user.plan("", file).await.exits(1).says(&[
        "pending",
        "a source that this command cannot read",
        by_status,
    ]);

    let mut controller = fleet.controller().start().await;
    apply_ready(east, resource, 2).await;
    user.plan("", file)
        .await
        .exits(0)
        .says(&["No changes", by_status]);
    for (flag, is_noted) in [(&*flag, false), ("", true)] {
        for (command, answer) in [
            ("status --watch", "Secret hub:platform/regcred: version "),
            ("explain -n solar-0", "in place"),
            ("wait -n solar-0", "Secret/regcred is in place"),
        ] {
            let ran = user
                .run(&format!("{command} {flag}"))
                .await
                .exits(0)
                .says(&[answer]);
            assert_eq!(ran.stderr.contains(by_status), is_noted, "{ran:?}");
        }
    }

    // The hub serves its own tenants from the same Secret.
    hub.add_tenant("solar", 1).await;
    let _at_hub = fleet.hub.controller().start().await;
    let local = merged(
        resource.clone(),
        json!({"spec": {"resources": [copy_of(SECRET, "platform/regcred")]}}),
    );
    apply_ready(hub, &local, 1).await;
    let contexts = [("east", &fleet.east), ("hub", &fleet.hub)].map(|(name, plane)| {
        let text = kubeconfig(&plane.url, &plane.certificate.cert_pem, &plane.admin_token);
        plane
            .files()
            .write("both", text.replace("\"e2e\"", &format!("\"{name}\"")))
            .display()
            .to_string()
    });
    let compare = async |verdict: &str, code| {
        eventually(verdict, async || {
            let mut command = replicator("status --context east --context hub");
            let ran = run(command.env("KUBECONFIG", contexts.join(":")), "").await;
            let row = ran
                .stdout
                .lines()
                .find(|line| line.contains("Secret platform/regcred"));
            ran.code == code
                && row.is_some_and(|row| row.ends_with(verdict) && !row.contains("on its way"))
        })
        .await
    };
    compare("same", 0).await;
    controller.kill();
    hub.apply(&source("two")).await;
    compare("DIFFERS", 1).await;
    user.run(&format!("status {flag}"))
        .await
        .says(&["0 of 2 in place"]);
    east.add_namespace("solar-2", "solar").await;
    user.run("wait -n solar-2 --timeout 0")
        .await
        .exits(1)
        .says(&["has not reported"]);
    let _controller = fleet.controller().start().await;
    compare("same", 0).await;

    // Sources that are piped across by hand are compared by their content.
    east.apply(&namespace("platform")).await;
    east.apply(&source("three")).await;
    east.apply(&local).await;
    compare("DIFFERS", 1).await;
    east.apply(&source("two")).await;
    compare("same", 0).await;
    user.run("explain --context a --context b")
        .await
        .exits(2)
        .says(&["only status takes several"]);
}
