//! Which resources the command line names.

use anyhow::ensure;

use super::resource::{Id, Pair};

#[derive(Debug)]
pub enum Selection {
    All,
    Namespace(String),
    Named(Vec<Id>),
}

impl Selection {
    pub fn parse(names: &[String], namespace: Option<&str>) -> anyhow::Result<Self> {
        ensure!(namespace != Some(""), "--namespace is empty");
        if names.is_empty() {
            return Ok(namespace.map_or(Self::All, |name| Self::Namespace(name.to_owned())));
        }
        let ids = names.iter().map(|text| {
            let (namespace, name) = match text.split_once('/') {
                Some((namespace, name)) => (Some(namespace), name),
                None => (namespace, text.as_str()),
            };
            ensure!(
                namespace != Some("") && !name.is_empty() && !name.contains('/'),
                "{text:?} is neither NAME nor NAMESPACE/NAME"
            );
            Ok(Id {
                namespace: namespace.map(str::to_owned),
                name: name.to_owned(),
            })
        });
        ids.collect::<Result<_, _>>().map(Self::Named)
    }

    pub fn includes(&self, id: &Id) -> bool {
        match self {
            Self::All => true,
            Self::Namespace(namespace) => id.namespace.as_ref() == Some(namespace),
            Self::Named(ids) => ids.contains(id),
        }
    }

    pub fn first_missing(&self, pairs: &[Pair]) -> Option<&Id> {
        let Self::Named(ids) = self else { return None };
        ids.iter()
            .find(|id| pairs.iter().all(|pair| pair.id != **id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selects(names: &[&str], flag: Option<&str>, namespace: Option<&str>, name: &str) -> bool {
        let names: Vec<String> = names.iter().map(|name| name.to_string()).collect();
        Selection::parse(&names, flag).unwrap().includes(&Id {
            namespace: namespace.map(str::to_owned),
            name: name.to_owned(),
        })
    }

    #[test]
    fn a_bare_name_is_global_unless_a_namespace_is_given() {
        assert!(selects(&["a"], None, None, "a"));
        assert!(!selects(&["a"], None, Some("ns"), "a"));
        assert!(selects(&["a"], Some("ns"), Some("ns"), "a"));
        assert!(!selects(&["a"], Some("ns"), None, "a"));
        assert!(selects(&["other/a"], Some("ns"), Some("other"), "a"));
    }

    #[test]
    fn a_namespace_alone_selects_no_global_resource() {
        assert!(selects(&[], Some("ns"), Some("ns"), "a"));
        assert!(!selects(&[], Some("ns"), Some("other"), "a"));
        assert!(!selects(&[], Some("ns"), None, "a"));
    }

    #[test]
    fn a_malformed_name_is_quoted_in_the_error() {
        for text in ["", "/a", "ns/", "a/b/c"] {
            let error = Selection::parse(&[text.to_owned()], None).unwrap_err();
            assert!(error.to_string().starts_with(&format!("{text:?} is")));
        }
    }
}
