-- Without Capsule nothing writes a Tenant's status, and what Capsule left there is stale.
if obj.metadata.deletionTimestamp then
  return {status = "Progressing", message = "being deleted"}
end
return {status = "Healthy"}
