//! The namespaces of a limited install.

use std::{collections::BTreeSet, fmt, str::FromStr, sync::Arc};

use super::{Failure, Name, Reason, is_dns_label};

/// Each costs a watch for every kind, and with it a connection.
const MOST: usize = 500;

/// How messages name the setting.
pub const NAMESPACES_SETTING: &str = "--namespaces (the chart's value `namespaces`)";

/// Where the controller reads and writes. The default is everywhere.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NamespaceList(Option<Arc<BTreeSet<Name>>>);

impl NamespaceList {
    /// `None` for a full install.
    pub fn names(&self) -> Option<&BTreeSet<Name>> {
        self.0.as_deref()
    }

    pub fn is_limited(&self) -> bool {
        self.0.is_some()
    }

    /// The empty name stands for the cluster scope, which only a full install has.
    pub fn covers(&self, namespace: &str) -> bool {
        self.names().is_none_or(|names| names.contains(namespace))
    }

    /// `what` is the subject of the error.
    pub fn check(&self, namespace: &str, what: impl fmt::Display) -> Result<(), Failure> {
        let why = match namespace {
            _ if self.covers(namespace) => return Ok(()),
            "" => format!(
                "{what} is cluster-scoped, and {NAMESPACES_SETTING} limits the controller to some namespaces; leave it out, or install without that limit"
            ),
            _ => format!("{what} is in namespace {namespace}; add that to {NAMESPACES_SETTING}"),
        };
        Err(Failure::new(Reason::Unlisted, why))
    }
}

/// Names with commas between them. A list that has lost its names is refused, and never means all.
impl FromStr for NamespaceList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let names = text.split(',').map(str::trim);
        let names = BTreeSet::from_iter(names.filter(|name| !name.is_empty()).map(Name::from));
        match names.iter().find(|name| !is_dns_label(name)) {
            Some(name) => Err(format!(
                "{name:?} is not the name of a namespace; patterns are not taken"
            )),
            None if names.is_empty() => {
                Err("the list is empty; leave the flag out to mean all namespaces".into())
            }
            None if names.len() > MOST => Err(format!(
                "{} namespaces are listed, and the limit is {MOST}",
                names.len()
            )),
            None => Ok(Self(Some(Arc::new(names)))),
        }
    }
}

/// Empty for a full install.
impl fmt::Display for NamespaceList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.names().into_iter().flatten().map(Name::as_str);
        f.write_str(&Vec::from_iter(names).join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_reads_back_and_never_widens_to_all() {
        let list: NamespaceList = " b, a,,b".parse().unwrap();
        assert_eq!(list.to_string(), "a,b");
        assert_eq!(
            ["a", "c", ""].map(|name| list.covers(name)),
            [true, false, false]
        );
        let too_many = Vec::from_iter((0..=MOST).map(|at| format!("n{at}"))).join(",");
        for (text, cause) in [
            ("", "is empty"),
            (" , ", "is empty"),
            ("team-*", "patterns"),
            ("a b", "not the name"),
            (&too_many, "limit is 500"),
        ] {
            assert!(
                text.parse::<NamespaceList>().unwrap_err().contains(cause),
                "{text}"
            );
        }
    }
}
