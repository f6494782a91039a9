//! The keys and certificates are OpenSSL's, so that they are as people have them.

use std::process::Command;

use serde_json::json;

use super::*;
use crate::plan::prepared::PreparedObject;

fn judged(secret_type: &str, data: Value) -> Option<Credential> {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "type": secret_type, "stringData": data});
    PreparedObject::new(secret).unwrap().credential(0)
}

fn flaw_of_config(config: &str) -> Option<&'static str> {
    let judged = judged(
        "kubernetes.io/dockerconfigjson",
        json!({".dockerconfigjson": config}),
    );
    judged.unwrap().flaw(Timestamp::UNIX_EPOCH)
}

fn tls(certificate: &str, key: &str) -> Credential {
    judged(
        "kubernetes.io/tls",
        json!({"tls.crt": certificate, "tls.key": key}),
    )
    .unwrap()
}

/// The output of each command, which finds a new private key in the file `$KEY`.
fn with_key<const N: usize>(make: &str, commands: [&str; N]) -> [String; N] {
    let script = commands
        .map(|command| format!("{command}; echo %"))
        .join("; ");
    let script =
        format!("set -e; KEY=$(mktemp); trap 'rm $KEY' EXIT; openssl {make} >$KEY; {script}");
    let ran = Command::new("sh").args(["-c", &script]).output().unwrap();
    assert!(
        ran.status.success(),
        "{script}: {}",
        String::from_utf8_lossy(&ran.stderr)
    );
    let output = String::from_utf8(ran.stdout).unwrap();
    let mut outputs = output.split("%\n");
    commands.map(|_| outputs.next().unwrap().to_owned())
}

const SIGN: &str = "openssl req -x509 -key $KEY -subj /CN=a -days 30";
const P256: &str = "ecparam -genkey -name prime256v1";

#[test]
fn a_login_passes_in_every_usual_form() {
    for entry in [
        json!({"auth": "cm9ib3Q6eA=="}),
        json!({"auth": "cm9ib3Q6eA"}),
        json!({"auth": "cm9i\nb3Q6eA==\n"}),
        json!({"username": "robot", "password": "x", "email": "a@example.com"}),
        json!({"Username": "robot", "Password": "x"}),
        json!({"username": "_json_key", "password": "{\n}", "auth": ""}),
        json!({"auth": "MDAwMDo=", "identitytoken": "x"}),
        json!({"registrytoken": "x"}),
    ] {
        let entries = json!({"r.example": entry, "helped.example": {}});
        assert_eq!(
            flaw_of_config(&json!({"auths": entries, "credsStore": "x"}).to_string()),
            None,
            "{entry}"
        );
        let old = judged(
            "kubernetes.io/dockercfg",
            json!({".dockercfg": entries.to_string()}),
        );
        assert!(old.unwrap().has_logins(), "{entry}");
    }
}

#[test]
fn a_pull_secret_without_a_login_has_a_flaw() {
    for (config, flaw) in [
        ("{}", "has no login"),
        (r#"{"auths":{}}"#, "has no login"),
        (
            r#"{"auths":{"r.example":{}},"credsStore":"desktop"}"#,
            "has no login",
        ),
        (
            r#"{"auths":{"r.example":{"username":"robot","password":""}}}"#,
            "has no login",
        ),
        (
            r#"{"auths":{"r.example":{"auth":"cm9ib3Q6"}}}"#,
            "has no login",
        ),
        (r#"{"r.example":{"auth":"cm9ib3Q6eA=="}}"#, "has no login"),
        (
            r#"{"auths":{"r.example":{"auth":"robot:x"}}}"#,
            "not the base64",
        ),
        ("", "not JSON"),
    ] {
        assert!(
            flaw_of_config(config).is_some_and(|found| found.contains(flaw)),
            "{config}"
        );
    }
}

#[test]
fn a_key_in_any_usual_encoding_fits_its_certificate_and_no_other() {
    let [stranger] = with_key(P256, [SIGN]);
    let (plain, pkcs8) = ("cat $KEY", "openssl pkcs8 -topk8 -nocrypt -in $KEY");
    let bare = "openssl ec -no_public -in $KEY";
    for (make, third) in [
        ("genrsa 2048", "openssl rsa -traditional -in $KEY"),
        ("genrsa 1024", "openssl rsa -traditional -in $KEY"),
        ("genpkey -algorithm RSA-PSS", "openssl pkey -text -in $KEY"),
        (P256, bare),
        ("ecparam -genkey -name secp384r1", bare),
        (
            "ecparam -genkey -name secp521r1",
            "openssl ec -conv_form compressed -in $KEY",
        ),
        ("genpkey -algorithm ed25519", "openssl pkey -text -in $KEY"),
    ] {
        let [certificate, keys @ ..] = with_key(make, [SIGN, plain, pkcs8, third]);
        let [sibling] = with_key(make, [SIGN]);
        for key in keys {
            let saved_on_windows =
                |text: &str| format!("\u{feff}Bag Attributes\n{text}\n").replace('\n', "\r\n");
            for (chain, key) in [
                (certificate.clone(), key.clone()),
                (
                    certificate.replace("-----END", "\n-----END"),
                    key.replace("-----END", "\n-----END"),
                ),
                (format!("{certificate}{stranger}"), key.trim_end().into()),
                (saved_on_windows(&certificate), saved_on_windows(&key)),
                (format!("{key}{certificate}"), format!("{certificate}{key}")),
            ] {
                assert_eq!(tls(&chain, &key).flaw, None, "{make}\n{key}");
            }
            for other in [&sibling, &format!("{stranger}{certificate}")] {
                let flaw = tls(other, &key).flaw;
                assert_eq!(
                    flaw,
                    Some("the first certificate in tls.crt is not that of tls.key"),
                    "{make}\n{key}"
                );
            }
        }
    }
}

#[test]
fn a_key_that_cannot_be_judged_passes() {
    let encrypted = [
        "openssl pkcs8 -topk8 -passout pass:x -in $KEY",
        "openssl ec -aes128 -passout pass:x -in $KEY",
    ];
    let explicit = "openssl ec -param_enc explicit -in $KEY";
    let [certificate, keys @ ..] = with_key(P256, [SIGN, encrypted[0], encrypted[1], explicit]);
    let [of_ed448, ed448] = with_key("genpkey -algorithm ed448", [SIGN, "cat $KEY"]);
    for key in keys {
        assert_eq!(tls(&certificate, &key).flaw, None, "{key}");
    }
    assert_eq!(tls(&of_ed448, &ed448).flaw, None);
}

#[test]
fn a_certificate_expires_and_what_is_damaged_has_a_flaw() {
    let odd_serial = format!("{SIGN} -set_serial -0x{}", "ab".repeat(24));
    let [certificate, key] = with_key(P256, [&odd_serial, "cat $KEY"]);
    let (good, day) = (
        tls(&certificate, &key),
        jiff::SignedDuration::from_hours(24),
    );
    #[expect(
        clippy::disallowed_methods,
        reason = "openssl has dated the certificate by the real clock"
    )]
    let now = Timestamp::now();
    assert_eq!(good.flaw(now + 29 * day), None);
    assert_eq!(
        good.flaw(now + 31 * day),
        Some("the certificate in tls.crt has expired")
    );
    let without_a_line = |text: &str| {
        let mut lines = Vec::from_iter(text.lines());
        lines.remove(lines.len() - 3);
        lines.join("\n")
    };
    for chain in [
        "",
        &key,
        &certificate[..200],
        &without_a_line(&certificate),
        &BASE64.encode(certificate.as_bytes()),
    ] {
        assert_eq!(
            tls(chain, &key).flaw,
            Some("tls.crt is not a certificate in PEM"),
            "{chain}"
        );
    }
    for key in ["", &certificate, &without_a_line(&key)] {
        assert_eq!(
            tls(&certificate, key).flaw,
            Some("tls.key is not a private key in PEM"),
            "{key}"
        );
    }
}

#[test]
fn an_item_that_leaves_the_value_to_another_is_not_judged() {
    assert!(judged("kubernetes.io/tls", json!({"ca.crt": "x"})).is_none());
    assert!(judged("kubernetes.io/dockerconfigjson", json!({})).is_none());
    assert!(judged("Opaque", json!({".dockerconfigjson": "{}"})).is_none());
}
