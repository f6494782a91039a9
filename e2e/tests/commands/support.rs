use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Stdio;

use e2e::controller::isolated;
use e2e::prelude::*;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}\n{}", self.stdout, self.stderr);
        self
    }

    /// On either stream, in this order.
    #[track_caller]
    pub fn says(self, texts: &[&str]) -> Self {
        let all = format!("{}{}", self.stdout, self.stderr);
        texts.iter().fold(all.as_str(), |rest, text| {
            let found = rest.split_once(text);
            found
                .unwrap_or_else(|| panic!("no {text:?} in its place in:\n{all}"))
                .1
        });
        self
    }

    #[track_caller]
    pub fn never_says(self, texts: &[&str]) -> Self {
        let all = format!("{}{}", self.stdout, self.stderr);
        for text in texts {
            assert!(!all.contains(text), "{text:?} in:\n{all}");
        }
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

/// `arguments` is split at spaces.
pub fn program(path: impl AsRef<OsStr>, arguments: &str) -> Command {
    let mut command = Command::from(isolated(path));
    command
        .args(arguments.split_whitespace())
        .kill_on_drop(true);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

pub fn replicator(arguments: &str) -> Command {
    program(tools::controller_binary(), arguments)
}

pub async fn run(command: &mut Command, input: impl AsRef<[u8]>) -> Ran {
    let mut child = command.spawn().expect("the program starts");
    let mut stdin = child.stdin.take().expect("stdin is piped");
    // The program may refuse its input before it has read all of it.
    let write = async move { stdin.write_all(input.as_ref()).await };
    let (_, output) = tokio::join!(write, child.wait_with_output());
    let output = output.expect("the program ends");
    let ran = Ran {
        code: output.status.code().expect("no signal ends it"),
        stdout: String::from_utf8_lossy(&output.stdout).into(),
        stderr: String::from_utf8_lossy(&output.stderr).into(),
    };
    println!("{}{}", ran.stdout, ran.stderr);
    ran
}

pub fn stream(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("{object}\n")).collect()
}

pub async fn offline(flags: &str, input: impl AsRef<[u8]>) -> Ran {
    run(
        &mut replicator(&format!("plan --offline -f - {flags}")),
        input,
    )
    .await
}

pub fn sample_path() -> PathBuf {
    tools::repository("config/samples/pull-secrets.yaml")
}

pub fn sample() -> String {
    std::fs::read_to_string(sample_path()).expect("the sample is there")
}

/// Someone with a kubeconfig.
pub struct User(pub PathBuf);

impl User {
    pub fn admin(plane: &ControlPlane) -> Self {
        Self(plane.kubeconfig(&plane.admin_token))
    }

    /// A new account in `namespace` that has only `rules` there.
    pub async fn confined(plane: &ControlPlane, namespace: &str, rules: Value) -> Self {
        let key = format!("{namespace}/job");
        plane
            .admin
            .apply_all(&account(&key, namespace, rules))
            .await;
        Self(plane.kubeconfig(&plane.admin.service_account_token(&key).await))
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = replicator(arguments);
        command.arg("--kubeconfig").arg(&self.0);
        command
    }

    pub async fn run(&self, arguments: &str) -> Ran {
        run(&mut self.command(arguments), "").await
    }

    pub async fn plan(&self, flags: &str, objects: &[Value]) -> Ran {
        run(
            &mut self.command(&format!("plan -f - {flags}")),
            stream(objects),
        )
        .await
    }
}

/// The ServiceAccount `key`, with `rules` in `namespace`.
pub fn account(key: &str, namespace: &str, rules: Value) -> [Value; 3] {
    let (home, name) = key.split_once('/').expect("an account has a namespace");
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "namespace": home, "name": name}],
    });
    [
        object(SERVICE_ACCOUNT, key, json!({})),
        object(
            ROLE,
            &format!("{namespace}/{name}"),
            json!({"rules": rules}),
        ),
        object(ROLE_BINDING, &format!("{namespace}/{name}"), binding),
    ]
}

pub fn note(name: &str, text: &str) -> Value {
    config_map(name, &[("text", text)])
}

/// A resource for the tenant `name` with one block of raw items.
pub fn giving(name: &str, items: &[Value]) -> Value {
    global_resource(name, json!([raw_items(items)]))
}

pub fn named(resource: Value, name: &str) -> Value {
    merged(resource, json!({"metadata": {"name": name}}))
}

/// A kind with a keyed list, which the server records unlike the body that was applied.
pub fn service(name: &str) -> Value {
    let spec = json!({"clusterIP": "None", "selector": {"app": "web"}, "ports": [{"port": 80}]});
    object(Kind::new("v1", "Service"), name, json!({"spec": spec}))
}
