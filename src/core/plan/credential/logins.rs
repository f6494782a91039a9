//! The logins in a pull secret, read as a kubelet reads them.

use serde_json::Value;

use super::from_base64;

const NO_LOGIN: &str = "the pull secret has no login";

/// It has no `Debug`, so that it cannot be logged.
pub struct Login {
    /// As the Secret spells it, such as `https://registry.example/v2/`.
    pub registry: String,
    pub username: String,
    pub password: String,
}

pub(super) fn of_config(file: &[u8]) -> Result<Vec<Login>, &'static str> {
    of_entries(field(&parsed(file)?, "auths"))
}

pub(super) fn of_dockercfg(file: &[u8]) -> Result<Vec<Login>, &'static str> {
    of_entries(&parsed(file)?)
}

fn parsed(file: &[u8]) -> Result<Value, &'static str> {
    serde_json::from_str(&String::from_utf8_lossy(file)).map_err(|_| "the pull secret is not JSON")
}

/// Go matches the name of a field in any case.
fn field<'a>(object: &'a Value, name: &str) -> &'a Value {
    let mut fields = object.as_object().into_iter().flatten();
    let found = fields.rfind(|(key, _)| key.eq_ignore_ascii_case(name));
    found.map_or(&Value::Null, |(_, value)| value)
}

fn of_entries(entries: &Value) -> Result<Vec<Login>, &'static str> {
    let (mut logins, mut has_token) = (Vec::new(), false);
    for (registry, entry) in entries.as_object().ok_or(NO_LOGIN)? {
        let text = |name| field(entry, name).as_str().unwrap_or_default();
        let (username, password) = match text("auth") {
            "" => (text("username").into(), text("password").into()),
            // A kubelet gives up on the whole Secret then.
            auth => user_and_password(auth)
                .ok_or("an auth in the pull secret is not the base64 of USER:PASSWORD")?,
        };
        has_token |= !text("identitytoken").is_empty() || !text("registrytoken").is_empty();
        logins.extend((!password.is_empty()).then(|| Login {
            registry: registry.clone(),
            username,
            password,
        }));
    }
    (has_token || !logins.is_empty())
        .then_some(logins)
        .ok_or(NO_LOGIN)
}

fn user_and_password(auth: &str) -> Option<(String, String)> {
    let decoded = from_base64(auth)?;
    let decoded = String::from_utf8_lossy(&decoded);
    let (username, password) = decoded.split_once(':')?;
    Some((username.into(), password.into()))
}
