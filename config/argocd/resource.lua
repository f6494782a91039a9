-- Argo CD's health of a GlobalTenantResource or a TenantResource.
local status = obj.status or {}
local conditions = {}
for _, condition in ipairs(status.conditions or {}) do
  conditions[condition.type] = condition
end
local ready = conditions.Ready or {message = "waiting for tenant-replicator"}
local held = conditions.PruneHeld or {}

if obj.metadata.deletionTimestamp then
  return {status = "Progressing", message = "being deleted"}
elseif obj.spec and obj.spec.cordoned then
  return {status = "Suspended", message = "cordoned"}
elseif (conditions.Cordoned or {}).status == "True" then
  return {status = "Suspended", message = conditions.Cordoned.message}
elseif status.observedGeneration ~= obj.metadata.generation then
  return {status = "Progressing", message = "waiting for tenant-replicator"}
elseif ready.status == "False" then
  return {status = "Degraded", message = ready.message}
elseif held.status == "True" then
  -- Ready stays true, but the change in Git is incomplete until someone approves it.
  return {status = "Degraded", message = held.message}
elseif (conditions.RollingOut or {}).status == "True" then
  return {status = "Progressing", message = conditions.RollingOut.message}
elseif ready.status == "True" then
  return {status = "Healthy", message = (conditions.NothingSelected or ready).message}
end
return {status = "Progressing", message = ready.message}
