//! `spec.namespaces`: targets that need no Tenant.

use crate::{
    api::spec,
    model::{NamePatterns, Selector, cluster::TenantOrNamespace},
};

#[derive(Clone, Debug)]
pub struct NamespaceSelection {
    pub selector: Selector,
    pub names: Option<NamePatterns>,
    pub except: Option<NamePatterns>,
    /// A `tenantSelector` stands beside it.
    pub needs_tenant: bool,
}

impl NamespaceSelection {
    /// An error continues `spec.namespaces`.
    pub(super) fn compile(spec: &spec::Namespaces, needs_tenant: bool) -> Result<Self, String> {
        let at = |field: &'static str| move |cause: String| format!(".{field}: {cause}");
        if spec.names.as_ref().is_some_and(Vec::is_empty) {
            return Err(".names: the list is empty; leave it out to select every name".into());
        } else if spec.names.is_none() && spec.selector.is_none() {
            return Err(" needs names or selector; write selector: {} to mean all".into());
        }
        Ok(Self {
            selector: Selector::parse(spec.selector.as_ref()).map_err(at("selector"))?,
            names: NamePatterns::parse(spec.names.as_deref().unwrap_or_default())
                .map_err(at("names"))?,
            except: NamePatterns::parse(&spec.except).map_err(at("except"))?,
            needs_tenant,
        })
    }

    pub fn matches(&self, namespace: &TenantOrNamespace) -> bool {
        self.selector.matches(&namespace.labels) && self.has_name(&namespace.name)
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.names.as_ref().is_none_or(|names| names.matches(name))
            && !self
                .except
                .as_ref()
                .is_some_and(|except| except.matches(name))
    }
}

/// What it asks of a namespace, such as `labelled "stage=prod" and named app-*`.
impl std::fmt::Display for NamespaceSelection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let terms = [
            self.selector
                .written()
                .map(|_| format!("labelled \"{}\"", self.selector.as_str())),
            self.names.as_ref().map(|names| format!("named {names}")),
            self.except
                .as_ref()
                .map(|except| format!("not named {except}")),
            self.needs_tenant.then(|| "in a selected Tenant".into()),
        ];
        let terms: Vec<_> = terms.into_iter().flatten().collect();
        match terms.as_slice() {
            [] => f.write_str("of any kind"),
            terms => f.write_str(&terms.join(" and ")),
        }
    }
}
