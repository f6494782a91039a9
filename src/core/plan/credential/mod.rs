//! Pull secrets and TLS Secrets, and whether such a value can work at all.

mod logins;
#[cfg(test)]
mod tests;
mod tls;

use data_encoding::BASE64;
use jiff::Timestamp;
pub use logins::Login;
use serde_json::Value;

use crate::{model::Digest, stored::approval::Id};

/// A type of Secret whose value we can judge.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    DockerConfigJson,
    DockerCfg,
    Tls,
}

#[derive(Debug)]
pub struct Credential {
    pub format: Format,
    /// Of the Secret's type and data. It never leaves the process.
    pub value: Digest,
    /// What approves it.
    pub id: Id,
    pub expires: Option<Timestamp>,
    /// Quotes nothing of the value.
    flaw: Option<&'static str>,
}

impl Format {
    pub fn of(secret_type: &str) -> Option<Self> {
        match secret_type {
            "kubernetes.io/dockerconfigjson" => Some(Self::DockerConfigJson),
            "kubernetes.io/dockercfg" => Some(Self::DockerCfg),
            "kubernetes.io/tls" => Some(Self::Tls),
            _ => None,
        }
    }

    pub fn is_pull_secret(self) -> bool {
        self != Self::Tls
    }

    /// `None` if the Secret has no key for them.
    pub(super) fn logins(self, secret: &Value) -> Option<Result<Vec<Login>, &'static str>> {
        match self {
            Self::DockerConfigJson => Some(logins::of_config(&data(secret, ".dockerconfigjson")?)),
            Self::DockerCfg => Some(logins::of_dockercfg(&data(secret, ".dockercfg")?)),
            Self::Tls => None,
        }
    }
}

/// What is not base64 counts as empty.
fn data(secret: &Value, key: &str) -> Option<Vec<u8>> {
    Some(from_base64(secret["data"][key].as_str()?).unwrap_or_default())
}

/// As Go does, this skips the line breaks that `base64` puts into long output.
fn from_base64(text: &str) -> Option<Vec<u8>> {
    let mut text = text.replace(['\r', '\n'], "");
    text += &"=".repeat(text.len().wrapping_neg() % 4);
    BASE64.decode(text.as_bytes()).ok()
}

impl Credential {
    /// `None` for an item that leaves the value to another. `salt` stands for the Secrets that the
    /// value came from.
    pub(super) fn of(format: Format, secret: &Value, value: Digest, salt: u64) -> Option<Self> {
        let (expires, flaw) = match format {
            Format::Tls => match [data(secret, "tls.crt"), data(secret, "tls.key")] {
                [None, None] => return None,
                [certificate, key] => tls::judge(certificate.as_deref(), key.as_deref()),
            },
            _ => (None, format.logins(secret)?.err()),
        };
        Some(Self {
            format,
            value,
            id: Id::of_value(value, salt),
            expires,
            flaw,
        })
    }

    pub fn flaw(&self, now: Timestamp) -> Option<&'static str> {
        let has_expired = self.expires.is_some_and(|expires| expires < now);
        self.flaw
            .or(has_expired.then_some("the certificate in tls.crt has expired"))
    }

    /// Whether a registry can say more of it.
    pub fn has_logins(&self) -> bool {
        self.format.is_pull_secret() && self.flaw.is_none()
    }
}
