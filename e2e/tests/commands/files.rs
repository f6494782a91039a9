use std::path::Path;

use e2e::prelude::*;
use e2e::process::Scratch;
use e2e::wait::PATIENCE;

use crate::support::*;

const RENDER: &str = "--render --show-secrets";

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(bytes)
        .collect()
}

#[tokio::test]
async fn every_form_that_kubectl_reads_gives_the_same_objects() {
    let text = sample();
    let (objects, crlf) = (manifests(&text), text.replace('\n', "\r\n"));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    let anchored = text
        .replace(
            "labels: {plan: paid}",
            "labels: {<<: &paid {plan: paid}} # comment",
        )
        .replace(
            "matchLabels: {plan: paid}",
            "matchLabels: {&key plan: paid, *key : paid}",
        );
    let unrelated =
        "---\n---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {odd: 1}\n";
    let forms: [Vec<u8>; 9] = [
        crlf.clone().into(),
        format!("\u{feff}{text}").into(),
        utf16(&crlf, u16::to_le_bytes),
        utf16(&text, u16::to_be_bytes),
        stream(&objects).into(),
        format!("{list:#}").into(),
        format!("kind: List\napiVersion: v1\nitems: {}", list["items"]).into(),
        anchored.into(),
        format!("{text}{unrelated}").into(),
    ];
    let expected = offline(RENDER, &text)
        .await
        .exits(0)
        .says(&["wind-prod"])
        .stdout;
    for form in forms {
        assert_eq!(offline(RENDER, form).await.exits(0).stdout, expected);
    }
}

#[tokio::test]
async fn folders_are_read_and_with_a_flag_those_within() {
    let folder = Scratch::new();
    let objects = manifests(&sample());
    let (resource, rest) = objects.split_last().unwrap();
    folder.write("world.json", stream(rest));
    folder.write("README.md", "not: [a manifest");
    std::fs::create_dir(folder.path().join("inner")).unwrap();
    folder.write("inner/resource.yml", resource.to_string());
    let plan = async |flags| run(replicator(flags).arg("-f").arg(folder.path()), "").await;
    plan("plan --offline")
        .await
        .exits(2)
        .says(&["no GlobalTenantResource"]);
    plan("plan --offline -R")
        .await
        .exits(1)
        .says(&["3 to create"]);
    plan("plan --offline -f missing.yaml")
        .await
        .exits(2)
        .says(&["missing.yaml", "No such file"]);
}

#[tokio::test]
async fn the_output_of_kubectl_get_is_read() {
    let kubectl = tools::expect("kubectl");
    let cluster = shared().await;
    let user = User::admin(&cluster);
    cluster.admin.add_tenant("dump", 1).await;
    apply_ready(&cluster.admin, &giving("dump", &[note("note", "x")]), 1).await;
    let mut get = program(kubectl, "get -o yaml gtr/dump tenant/dump namespace/dump-0");
    let dump = run(get.env("KUBECONFIG", &user.0), "")
        .await
        .exits(0)
        .stdout;
    run(&mut user.command("plan -f -"), &dump).await.exits(0);
    offline("", &dump)
        .await
        .exits(1)
        .says(&["create   ConfigMap/note in dump-0"]);
}

#[tokio::test]
async fn a_mistake_is_reported_with_its_file_place_and_cause() {
    // Each: what is replaced, by what, the line that is then at fault, and the cause.
    let mistakes = [
        (
            "kind: Tenant\n",
            "kind: Ｔｅｎａｎｔ\n",
            "Ｔ",
            "kind: has a space, or a character that is not ASCII",
        ),
        (
            "  name: wind\n",
            "  name: ｗind\n",
            "ｗind",
            "metadata.name: not a valid name",
        ),
        (
            "{plan: free}",
            "{plan: ｆree}",
            "ｆree",
            "not a valid label value",
        ),
        (
            "# One registry",
            "```yaml\n# One registry",
            "```",
            "remove the Markdown fence",
        ),
        (
            "kind: Namespace",
            "kind:\u{a0}Namespace",
            "\u{a0}",
            "has a no-break space",
        ),
        (
            "  tenantSelector:",
            "  tenantSelecter:",
            "tenantSelecter",
            "spec.tenantSelecter: unknown field; did you mean tenantSelector?",
        ),
        (
            "matchLabels: {replicate",
            "matchLabel: {replicate",
            "matchLabel:",
            "spec.resources[0].namespacedItems[0].selector.matchLabel: unknown field",
        ),
        (
            "kind: GlobalTenantResource",
            "kind: TenantResource",
            "tenantSelector",
            "only a GlobalTenantResource has it",
        ),
        (
            "kind: GlobalTenantResource",
            "kind: GlobalTenantResources",
            "Resources",
            "did you mean GlobalTenantResource?",
        ),
        (
            "  tenantSelector:",
            "  cordonned: false\n  tenantSelector:",
            "cordonned",
            "did you mean cordoned?",
        ),
        (
            "  tenantSelector:",
            "  scope: Tenants\n  tenantSelector:",
            "scope:",
            "expected one of Namespace, Tenant, None",
        ),
        (
            "labels: {plan: free}",
            "lables: {plan: free}",
            "lables",
            "did you mean labels?",
        ),
        (
            "labels: {plan: free}",
            "labels: {plan: yes}",
            "plan: yes",
            "put the value in quotes",
        ),
        (
            "stringData:",
            "data:",
            ".dockerconfigjson:",
            "expected base64",
        ),
        (
            "  name: wind\n",
            "  name: wind: x\n",
            "wind: x",
            "mapping values",
        ),
    ];
    let folder = Scratch::new();
    for (old, new, at, cause) in mistakes {
        let text = sample().replace(old, new);
        let line = text.lines().position(|line| line.contains(at)).unwrap() + 1;
        let file = folder.write("typo.yaml", text);
        let ran = run(replicator("plan --offline -f").arg(file), "")
            .await
            .exits(2);
        ran.says(&[&format!("typo.yaml: line {line}, column "), cause])
            .never_says(&["puller"]);
    }
}

#[tokio::test]
async fn oversized_and_deeply_nested_input_is_refused() {
    let levels =
        (1..12).map(|at| format!("a{at}: &a{at} [{}]\n", format!("*a{},", at - 1).repeat(9)));
    let inputs = [
        ("#".repeat(33 << 20), "larger than 32 MiB"),
        ("[".repeat(100_000), "nesting is deeper"),
        (
            "{\"a\":".repeat(100) + "1" + &"}".repeat(100),
            "nesting is deeper",
        ),
        (
            format!("a0: &a0 x\n{}", levels.collect::<String>()),
            "aliases",
        ),
        (String::new(), "no objects"),
    ];
    for (input, cause) in inputs {
        offline("", input).await.exits(2).says(&[cause]);
    }
}

/// Both commands that read files refuse `path` in a few lines.
async fn assert_refused_briefly(path: &Path, cause: &[&str]) {
    for command in ["plan --offline -f", "import -f"] {
        let mut command = replicator(command);
        let ran = tokio::time::timeout(PATIENCE, run(command.arg(path), "")).await;
        let ran = ran.expect("the command ends").exits(2);
        assert!(ran.stdout.len() + ran.stderr.len() < 1500);
        ran.says(cause);
    }
}

#[tokio::test]
async fn the_limits_count_over_all_files() {
    let note = "apiVersion: example.org/v1\nkind: Note\n";
    let repeat = |name: &str, times| format!("[{}]", format!("*{name},").repeat(times));
    let values = format!(
        "{note}a: &a [{}]\nb: &b {}\nc: {}\n",
        "1,".repeat(60),
        repeat("a", 60),
        repeat("b", 60)
    );
    let text = format!(
        "{note}a: &a {}\nb: {}\n",
        "x".repeat(10_000),
        repeat("a", 1000)
    );
    for (content, cause) in [
        (values, "more than 1000000 values"),
        (text, "larger than 32 MiB"),
    ] {
        let folder = Scratch::new();
        let alone = folder.write("0.yaml", &content);
        run(replicator("import -f").arg(alone), "").await.exits(0);
        for at in 1..100 {
            folder.write(&format!("{at}.yaml"), &content);
        }
        assert_refused_briefly(folder.path(), &[cause]).await;
    }

    // Each item of a list gets a copy of the list's type.
    let list = json!({"apiVersion": "v".repeat(1 << 20), "kind": "NoteList", "items": vec![json!({}); 100]});
    let folder = Scratch::new();
    let file = folder.write("list.json", list.to_string());
    assert_refused_briefly(&file, &["larger than 32 MiB"]).await;
}

#[tokio::test]
async fn no_message_repeats_a_long_text() {
    let long = "word\n".repeat(200_000);
    let source = secret("platform/regcred", &[]);
    let folder = Scratch::new();
    for (mistake, cause) in [
        (json!({&long: 1}), "unknown field"),
        (json!({"stringData": {&long: 1}}), "expected a string"),
        (json!({"metadata": {"labels": {&long: "a"}}}), "labels"),
        (json!({"metadata": {"labels": {"a": long}}}), "labels"),
        (json!({"kind": "K".repeat(1 << 20)}), "kind: longer than"),
    ] {
        let file = folder.write("long.json", merged(source.clone(), mistake).to_string());
        assert_refused_briefly(&file, &["long.json: line 1", cause]).await;
    }

    let key = format!("replicator.v1.mittwald.de/{long}");
    let annotated = merged(source, json!({"metadata": {"annotations": {key: "a"}}}));
    let ran = run(&mut replicator("import -f -"), annotated.to_string()).await;
    assert!(ran.stderr.len() < 1500);
    ran.says(&["Secret platform/regcred"]);

    let wish = json!({"annotations": {"replicator.v1.mittwald.de/replicate-to": "app"}});
    let homeless = object(SERVICE_ACCOUNT, &long, json!({"metadata": wish}));
    let ran = run(&mut replicator("import -f -"), homeless.to_string()).await;
    assert!(ran.stderr.len() < 1500);
    ran.says(&["has no namespace"]);
}

#[tokio::test]
async fn a_pipe_is_read_only_if_it_is_named() {
    let folder = Scratch::new();
    folder.write("sample.yaml", sample());
    let pipe = folder.path().join("pipe.yaml");
    tools::output(std::process::Command::new("mkfifo").arg(&pipe));
    assert_refused_briefly(folder.path(), &["pipe.yaml: not a regular file"]).await;

    let mut plan = replicator("plan --offline -f");
    plan.arg(&pipe);
    std::thread::spawn(move || std::fs::write(pipe, sample()));
    run(&mut plan, "").await.exits(1).says(&["3 to create"]);
}
