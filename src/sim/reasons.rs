//! What the status must say of a replica that is unwanted and stays.

use fake_apiserver::Server;
use serde_json::Value;

use super::{
    forecast::Forecast,
    history::Key,
    model::{Claim, Keep},
    observe::{elements, ready_condition, text},
    violation::{Violation, require},
};

pub fn check(server: &Server, forecast: &Forecast) -> Result<(), Violation> {
    let world = &forecast.world;
    for (key, object) in &world.objects {
        // A cordoned resource keeps its last status.
        let reporting = object
            .claimants()
            .filter(|(id, part)| part.claim == Claim::Held && !world.resources[id].spec.cordoned);
        for (id, part) in reporting {
            let Some(resource) = server.get(&id.stored()) else {
                continue;
            };
            let detail = || format!("{key:?} (kept: {:?}) in {}", part.kept, resource["status"]);
            match (part.kept, world.tenant_of(key.namespace)) {
                (None | Some(Keep::Stopped), _) | (Some(Keep::TenantNotRestored), None) => {}
                (Some(Keep::TenantNotRestored), Some(tenant)) => {
                    let message =
                        ready_condition(resource).map_or("", |ready| text(&ready["message"]));
                    let named = message.contains(&format!("Tenant {tenant} does not exist"));
                    require(named, "Ready names a missing Tenant", detail)?;
                }
                _ => require(
                    is_listed_as_kept(resource, *key),
                    "the status says that a replica is kept",
                    detail,
                )?,
            }
        }
    }
    Ok(())
}

fn is_listed_as_kept(resource: &Value, key: Key) -> bool {
    // The entry of a cluster-scoped object has the namespace of its target.
    let is_its_entry = |entry: &&Value| {
        entry["kind"] == key.kind.name()
            && entry["name"] == key.name
            && (key.namespace.is_empty() || entry["namespace"] == key.namespace)
    };
    let entries = elements(&resource["status"]["processedItems"])
        .iter()
        .filter(is_its_entry);
    let states: Vec<_> = entries.map(|entry| &entry["status"]).collect();
    !states.is_empty()
        && states
            .iter()
            .all(|state| state["status"] != "True" && text(&state["message"]).contains("is kept"))
}
