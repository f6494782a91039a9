//! Placeholders and generators inside the running controller.

use e2e::prelude::*;

use crate::case::*;

#[tokio::test]
async fn only_the_two_known_placeholders_are_replaced_in_a_raw_item() {
    let case = Case::global("braces").await;
    let text = "{{ $labels.pod }} of {{tenant.name}} in {{  namespace }} {{.namespace}} {{ open";
    case.ready(&case.settings_resource("main", &[("alert", text)]))
        .await;
    let expected = "{{ $labels.pod }} of braces in braces-1 {{.namespace}} {{ open";
    assert_eq!(case.data("braces-1/settings").await["alert"], expected);
}

#[tokio::test]
async fn context_is_watched() {
    for_both_kinds("watched", async |case| {
        let values = r#"all: "{{ range .found }}{{ .data.k | b64dec }}{{ end }}""#;
        let block = with_secrets_of(&case.home(), generated_map("values", values));
        case.ready(&case.resource(json!([block]))).await;

        let added = case.apply(&context_secret(&case.source("one"))).await;
        case.wait_data_everywhere("values", json!({"all": "v"}))
            .await;
        case.edit(&added, json!({"data": {"k": base64("w")}})).await;
        case.wait_data_everywhere("values", json!({"all": "w"}))
            .await;
        case.remove(&added).await;
        case.wait_data_everywhere("values", json!({"all": ""}))
            .await;
    })
    .await;
}

#[tokio::test]
async fn a_generator_follows_the_tenant_and_the_namespace_that_it_reads() {
    let case = Case::global("follows").await;
    let data = r#"seen: "{{ .tenant.spec.note | default "none" }} {{ hasKey .namespace.metadata.annotations "x" }}""#;
    case.ready(&case.resource(json!([generated_map("seen", data)])))
        .await;
    case.wait_data("follows-1/seen", json!({"seen": "none false"}))
        .await;
    case.patch(TENANT, "follows", &json!({"spec": {"note": "hello"}}))
        .await;
    case.wait_data("follows-1/seen", json!({"seen": "hello false"}))
        .await;
    case.patch(
        NAMESPACE,
        "follows-1",
        &json!({"metadata": {"annotations": {"x": ""}}}),
    )
    .await;
    case.wait_data("follows-1/seen", json!({"seen": "hello true"}))
        .await;
}

#[tokio::test]
async fn missing_key_has_gos_meaning() {
    let case = Case::global("missing").await;
    let reading = |mode: &str, path: &str| {
        let mut block = generated_map("out", &format!(r#"v: "{{{{ {path} }}}}""#));
        block["generators"][0]["missingKey"] = mode.into();
        case.resource(json!([block]))
    };
    case.fails(&reading("error", ".absent"), "absent").await;
    case.fails(&reading("zero", ".absent.key"), "error running generator")
        .await;
    for (mode, path) in [("zero", ".absent"), ("invalid", ".absent.key")] {
        case.ready(&reading(mode, path)).await;
        assert_eq!(case.data("missing-1/out").await, json!({"v": "<no value>"}));
    }
}

#[tokio::test]
async fn a_renamed_key_fails_the_render_and_empties_no_replica() {
    for_both_kinds("renamed", async |case| {
        let source = case.apply(&context_secret(&case.source("login"))).await;
        let data = r#"password: "{{ index (index .found 0).data "k" | b64dec }}""#;
        let block = with_secrets_of(&case.home(), generated_map("login", data));
        let resource = case.resource(json!([block]));
        case.ready(&resource).await;
        let renamed = json!({"data": {"k": null, "key": base64("hunter2")}});
        case.edit(&source, renamed).await;
        let path = r#"missing value: index (index .found 0).data "k""#;
        let failed = case.wait_failed(&resource, path).await;
        assert!(!failed.to_string().contains("hunter2"));
        case.assert_data_stays(&case.key(1, "login"), json!({"password": "v"}))
            .await;
    })
    .await;
}

#[tokio::test]
async fn a_secret_that_names_one_namespace_reaches_no_other() {
    let case = Case::global("addressed").await;
    let template = secret(&case.source("cluster"), &[("token", "x")]).to_string();
    let resource = case.resource(json!([generated(&template)]));
    case.fails(&resource, "names the namespace").await;
    case.assert_absent_everywhere(SECRET, "cluster").await;
}

#[tokio::test]
async fn a_random_value_stays_while_the_other_fields_follow_their_inputs() {
    for_both_kinds("random", async |case| {
        let data =
            r#"token: "{{ randAlphaNum 24 }}", secrets: "{{ with .found }}{{ len . }}{{ end }}""#;
        let block = with_secrets_of(&case.home(), generated_map("token", data));
        let resource = case.resource(json!([block]));
        case.ready(&resource).await;
        let key = case.key(1, "token");
        let token = case.data(&key).await["token"].clone();
        assert_ne!(case.data(&case.key(2, "token")).await["token"], token);

        case.apply(&context_secret(&case.source("input"))).await;
        let followed = json!({"token": token, "secrets": "1"});
        case.wait_data(&key, followed.clone()).await;
        case.ready(&with_spec(resource.clone(), json!({"resyncPeriod": "1s"})))
            .await;
        request_pass(&case, &resource).await;
        case.assert_data_stays(&key, followed).await;

        case.delete(CONFIG_MAP, &key).await;
        case.wait_for(CONFIG_MAP, &key, |live| live["data"]["token"] != token)
            .await;
        case.remove(&resource).await;
    })
    .await;
}

#[tokio::test]
async fn an_account_that_may_not_read_a_random_value_does_not_replace_it() {
    let case = Case::global("blind").await;
    case.grant("writer", WRITE, WRITE).await;
    let template = secret("key", &[("value", "x")]);
    let template = merged(template, json!({"stringData": {"value": "{{ uuidv4 }}"}}));
    let resource = case.resource(json!([generated(&template.to_string())]));
    let resource = case.acting_as("writer", resource);
    case.ready(&resource).await;
    let first = case.read(SECRET, &case.key(1, "key")).await;
    case.revoke_secrets("writer").await;
    let edited = with_spec(resource, json!({"resyncPeriod": "2h"}));
    case.fails(&edited, "cannot tell whether a random value is stored")
        .await;
    case.grant("writer", WRITE, WRITE).await;
    case.wait_ready(&request_pass(&case, &edited).await).await;
    assert_eq!(case.read(SECRET, &case.key(1, "key")).await, first);
}

#[tokio::test]
async fn no_function_reads_the_environment_or_the_network() {
    let case = Case::tenant("sealed").await;
    for function in ["env", "expandenv", "expandEnv", "getHostByName"] {
        let data = format!(r#"v: "{{{{ {function} "localhost" }}}}""#);
        case.fails(
            &case.resource(json!([generated_map("out", &data)])),
            function,
        )
        .await;
    }
    case.assert_absent_everywhere(CONFIG_MAP, "out").await;
}

#[tokio::test]
async fn runaway_templates_fail_while_another_resource_is_served() {
    let (case, bystander) = (
        Case::tenant("runaway").await,
        Case::global("bystander").await,
    );
    let endless = "{{ range until 9999 }}{{ range until 9999 }}{{ range until 9999 }}{{ end }}{{ end }}{{ end }}";
    let deep = r#"{{ define "t" }}{{ template "t" . }}{{ end }}{{ template "t" . }}"#;
    let huge = r#"{{ $s := "x" }}{{ range until 60 }}{{ $s = print $s $s }}{{ end }}"#;
    let runaways = [("endless", endless), ("deep", deep), ("huge", huge)]
        .map(|(name, template)| case.resource_named(name, json!([generated(template)])));
    case.apply_all(&runaways).await;
    bystander
        .ready(&bystander.settings_resource("main", &[]))
        .await;
    // The endless one uses up its tenant's budget before it reaches a limit of the render.
    let causes = [
        "over budget",
        "template calls nest deeper",
        "exceeds 16 MiB",
    ];
    for (runaway, cause) in runaways.iter().zip(causes) {
        case.wait_failed(runaway, cause).await;
        case.remove(runaway).await;
    }
}

#[tokio::test]
async fn a_yaml_error_gives_the_position_and_not_the_rendered_text() {
    let case = Case::global("bad-yaml").await;
    let template = "apiVersion: v1\nkind: ConfigMap\ndata: [{{ upper \"hush\" }}\n  - : }\n";
    let live = case
        .fails(&case.resource(json!([generated(template)])), "line")
        .await;
    assert!(
        !live["status"].to_string().contains("HUSH"),
        "{}",
        live["status"]
    );
}

#[tokio::test]
async fn a_huge_error_is_cut_to_fit_the_status() {
    let case = Case::global("wordy").await;
    let resource = case.resource(json!([generated(r#"{{ fail (repeat 50000 "wordy ") }}"#)]));
    let live = case.fails(&resource, "wordy wordy").await;
    assert!(ready_message(&live).len() <= 1100);
}
