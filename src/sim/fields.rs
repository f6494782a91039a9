//! The content of an object, flattened into named fields.

use std::collections::BTreeMap;

use super::history::{Content, Key, Kind, Name};

/// Any field without a constant below is a key of `data`.
pub type Fields = BTreeMap<Name, String>;

pub const TYPE: Name = "type";
pub const TEAM: Name = "team";
pub const SHARE: Name = "share";
pub const LABELS: [Name; 2] = [TEAM, SHARE];
/// The names in `imagePullSecrets`, joined by commas. The list is atomic, so it is one field.
pub const PULL_SECRETS: Name = "imagePullSecrets";
/// The keys of `data` that no kind requires.
pub const FREE_KEYS: [Name; 2] = ["value", "extra"];
/// Begins every value in a Secret, so that a leak can be searched for.
pub const SECRET_MARKER: &str = "hush-";

/// Begins a random value, and stands for it wherever content is compared.
pub const RANDOM: &str = "hush-random";

/// It is valid for thousands of years.
const CERTIFICATE: &str = "-----BEGIN CERTIFICATE-----
MIHYMIGLAhQEbe1G0xrPtQApswRcC5LgBo7GZzAFBgMrZXAwDjEMMAoGA1UEAwwD
c2ltMCAXDTI3MDEwMzAyMTMzMFoYDzk5NjYxMjA5MDIxMzMwWjAOMQwwCgYDVQQD
DANzaW0wKjAFBgMrZXADIQBZVWmK9/eERFf769uBQVFrPWrxvDot2ajRd38Rq8OG
mDAFBgMrZXADQQDDNFVj4+ZvQdeTDS8vZgrWt4PhwW2J23AI8o0jR1dcpRQ1gCuL
JQRSK6dRwlk/Ec1ml41bX8q5DqaPOhew9NwH
-----END CERTIFICATE-----";
/// Of a type that cannot be judged, and so goes with any certificate.
const UNKNOWN_KEY: &str =
    "-----BEGIN FUTURE PRIVATE KEY-----\nAAAA\n-----END FUTURE PRIVATE KEY-----";

pub struct SecretType {
    pub name: &'static str,
    /// The keys that it requires, each with the blank that it accepts.
    pub blanks: &'static [(Name, &'static str)],
}

/// A Secret's name decides its type.
pub fn secret_type(key: Key) -> Option<SecretType> {
    match (key.kind, key.name) {
        (Kind::Secret, "pull") => Some(SecretType {
            name: "kubernetes.io/dockerconfigjson",
            blanks: &[(".dockerconfigjson", r#"{"auths":{}}"#)],
        }),
        (Kind::Secret, "cert") => Some(SecretType {
            name: "kubernetes.io/tls",
            blanks: &[("tls.crt", ""), ("tls.key", "")],
        }),
        (Kind::Secret, "ssh") => Some(SecretType {
            name: "kubernetes.io/ssh-auth",
            blanks: &[("ssh-privatekey", "\n")],
        }),
        _ => None,
    }
}

pub fn has_blank(key: Key, fields: &Fields) -> bool {
    let mut blanks = secret_type(key).into_iter().flat_map(|typed| typed.blanks);
    blanks.any(|(name, blank)| fields.get(name).is_some_and(|value| value == blank))
}

pub fn fields(key: Key, content: Content, tenant: &str) -> Fields {
    let (names, version): (&[Name], _) = match content {
        Content::Label(version) => return [(TEAM, format!("v{version}"))].into(),
        Content::TenantName => return [("value", tenant.to_owned())].into(),
        Content::Value(version) => (&["value"], version),
        Content::Extra(version) => (&["extra"], version),
        Content::Both(version) => (&FREE_KEYS, version),
    };
    let text = match key.kind {
        Kind::ServiceAccount => return [(PULL_SECRETS, format!("own{version}"))].into(),
        Kind::ClusterRole | Kind::PersistentVolumeClaim => {
            return [(TEAM, format!("v{version}"))].into();
        }
        Kind::Secret => format!("{SECRET_MARKER}{version}"),
        Kind::ConfigMap => format!("v{version}"),
    };
    let Some(typed) = secret_type(key) else {
        return names.iter().map(|name| (*name, text.clone())).collect();
    };
    let filled = typed.blanks.iter().map(|(name, _)| {
        let is_broken = content == Content::BROKEN;
        (
            *name,
            match *name {
                ".dockerconfigjson" if is_broken => format!(r#"{{"auths":{{"{text}":{{}}}}}}"#),
                ".dockerconfigjson" => {
                    format!(r#"{{"auths":{{"{text}":{{"password":"{text}"}}}}}}"#)
                }
                "tls.crt" if !is_broken => format!("{text}\n{CERTIFICATE}"),
                "tls.key" => format!("{text}\n{UNKNOWN_KEY}"),
                _ => text.clone(),
            },
        )
    });
    filled.chain([(TYPE, typed.name.to_owned())]).collect()
}
