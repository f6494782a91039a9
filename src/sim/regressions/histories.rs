//! Who owns an object, and what becomes of it.

use super::*;

history!(a_deletion_leaves_no_rival_what_was_made_for_another_tenant:
    put(A, &[APP]), Rest, cordoned(A, &[APP]), Rest, place("n1", "wind", "dev"), Rest,
    cordoned(B, &[APP]), DeleteResource(A));

history!(a_tenant_resource_that_changes_tenant_keeps_nothing_for_a_rival:
    put(Y, &[APP]), Rest, cordoned(X, &[APP]), place("n2", "wind", "dev"));

history!(a_restored_tenant_resource_that_changes_tenant_takes_its_replicas_away:
    put(X, &[APP]), Rest, restore(&[Resources, Namespaces, Tenants], false), place("n1", "wind", "dev"));

history!(restored_keys_leave_a_shared_object:
    put_with(A, &[APP], |spec| spec.plan = Some("gold")), Rest, restore(&[Resources, Namespaces], false),
    put(B, &[Raw(ConfigMap, "app", Extra(3))]), PutTenant("solar", "basic"));

history!(a_tenants_restored_keys_leave_the_platforms_object:
    put(X, &[Raw(ConfigMap, "app", Both(3))]), Rest, restore(&[Resources, Namespaces], false),
    put(A, &[APP]), PutTenant("solar", "gold"));

history!(a_key_that_is_dropped_just_after_a_restore_goes:
    Create(ConfigMap.at("n1", "app"), Both(1)), put(X, &[Copy(ConfigMap, "app")]), Rest,
    restore(&[Resources, Namespaces], false),
    PutTenant("solar", "gold"), Pause(20), Edit(ConfigMap.at("n1", "app"), Value(3)));

history!(no_write_races_with_the_removal_of_the_finalizer:
    put(A, &[APP]), Rest, restore(&[Tenants, Resources, Namespaces], false));

history!(an_edit_that_fails_keeps_what_has_waited_for_its_tenant:
    put(A, &[Fail, APP]), Rest, restore(&[Namespaces, Resources], true), put(A, &[Fail]), Rest,
    Kill, PutTenant("solar", "gold"));

history!(what_an_edit_keeps_goes_with_its_tenant:
    break_settings(), put(X, &[APP]), Rest, put(X, &[GENERATED]), Rest, DeleteTenant("solar"));

history!(a_copy_goes_when_its_block_no_longer_reaches_whatever_else_fails:
    Create(ConfigMap.at(PLATFORM, "app"), Value(3)),
    put_with(A, &[CopyRequired(ConfigMap, "db"), Copy(ConfigMap, "app")], |spec| spec.blocks[1].stage = Some("dev")),
    Rest, place("n2", "solar", "prod"));

history!(an_item_that_has_moved_and_was_never_applied_keeps_its_object_while_it_fails:
    put(A, &[Raw(ConfigMap, "db", Value(2)), GENERATED]), Rest, Refuse(ConfigMap.at("n1", "app"), true), Rest,
    put(A, &[GENERATED]), Rest, Kill, break_settings());

history!(a_failure_from_before_a_restart_does_not_make_a_later_item_an_old_one:
    Create(Secret.at("n1", "app"), Value(1)), put(A, &[Raw(Secret, "app", Value(2))]), Rest,
    Kill, put(A, &[GENERATED]), Rest, put(A, &[Raw(Secret, "app", Value(4))]));

history!(what_a_failure_keeps_is_not_taken_after_a_restart:
    put(X, &[GENERATED]), Rest, break_settings(), put(Y, &[APP]), Rest, Kill);

history!(what_a_failure_keeps_is_not_taken_after_a_restore_of_etcd:
    Create(ConfigMap.at(PLATFORM, "app"), Value(4)), Share(ConfigMap.at(PLATFORM, "app"), true),
    put(A, &[CopyShared(ConfigMap)]), forcing(B, &[GENERATED]), Rest, break_settings(), Rest,
    SaveEtcd, Edit(ConfigMap.at("n1", "app"), Value(9)), Rest, RestoreEtcd);

history!(a_dependency_that_arrives_and_closes_a_cycle_lets_nothing_through:
    after(A, C, &[APP]), after(C, B, &[CopyShared(Secret)]), Rest, after(B, C, &[Raw(ConfigMap, "db", Value(1))]));

history!(a_leftover_that_waits_for_a_dependency_goes_with_its_tenant:
    put(A, &[APP]), Rest, after(A, B, &[CopyShared(Secret)]), Rest, DeleteTenant("solar"));

history!(plan_shows_the_write_of_a_rival_that_now_wins:
    put(A, &[APP]), forcing(B, &[Raw(ConfigMap, "app", Value(2))]), Rest, put(B, &[Raw(ConfigMap, "app", Value(2))]));

history!(plan_shows_the_writes_of_a_dependant_that_is_freed:
    Refuse(ConfigMap.at("n1", "app"), true), put(A, &[APP]), after(B, A, &[Raw(Secret, "app", Value(1))]), Rest,
    put(A, &[Raw(ConfigMap, "db", Value(2))]));

history!(plan_and_controller_agree_on_which_target_applies_a_shared_object:
    place("n1", "solar", "prod"), put(A, &[APP, Raw(ClusterRole, "viewer", Label(1))]), Rest,
    put_with(A, &[APP, Raw(ClusterRole, "viewer", Label(1))], |spec| spec.blocks[0].stage = Some("prod")));

history!(a_tenant_that_a_restore_of_etcd_takes_back_does_not_count_as_deleted:
    put(A, &[APP]), put(X, &[Raw(Secret, "app", Value(1))]), Rest, restore(&[Namespaces, Resources], true), Rest,
    SaveEtcd, PutTenant("solar", "gold"), Rest, RestoreEtcd);

history!(a_restart_during_a_hold_does_not_make_an_old_failure_a_replacement, holds = true:
    Create(ConfigMap.at("n1", "app"), Value(9)), put(A, &[Raw(ConfigMap, "db", Value(2)), APP]), Rest,
    put(A, &[APP]), Pause(60), Kill);

history!(a_repair_that_would_never_be_pruned_stays_out_of_a_namespace_made_anew:
    put_with(A, &[APP], |spec| (spec.disowns, spec.plan) = (true, Some("gold"))), Rest,
    Lag("namespaces", 30), DeleteNamespace("n2"), place("n2", "wind", "dev"));

history!(two_holds_on_one_object_come_to_rest:
    limited(A, &[APP]), limited(B, &[Raw(ConfigMap, "app", Extra(1))]), Rest, DeleteTenant("solar"));
history!(an_edit_that_sets_orphan_and_deselects_disowns:
    put(A, &[APP]), Rest, put_with(A, &[APP], |spec| (spec.blocks[0].policy, spec.plan) = (ORPHAN, Some("basic"))));
history!(what_one_resource_orphans_outlasts_anothers_removal:
    put(A, &[APP]), put_with(B, &[Raw(ConfigMap, "app", Extra(1))], |spec| spec.blocks[0].policy = ORPHAN), Rest,
    DeleteResource(B), Rest, DeleteResource(A));
history!(a_label_that_names_no_tenant_is_held_until_that_tenant_exists:
    put_with(A, &[APP], |spec| (spec.limited, spec.plan) = (true, Some("gold"))), Rest,
    place("n1", "tide", "dev"), Rest, PutTenant("tide", "basic"));
history!(a_key_that_was_disowned_goes_when_its_new_owner_drops_it:
    put_with(A, &[APP], |spec| spec.disowns = true), Rest, DeleteResource(A), Rest,
    put(B, &[APP]), Rest, put(B, &[Raw(ConfigMap, "app", Extra(2))]));
history!(a_deleted_resources_keys_go_though_the_next_owner_stumbles:
    put(A, &[Raw(ConfigMap, "app", Both(3))]), put(B, &[APP]), Rest, Fault::Errors(2), DeleteResource(A));
history!(an_object_that_the_platform_took_is_not_adopted_again_without_adopt:
    Create(ConfigMap.at("n1", "db"), Both(2)),
    put_with(X, &[Raw(ConfigMap, "db", TenantName)], |spec| (spec.adopt, spec.force) = (true, true)), Rest,
    put_with(A, &[Raw(ConfigMap, "db", Value(2))], |spec| spec.adopt = true), put(X, &[Raw(ConfigMap, "db", TenantName)]), Rest,
    DeleteResource(A));
history!(what_a_failure_keeps_is_not_taken_after_a_restore_without_managers:
    Create(ConfigMap.at(PLATFORM, "app"), Value(4)), put(A, &[GENERATED]), Rest, restore(&[Resources, Namespaces], false),
    break_settings(), put(B, &[Copy(ConfigMap, "app")]), Rest, PutTenant("solar", "gold"));
history!(a_target_that_never_rendered_keeps_nothing_that_came_after_the_restart:
    place("n2", "wind", "dev"), Create(ConfigMap.at("n2", SETTINGS), Value(5)), break_settings(), put(A, &[APP]), Rest,
    Kill, put(A, &[Generate(ClusterRole, "viewer")]), Rest, DeleteTenant("wind"));
history!(plan_shows_the_repair_that_a_cordon_has_put_off:
    put(A, &[Raw(ClusterRole, "viewer", Label(1))]), Rest, cordoned(A, &[GENERATED]), Rest,
    Edit(ClusterRole.at("", "viewer"), Value(9)), Rest, put(A, &[Raw(ClusterRole, "viewer", Label(1))]));

history!(a_replica_that_is_restored_before_its_namespace_is_seen_keeps_the_other_kinds_on_record:
    put(A, &[APP, Raw(Secret, "app", Value(1))]), Rest, restore(&[Resources, Namespaces], true), Rest,
    put(A, &[Raw(ConfigMap, "db", Value(1))]), PutTenant("solar", "gold"));
history!(a_false_condition_leaves_no_work_for_a_failing_dependency_to_stop:
    put_with(A, &[CopyRequired(ConfigMap, "app")], |spec| spec.plan = Some("none")), put(B, &[Raw(Secret, "app", Value(1))]), Rest,
    put_with(B, &[Raw(Secret, "app", Value(3))], |spec| (spec.blocks[0].policy, spec.depends_on) = (ONCE, Some(A.name))), Rest,
    put(A, &[CopyRequired(ConfigMap, "app")]));
history!(what_was_disowned_waits_for_no_tenant_when_it_is_taken_back:
    put_with(A, &[Generate(ClusterRole, "viewer")], |spec| spec.blocks[0].policy = ORPHAN), place("n2", "tide", "dev"), Rest,
    DeleteTenant("solar"), Rest, put(A, &[Raw(ClusterRole, "viewer", Label(2))]), place("n2", "wind", "dev"));

history!(a_cluster_scoped_object_is_kept_for_its_next_owner_when_a_namespace_moves:
    place("n2", "tide", "dev"), put_with(B, &[VIEWER], |spec| spec.plan = Some("gold")), cordoned(A, &[VIEWER]), Rest,
    place("n1", "wind", "dev"));
history!(what_a_policy_would_leave_is_taken_from_a_tenant_that_comes_after_its_label:
    put_with(A, &[APP], |spec| (spec.disowns, spec.plan) = (true, Some("gold"))), Rest,
    place("n1", "tide", "dev"), Rest, PutTenant("tide", "basic"));
history!(what_was_made_once_and_restored_without_managers_goes_with_its_tenant:
    put_with(A, &[APP], |spec| (spec.blocks[0].policy, spec.plan) = (Some(Policy { once: true, ..ORPHAN.unwrap() }), Some("gold"))), Rest,
    restore(&[Tenants, Namespaces, Resources], false), Rest, place("n1", "wind", "dev"));
history!(what_was_made_once_before_a_move_is_claimed_after_a_restore:
    put_with(A, &[APP], |spec| spec.blocks[0].policy = Some(Policy { once: true, ..ORPHAN.unwrap() })), Rest,
    place("n1", "wind", "dev"), Rest, restore(&[Resources, Namespaces, Tenants], true));

history!(a_password_that_was_made_once_before_a_move_is_claimed_after_a_restore:
    under(ONCE, A, &[Password(1)]), Rest, place("n1", "wind", "dev"), Rest, restore(&[Resources, Namespaces, Tenants], true));
history!(a_label_that_was_made_once_and_restored_without_managers_is_withdrawn:
    under(ONCE, A, &[Raw(ConfigMap, "app", Label(1))]), Rest, restore(&[Resources, Namespaces, Tenants], false),
    put(B, &[APP]), Rest, DeleteResource(A));
history!(what_was_made_once_does_not_wait_for_a_tenant_that_it_had_left:
    under(ONCE, A, &[APP]), Rest, place("n1", "wind", "dev"), place("n2", "wind", "dev"), Rest, DeleteTenant("solar"), Rest,
    place("n1", "solar", "dev"));
history!(what_was_made_once_and_edited_by_hand_does_not_go_to_the_next_tenant:
    under(ONCE, A, &[APP]), Rest, Edit(ConfigMap.at("n1", "app"), Value(9)), Rest, place("n1", "wind", "dev"));
history!(what_a_condition_has_skipped_does_not_wait_for_a_deleted_tenant:
    by_name(ORPHAN_ONCE, A, &[GENERATED]), Rest, Edit(ConfigMap.at("n1", SETTINGS), Value(6)), Rest, DeleteTenant("solar"), Rest,
    Kill, Delete(ConfigMap.at("n1", SETTINGS)));
history!(an_item_that_needs_no_tenant_updates_what_it_made_for_one:
    put(A, &[APP]), Rest, restore(&[Resources, Namespaces], true), by_name(None, A, &[Raw(ConfigMap, "app", Extra(1))]));
history!(a_part_that_has_lost_all_its_fields_to_its_successor_leaves_no_policy_behind:
    Create(ConfigMap.at("n1", "db"), Value(4)), put(A, &[APP]), Rest, under(ORPHAN_ONCE, A, &[Raw(ConfigMap, "app", Value(2))]), Rest,
    put(A, &[Raw(ConfigMap, "db", Value(4)), Raw(ConfigMap, "app", Value(2))]), Rest, DeleteResource(A));
history!(a_template_that_names_pull_secrets_does_not_speak_for_a_secret:
    under(REMOVE, A, &[Password(1)]), Rest, Kill, put(A, &[AttachPullSecret]), DeleteResource(A));
history!(a_restart_hands_no_held_part_to_a_resource_that_only_keeps_the_object:
    Create(ConfigMap.at(PLATFORM, "db"), Value(4)), put(C, &[Copy(ConfigMap, "db")]), put(B, &[Copy(ConfigMap, "db")]), Rest,
    cordoned(B, &[Copy(ConfigMap, "db")]), Rest, Delete(ConfigMap.at(PLATFORM, "db")), put(A, &[Raw(ConfigMap, "db", TenantName)]), Rest, Kill);
history!(a_withdrawal_waits_for_a_former_loser_whose_reply_is_lost:
    DeleteNamespace("n2"), put(A, &[Raw(Secret, "pull", Value(3))]), forcing(B, &[Raw(Secret, "pull", Value(1))]), Rest,
    put_with(A, &[Raw(Secret, "pull", Value(3))], |spec| spec.plan = Some("gold")), Fault::LoseReplies(2), DeleteResource(B));
history!(a_failing_target_keeps_no_cluster_scoped_object_that_was_made_anew_without_it:
    Create(ConfigMap.at("n2", SETTINGS), Value(5)), put(A, &[Generate(ClusterRole, "viewer")]), Rest, break_settings(), Rest,
    Delete(ClusterRole.at("", "viewer")), Rest, place("n2", "tide", "dev"));
history!(a_target_that_never_rendered_keeps_no_earlier_part_of_a_wanted_object:
    Create(ConfigMap.at("n2", SETTINGS), Value(5)), break_settings(), put(A, &[GENERATED, Generate(ClusterRole, "viewer")]), Rest,
    Kill, put(A, &[Generate(ClusterRole, "viewer")]), Rest, DeleteNamespace("n2"));
history!(a_move_that_is_planned_after_a_condition_was_false_still_evicts:
    put(A, &[APP]), Rest, under(ONCE, A, &[Raw(ConfigMap, "app", Value(4))]), Rest, Fault::SlowReads(300),
    under(ONCE, A, &[Raw(ConfigMap, "app", Value(4)), Generate(ConfigMap, "db")]), place("n1", "wind", "dev"));

history!(an_approval_releases_only_what_the_leader_held_under_its_id, standby = true:
    Refuse(ConfigMap.at("n2", "db"), true), put(A, &[APP]), Rest, Kill, Kill, limited(A, &[Raw(ConfigMap, "db", Value(1))]), Rest,
    Kill, Approve(A, Approval::Prune), Rest, limited(A, &[Raw(Secret, "pull", Value(1))]));

history!(plan_foresees_the_refusal_of_a_create_that_follows_a_delete:
    put(Y, &[Raw(ConfigMap, "app", Value(4))]), put(A, &[APP]), Rest, Refuse(ConfigMap.at("n2", "app"), true), Rest,
    put(A, &[Raw(Secret, "pull", Value(1))]));

history!(what_a_dependency_keeps_for_a_missing_tenant_holds_up_no_dependant:
    put(A, &[APP]), put_with(B, &[Raw(Secret, "app", Value(1))], |spec| (spec.depends_on, spec.namespaces) = (Some(A.name), Some(BY_NAME))), Rest,
    restore(&[Namespaces, Resources], true));
history!(a_dependant_that_defeats_its_dependency_is_still_updated:
    put(A, &[APP]), Rest, overriding(B, A, 2), Rest, overriding(B, A, 3));
history!(a_policy_is_recorded_though_its_item_loses_a_conflict:
    put(A, &[Raw(ConfigMap, "app", Both(1))]), Rest, forcing(B, &[Raw(ConfigMap, "app", Extra(2))]), Rest,
    under(ORPHAN, A, &[Raw(ConfigMap, "app", Both(1))]), Rest, put(A, &[Raw(Secret, "app", Value(1))]));

history!(a_failing_block_keeps_no_second_part_of_a_wanted_cluster_scoped_object:
    by_name(None, A, &[VIEWER, Fail]), Rest, Kill, place("n2", "wind", "dev"),
    put_with(A, &[VIEWER, Fail], |spec| (spec.limited, spec.plan) = (true, Some("basic"))), Rest, DeleteNamespace("n2"));

history!(a_winner_that_becomes_a_dependant_is_not_stopped_by_its_victory:
    put(B, &[APP]), put(A, &[Raw(ConfigMap, "app", Value(2))]), Rest, after(B, A, &[APP]), Rest,
    after(C, A, &[Raw(Secret, "app", Value(1))]));
history!(a_cluster_scoped_object_that_is_restored_without_managers_waits_for_its_namespaces:
    under(ORPHAN_ONCE, A, &[VIEWER]), Rest, restore(&[Resources, Tenants, Namespaces], false));

history!(a_later_failure_does_not_undo_an_approval_that_waits_for_a_dependency, holds = true:
    Create(ConfigMap.at(PLATFORM, "db"), Value(4)), put(A, &[Raw(Secret, "app", Value(1))]), Rest,
    after(A, C, &[Copy(ConfigMap, "none"), CopyRequired(ConfigMap, "db")]), Rest, Delete(ConfigMap.at(PLATFORM, "db")), Rest, put(C, &[APP]));

history!(a_restart_in_a_grace_that_outlasts_an_edit_does_not_make_an_old_failure_a_replacement, holds = true:
    Create(Secret.at("n1", "app"), Value(2)), Create(Secret.at(PLATFORM, "app"), Both(3)), Create(ConfigMap.at(PLATFORM, "app"), Value(4)),
    Share(ConfigMap.at(PLATFORM, "app"), true), DeleteNamespace("n2"), put(A, &[CopyShared(ConfigMap), CopyRequired(Secret, "app")]), Rest,
    put(A, &[CopyRequired(Secret, "app")]), Delete(ConfigMap.at(PLATFORM, "app")), Pause(1529), Kill);

history!(a_replacement_that_fails_during_a_hold_does_not_end_it:
    put(X, &[Raw(Secret, "pull", Value(1))]), Rest, limited(X, &[Raw(Secret, "app", Value(2))]), Rest,
    put(A, &[Raw(Secret, "app", Value(3))]), Rest, Approve(X, Approval::Keep));
history!(a_claim_with_no_fields_does_not_hold_up_a_hand_over:
    put(A, &[Raw(ConfigMap, "app", Both(4))]), Rest, forcing(B, &[Raw(ConfigMap, "app", Value(2))]), put(C, &[APP]), Rest,
    cordoned(C, &[Raw(Secret, "app", Value(1))]), Rest, limited(B, &[Raw(Secret, "pull", Value(1))]));
history!(a_loser_takes_no_field_that_the_winner_shares_with_the_owner:
    put_with(B, &[APP], |spec| (spec.adopt, spec.force) = (true, true)),
    put_with(A, &[Raw(ConfigMap, "app", Value(2))], |spec| (spec.adopt, spec.force) = (true, true)), Rest,
    Create(ConfigMap.at("n1", "app"), Both(1)), Create(ConfigMap.at("n2", "app"), Both(1)), Rest, DeleteTenant("solar"));

history!(a_restored_resource_whose_targets_fail_still_finds_its_replicas:
    place("n3", "solar", "dev"), place("n4", "solar", "dev"), place("n5", "wind", "prod"),
    put_with(A, &[APP], |spec| spec.plan = Some("gold")),
    put_with(B, &[Raw(ConfigMap, "app", TenantName)], |spec| spec.namespaces = Some(Selection { stage: Some("prod"), ..BY_NAME })), Rest,
    restore(&[Resources, Namespaces], true));

history!(any_failure_keeps_what_was_restored_and_never_wanted_since:
    put(A, &[Fail, GENERATED]), Rest, restore(&[Namespaces, Resources], true), Delete(ConfigMap.at("n1", SETTINGS)), Rest,
    PutTenant("solar", "gold"));

history!(a_volume_claim_that_a_rival_wants_waits_for_no_tenant:
    put(A, &[Raw(PersistentVolumeClaim, "data", Label(1))]), by_name(None, B, &[Raw(PersistentVolumeClaim, "data", Label(2))]), Rest,
    place("n1", "tide", "dev"), place("n2", "tide", "dev"));

history!(a_refusal_that_has_ended_in_a_lost_conflict_holds_up_no_dependant:
    put(B, &[Raw(ConfigMap, "app", Both(2))]), put(A, &[Raw(ConfigMap, "app", Extra(1))]), Rest, Refuse(ConfigMap.at("n1", "app"), true), Rest,
    put(C, &[Raw(ConfigMap, "app", Both(1))]), Rest, Refuse(ConfigMap.at("n1", "app"), false),
    put_with(C, &[Raw(ConfigMap, "app", Both(1))], |spec| (spec.force, spec.depends_on) = (true, Some(A.name))));
history!(a_dependant_waits_until_an_attaching_block_is_known_to_give_a_pull_secret:
    Kill, attaching(Id { name: "y", ..X }, &[CopyShared(Secret)], |_| ()), after(X, Y, &[APP]));
history!(a_dependency_makes_a_shared_object_anew_before_the_dependant_that_overrides_it:
    Create(ConfigMap.at(PLATFORM, "app"), Both(3)), put(C, &[CopyRequired(ConfigMap, "app")]), overriding(A, C, 1), Rest,
    Delete(ConfigMap.at("n2", "app")));
history!(a_deletion_that_is_held_leaves_no_rule_that_refuses_pods:
    attaching(A, &[VIEWER, Raw(Secret, "pull", Value(2))], |spec| (spec.limited, spec.blocks[1].policy) = (true, ORPHAN)), Rest,
    DeleteResource(A));
history!(a_leftover_stops_waiting_for_a_sibling_that_turns_out_to_be_claimed:
    put(A, &[Raw(Secret, "app", Value(4)), Raw(ConfigMap, "app", Both(4))]), Rest, forcing(C, &[APP]), Rest,
    Kill, put(A, &[Raw(ConfigMap, "app", Both(4))]), overriding(C, A, 2));
history!(what_has_waited_for_a_tenant_is_handed_to_the_resource_that_comes_to_want_it:
    place("n1", "solar", "prod"), DeleteNamespace("n2"), put(A, &[APP]), Rest, restore(&[Resources, Namespaces], false), PutTenant("tide", "gold"), Rest,
    place("n4", "tide", "prod"), put(B, &[APP]),
    put_with(A, &[Raw(ConfigMap, "db", Label(1))], |spec| spec.blocks[0].stage = Some("dev")), Rest, PutTenant("solar", "gold"));
history!(a_target_that_no_longer_applies_a_cluster_scoped_object_leaves_no_earlier_policy_on_it:
    place("n1", "tide", "dev"), put(A, &[VIEWER]), Rest, place("n1", "solar", "dev"), Rest, under(ORPHAN, A, &[VIEWER]), Rest,
    limited(A, &[APP]));
history!(a_target_that_no_longer_applies_a_cluster_scoped_object_leaves_no_disowned_part_on_it:
    place("n1", "wind", "dev"), put_with(A, &[VIEWER], |spec| (spec.blocks[0].policy, spec.plan) = (ORPHAN, Some("gold"))), Rest,
    PutTenant("solar", "basic"), Rest, under(ORPHAN, A, &[VIEWER]), Rest, limited(A, &[APP]));
history!(a_dependency_repairs_a_shared_object_before_the_dependant_that_overrides_it:
    put(A, &[Raw(ConfigMap, "app", Both(1))]), overriding(B, A, 4), Rest,
    Edit(ConfigMap.at("n1", "app"), Value(9)), Edit(ConfigMap.at("n2", "app"), Value(9)));
history!(a_secret_that_is_made_anew_gets_its_type_though_an_older_resource_only_labels_it:
    put(B, &[Raw(Secret, "pull", Value(2))]), Rest, put(A, &[Raw(Secret, "pull", Label(1))]),
    put(C, &[Raw(Secret, "pull", Value(3))]), Rest, DeleteResource(B));
history!(a_failure_that_a_cordon_has_frozen_does_not_make_a_later_item_an_old_one:
    Create(Secret.at("n1", "app"), Value(4)), put(A, &[APP, Raw(Secret, "app", Value(2))]), Rest,
    cordoned(A, &[APP]), Rest, Kill, put(A, &[Raw(Secret, "app", Value(1))]));
history!(a_held_cluster_scoped_object_goes_with_the_namespace_that_it_was_made_for:
    DeleteNamespace("n2"), limited(A, &[VIEWER]), Rest, DeleteResource(A), Rest, DeleteNamespace("n1"));
history!(a_kill_before_the_first_status_does_not_make_a_failure_keep_what_no_edit_has_dropped:
    put_with(A, &[Raw(Secret, "app", Value(2)), Fail, APP], |spec| spec.blocks[2].stage = Some("dev")), Pause(30), Kill,
    place("n1", "solar", "prod"), place("n2", "solar", "prod"));
history!(a_generator_that_names_an_object_holds_it_from_another_position:
    Create(ServiceAccount.at("n1", "builder"), Value(1)),
    put_with(A, &[Copy(ConfigMap, "app"), AttachPullSecret], |spec| (spec.adopt, spec.force) = (true, true)), Rest,
    put_with(A, &[AttachPullSecret], |spec| (spec.blocks[0].stage, spec.limited) = (Some("prod"), true)));
history!(a_later_failure_does_not_keep_what_was_once_kept_for_its_next_owner:
    put(B, &[Generate(ConfigMap, "db"), APP]), after(A, A, &[APP]), Rest, after(B, A, &[Generate(ConfigMap, "db")]), Rest,
    after(A, A, &[CopyShared(ConfigMap)]), Rest, break_settings());
history!(an_adopter_does_not_wait_for_a_resource_that_leaves_the_creation_to_it:
    Create(ConfigMap.at("n1", "app"), Extra(2)), Create(ConfigMap.at("n2", "app"), Extra(2)), forcing(A, &[Raw(ConfigMap, "app", Label(1))]),
    put_with(C, &[Raw(ConfigMap, "app", Extra(1))], |spec| (spec.adopt, spec.force) = (true, true)));
history!(a_loser_keeps_no_part_for_the_tenant_that_a_namespace_has_left:
    put_with(A, &[APP], |spec| spec.disowns = true), Rest,
    put_with(B, &[Raw(ConfigMap, "app", Value(4))], |spec| (spec.disowns, spec.force) = (true, true)), Rest,
    place("n2", "wind", "dev"), Rest, DeleteTenant("wind"));
history!(an_item_that_loses_to_the_owner_keeps_no_part_for_the_tenant_that_a_namespace_has_left:
    Create(ConfigMap.at("n1", "app"), Value(1)), put_with(C, &[APP], |spec| spec.adopt = true), Rest,
    Edit(ConfigMap.at("n1", "app"), Value(2)), Rest, place("n1", "wind", "dev"));
history!(a_restored_part_awaits_no_tenant_once_an_item_that_was_never_applied_has_wanted_it, holds = true:
    Create(ConfigMap.at(PLATFORM, "app"), Value(1)), by_name(None, C, &[Copy(ConfigMap, "app")]), Rest,
    Refuse(ConfigMap.at("n1", "app"), true), Rest, restore(&[Namespaces, Resources], true), Delete(ConfigMap.at(PLATFORM, "app")));
history!(a_kill_in_the_grace_does_not_make_such_a_part_await_its_tenant_again:
    Create(ConfigMap.at(PLATFORM, "app"), Value(1)), Share(ConfigMap.at(PLATFORM, "app"), true), by_name(None, C, &[CopyShared(ConfigMap)]), Rest,
    Refuse(ConfigMap.at("n1", "app"), true), Rest, restore(&[Namespaces, Resources], true),
    Share(ConfigMap.at(PLATFORM, "app"), false), Pause(1000), Kill);
history!(a_kill_does_not_make_a_loser_await_the_tenant_that_it_has_served:
    Create(ConfigMap.at("n1", "app"), Extra(1)),
    put_with(A, &[Raw(ConfigMap, "app", Value(4))], |spec| (spec.adopt, spec.force, spec.namespaces) = (true, true, Some(BY_NAME))), Rest,
    Refuse(ConfigMap.at("n1", "app"), true), Rest, DeleteTenant("solar"), Rest, Kill, put(A, &[APP]));
history!(news_of_a_rival_does_not_put_off_the_read_that_finds_a_strangers_object_gone:
    Create(ConfigMap.at("n1", "app"), Value(3)), put(A, &[APP]), put(C, &[Raw(ConfigMap, "app", Extra(1))]), Pause(100_000), Rest,
    Delete(ConfigMap.at("n1", "app")));
history!(two_resources_that_disown_a_field_together_both_leave_it:
    Create(Secret.at(PLATFORM, "app"), Extra(1)), Share(Secret.at(PLATFORM, "app"), true), Rest,
    under(ORPHAN, B, &[Copy(Secret, "app")]), under(ORPHAN, A, &[CopyShared(Secret)]), Rest,
    Delete(Secret.at(PLATFORM, "app")), Rest, Create(Secret.at(PLATFORM, "app"), Value(4)));
history!(a_read_that_is_tried_again_does_not_make_an_old_failure_a_replacement:
    put(C, &[Raw(ConfigMap, "app", Extra(4))]), Rest, put(B, &[Raw(ConfigMap, "app", Extra(1)), Raw(Secret, "app", Label(1))]), Rest,
    Fault::Errors(1), put(B, &[Raw(ConfigMap, "app", Extra(1)), Generate(ConfigMap, "db")]));
history!(plan_foresees_the_loss_to_a_resource_whose_item_is_random:
    under(ONCE, A, &[Password(2)]), Rest, put(B, &[Raw(Secret, "key", Extra(1))]));
history!(a_loser_does_not_wait_for_a_rival_that_has_lost_too:
    forcing(A, &[Raw(ConfigMap, "db", Value(4))]), put(C, &[Raw(ConfigMap, "db", Both(4))]), Rest,
    forcing(B, &[Raw(ConfigMap, "db", Extra(1))]), Rest, forcing(B, &[Raw(ConfigMap, "db", Both(1))]));
history!(a_removal_that_a_dependency_stops_is_held_once_the_rival_no_longer_stands_by:
    Create(Secret.at(PLATFORM, "app"), Value(3)), put(C, &[APP, Copy(Secret, "app")]), after(A, C, &[Generate(ConfigMap, "db"), Copy(Secret, "app")]), Rest,
    put_with(C, &[APP], |spec| (spec.limited, spec.depends_on) = (true, Some(A.name))), Rest,
    Edit(ConfigMap.at("n1", SETTINGS), Value(6)), Rest, Edit(Secret.at(PLATFORM, "app"), Value(2)));

history!(a_withdrawal_waits_for_the_next_owner_behind_one_that_is_stopped:
    put(A, &[Raw(Secret, "ssh", Value(1))]), Rest, forcing(C, &[Raw(Secret, "ssh", Value(2))]), Rest,
    put(B, &[Raw(Secret, "ssh", Extra(1))]), Rest, after(A, C, &[Raw(Secret, "ssh", Value(1))]), Rest, DeleteResource(C));

history!(a_loss_to_the_owner_stops_a_dependant_that_holds_the_field_too:
    Create(ConfigMap.at("n2", "app"), Value(2)),
    put_with(A, &[Raw(ConfigMap, "db", Value(1)), Raw(ConfigMap, "app", Both(2))], |spec| spec.adopt = true), Rest,
    put_with(B, &[APP], |spec| spec.adopt = true), Rest,
    put_with(A, &[Raw(ConfigMap, "app", Both(2))], |spec| (spec.adopt, spec.depends_on) = (true, Some("b"))));

history!(a_secret_keeps_its_type_with_what_another_resource_has_left_in_it:
    Create(Secret.at(PLATFORM, "pull"), Both(3)), under(ORPHAN, A, &[Copy(Secret, "pull")]), Rest,
    put_with(C, &[Copy(Secret, "pull")], |spec| spec.staged = Some(StageWait::Approval)),
    place("n4", "solar", "prod"), Rest, Edit(Secret.at(PLATFORM, "pull"), Value(1)), Rest,
    DeleteResource(A), Rest, DeleteResource(C));

history!(a_cordoned_resource_evicts_a_field_that_it_shares_with_what_another_has_disowned:
    put(A, &[APP]), under(ORPHAN, C, &[APP]), Rest, cordoned(A, &[Raw(ConfigMap, "app", Value(4))]), Rest,
    DeleteResource(C), Rest, place("n1", "wind", "dev"));

history!(plan_foresees_that_a_field_is_taken_back_from_a_rival:
    put(A, &[Raw(PersistentVolumeClaim, "data", Label(2))]), Rest, cordoned(A, &[APP]), Rest,
    put(B, &[Raw(PersistentVolumeClaim, "data", Label(1))]), Rest, put(A, &[Raw(PersistentVolumeClaim, "data", Label(2))]));

history!(what_two_have_disowned_goes_when_one_writes_for_the_next_tenant:
    Create(ConfigMap.at(PLATFORM, "app"), Both(1)),
    under(ORPHAN, B, &[Copy(ConfigMap, "app")]), under(ORPHAN, C, &[Copy(ConfigMap, "app")]), Rest,
    PutNamespace("n2", Namespace { tenant: None, stage: "dev" }), Rest, Edit(ConfigMap.at(PLATFORM, "app"), Value(4)), Rest,
    DeleteResource(C), Rest, place("n2", "wind", "dev"));

history!(a_tenants_want_does_not_end_the_wait_of_a_password_for_its_next_tenant:
    put(A, &[Password(1)]), Rest, put(X, &[Password(1)]), Rest, put(A, &[Password(1), AttachPullSecret]),
    put(Y, &[Raw(Secret, "key", Label(1))]), Rest, place("n2", "tide", "dev"));

history!(a_failure_that_began_while_a_block_failed_is_no_replacement_for_its_object:
    Create(ConfigMap.at("n1", "db"), Extra(2)), Create(ConfigMap.at(PLATFORM, "db"), Value(3)),
    put(A, &[GENERATED, CopyShared(ConfigMap)]), Rest, break_settings(), Rest,
    Share(ConfigMap.at(PLATFORM, "db"), true), Rest, put(A, &[CopyShared(ConfigMap)]));

history!(a_part_that_a_failing_target_left_keeps_no_cluster_role_for_another_that_fails:
    Create(ConfigMap.at("n2", SETTINGS), Value(5)), place("n3", "wind", "dev"), Rest,
    put(A, &[Fail, Generate(ClusterRole, "viewer")]), Rest, break_settings(), Rest,
    put_with(A, &[Fail, Generate(ClusterRole, "viewer")], |spec| spec.blocks[1].policy = REMOVE), Rest,
    DeleteTenant("solar"));

history!(a_field_is_handed_over_to_an_item_that_was_made_once:
    under(ONCE, B, &[Password(1)]), Rest, put(A, &[Raw(Secret, "key", Extra(1))]), Rest,
    put_with(A, &[Raw(Secret, "key", Extra(1))], |spec| spec.blocks[0].stage = Some("prod")));

history!(a_dependency_that_arrives_keeps_the_leftover_that_it_wants:
    put_with(C, &[APP], |spec| (spec.depends_on, spec.plan) = (Some("b"), Some("basic"))), put(A, &[Raw(Secret, "app", Value(1)), GENERATED]), Rest,
    after(A, C, &[Raw(Secret, "app", Value(1))]), Rest, Fault::SlowReads(300), put(B, &[GENERATED]));

history!(plan_foresees_that_a_dependant_keeps_the_random_value_of_its_dependency:
    after(A, B, &[Password(1)]), Rest, put(B, &[Password(1)]));

history!(no_password_is_made_for_a_namespace_that_has_come_back_as_another_tenants:
    put_with(A, &[Password(1)], |spec| spec.plan = Some("gold")), Rest,
    Lag("namespaces", 300), DeleteNamespace("n2"), place("n2", "wind", "dev"));

history!(a_secret_outlives_its_creator_for_a_loser_behind_a_rival_that_only_labels_it:
    put(C, &[Raw(Secret, "pull", Value(3))]), Rest, put(B, &[Raw(Secret, "pull", Value(1))]), Rest,
    forcing(A, &[Raw(Secret, "pull", Label(1))]), Rest, put(C, &[APP]), Rest);
