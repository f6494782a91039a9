use std::os::unix::fs::symlink;

use e2e::prelude::*;
use e2e::process::Process;
use e2e::process::Scratch;

use crate::support::*;

#[tokio::test]
async fn the_context_gives_the_cluster_and_the_namespace() {
    let cluster = shared().await;
    let mut config =
        manifests(&std::fs::read_to_string(User::admin(&cluster).0).unwrap()).remove(0);
    let other = merged(
        config["contexts"][0].clone(),
        json!({"name": "other", "context": {"namespace": "kube-public"}}),
    );
    config["contexts"].as_array_mut().unwrap().push(other);
    let file = cluster.files().write("two-contexts", config.to_string());
    let ran = run(
        replicator("explain --context other -o yaml").env("KUBECONFIG", &file),
        "",
    )
    .await;
    assert_eq!(
        manifests(&ran.exits(0).stdout)[0]["namespace"],
        "kube-public"
    );
    User(file)
        .run("status --context missing")
        .await
        .exits(2)
        .says(&["--context"]);
}

#[tokio::test]
async fn colour_is_for_terminals_only() {
    offline("", sample()).await.exits(1).never_says(&["\x1b"]);
    let script = tools::expect("script");
    let plan = format!(
        "'{}' plan --offline -f '{}'",
        tools::controller_binary().display(),
        sample_path().display()
    );
    let mut terminal = program(script, "-q /dev/null -c");
    terminal.arg(plan);
    run(&mut terminal, "").await.says(&["\x1b[32m+ data:"]);
    run(terminal.env("NO_COLOR", "1"), "")
        .await
        .says(&["3 to create"])
        .never_says(&["\x1b"]);
}

#[tokio::test]
async fn a_closed_pipe_is_no_error_and_changes_no_exit_code() {
    let plan = format!("plan --offline -f {}", sample_path().display());
    for (arguments, code) in [(plan.as_str(), 1), ("completions bash", 0)] {
        let (_, closed) = std::io::pipe()
            .map(|(reader, writer)| (drop(reader), writer))
            .unwrap();
        let ran = run(replicator(arguments).stdout(closed), "")
            .await
            .exits(code);
        assert_eq!(ran.stderr, "");
    }
}

#[tokio::test]
async fn the_completion_scripts_know_the_commands() {
    for shell in ["zsh", "fish", "powershell"] {
        run(&mut replicator(&format!("completions {shell}")), "")
            .await
            .exits(0)
            .says(&["offline"]);
    }
    let script = run(&mut replicator("completions bash"), "").await.stdout;
    let ask = r#"
        COMP_WORDS=(tenant-replicator plan --off) COMP_CWORD=2
        read -ra spec < <(complete -p tenant-replicator)
        "${spec[-2]}" tenant-replicator --off plan
        echo "${COMPREPLY[*]}""#;
    let ran = run(&mut program(tools::expect("bash"), ""), script + ask).await;
    assert_eq!(ran.stdout, "--offline\n");
}

#[tokio::test]
async fn it_runs_and_completes_as_a_kubectl_plugin() {
    let kubectl = tools::expect("kubectl");
    let folder = Scratch::new();
    for name in ["kubectl-replicator", "kubectl_complete-replicator"] {
        symlink(tools::controller_binary(), folder.path().join(name)).unwrap();
    }
    let kubectl = async |arguments, input| {
        run(
            program(&kubectl, arguments).env("PATH", folder.path()),
            input,
        )
        .await
    };
    kubectl("replicator plan --offline -f -", sample())
        .await
        .exits(1)
        .says(&["3 to create"]);
    kubectl("replicator wait --help", String::new())
        .await
        .says(&["Usage: kubectl replicator wait"]);
    kubectl("__complete replicator ex", String::new())
        .await
        .says(&["explain\n"]);
    kubectl("__complete replicator plan --off", String::new())
        .await
        .says(&["--offline\n"]);
    kubectl("__complete replicator status -o j", String::new())
        .await
        .says(&["json\n"]);
}

#[tokio::test]
async fn the_demo_rotates_a_secret_and_exits() {
    let mut demo = tokio::process::Command::new(env!("CARGO_BIN_EXE_demo"));
    let output = demo.output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stdout).contains("The rotation reached 3 namespaces"));
}

#[tokio::test]
async fn a_kept_demo_serves_its_kubeconfig_and_leaves_nothing_running() {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_demo"));
    let mut demo = Process::spawn(command.arg("--keep"));
    eventually("the prompt", async || demo.logs().contains("Ctrl-C")).await;
    let printed = demo.logs();
    let after = |lead| {
        printed
            .split_once(lead)
            .unwrap()
            .1
            .split_whitespace()
            .next()
            .unwrap()
    };
    let user = User(after("KUBECONFIG=").into());
    user.run("status").await.exits(0).says(&["3 of 3 in place"]);
    let config = &read_manifests(&user.0)[0];
    let server = config["clusters"][0]["cluster"]["server"].as_str().unwrap();
    let addresses = [server, after("Status page: ")].map(|url| url.split('/').nth(2).unwrap());
    let listening = || addresses.map(|address| std::net::TcpStream::connect(address).is_ok());
    assert_eq!(listening(), [true; 2]);

    assert!(demo.terminate().await.success());
    assert_eq!(listening(), [false; 2]);
    assert!(!user.0.exists());
}
