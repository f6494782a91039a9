//! The kinds that are served.

pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
    pub namespaced: bool,
    pub short_name: Option<&'static str>,
    /// The top-level fields besides `apiVersion`, `kind` and `metadata`, between spaces.
    fields: &'static str,
}

const CAPSULE: &str = "capsule.clastix.io/v1beta2";
const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const RBAC: &str = "rbac.authorization.k8s.io/v1";

pub static KINDS: [Kind; 15] = [
    Kind::new("v1", "ConfigMap", "configmaps")
        .short("cm")
        .fields("data binaryData immutable"),
    Kind::new("v1", "Event", "events").short("ev").fields(
        "involvedObject reason message source firstTimestamp lastTimestamp count type eventTime \
         series action related reportingComponent reportingInstance",
    ),
    Kind::new("v1", "Namespace", "namespaces")
        .short("ns")
        .cluster_scoped(),
    Kind::new("v1", "PersistentVolumeClaim", "persistentvolumeclaims").short("pvc"),
    Kind::new("v1", "Secret", "secrets").fields("data stringData type immutable"),
    Kind::new("v1", "ServiceAccount", "serviceaccounts")
        .short("sa")
        .fields("secrets imagePullSecrets automountServiceAccountToken"),
    Kind::new("coordination.k8s.io/v1", "Lease", "leases").fields("spec"),
    Kind::new(RBAC, "ClusterRole", "clusterroles")
        .cluster_scoped()
        .fields("rules aggregationRule"),
    Kind::new(RBAC, "RoleBinding", "rolebindings").fields("subjects roleRef"),
    Kind::new(CAPSULE, "GlobalTenantResource", "globaltenantresources")
        .short("gtr")
        .cluster_scoped(),
    Kind::new(CAPSULE, "Tenant", "tenants")
        .short("tnt")
        .cluster_scoped(),
    Kind::new(CAPSULE, "TenantResource", "tenantresources").short("tr"),
    // Always empty: the custom kinds here need none.
    Kind::new(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "customresourcedefinitions",
    )
    .short("crd")
    .cluster_scoped(),
    // These two are only stored. A caller that needs their effect supplies it.
    Kind::new(
        ADMISSION,
        "MutatingAdmissionPolicy",
        "mutatingadmissionpolicies",
    )
    .cluster_scoped()
    .fields("spec"),
    Kind::new(
        ADMISSION,
        "MutatingAdmissionPolicyBinding",
        "mutatingadmissionpolicybindings",
    )
    .cluster_scoped()
    .fields("spec"),
];

impl Kind {
    const fn new(api_version: &'static str, name: &'static str, plural: &'static str) -> Self {
        Self {
            api_version,
            name,
            plural,
            namespaced: true,
            short_name: None,
            fields: "spec status",
        }
    }

    const fn short(mut self, name: &'static str) -> Self {
        self.short_name = Some(name);
        self
    }

    const fn cluster_scoped(mut self) -> Self {
        self.namespaced = false;
        self
    }

    const fn fields(mut self, fields: &'static str) -> Self {
        self.fields = fields;
        self
    }

    pub fn group(&self) -> &'static str {
        (self.api_version.split_once('/')).map_or("", |(group, _)| group)
    }

    pub fn is_custom(&self) -> bool {
        self.api_version == CAPSULE
    }

    pub fn has_field(&self, name: &str) -> bool {
        matches!(name, "apiVersion" | "kind" | "metadata")
            || self.fields.split(' ').any(|field| field == name)
    }

    /// Every kind here that has a status has the subresource too.
    pub fn has_status(&self) -> bool {
        self.fields.ends_with("status")
    }

    pub fn is_created_by_put(&self) -> bool {
        self.api_version == RBAC || matches!(self.name, "Lease" | "Event")
    }

    pub fn needs_version_to_update(&self) -> bool {
        self.is_custom() || self.name == "Lease"
    }

    /// Other kinds answer a delete with a `Status`.
    pub fn returns_deleted_object(&self) -> bool {
        matches!(self.name, "ServiceAccount" | "PersistentVolumeClaim")
    }
}
