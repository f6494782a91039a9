//! What the machine holds, and what a driver may read of it.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use super::command::Command;
use crate::{
    aggregate::Lane,
    attach::Attachment,
    model::{Change, Name, ObjectKey, TypeName, cluster::Member},
    objects::{Context, DependencyState, Objects, Search, Surroundings, TrackedKind},
    plan::{Planner, StripKeys},
    status::{Epoch, Facts, Journal, Writer},
};

/// For an entry of the ledger, with its item, its place in the indexes and its row of the status.
const OBJECT_BYTES: usize = 2 * 1024;

pub struct Machine<S> {
    pub(super) cx: Context<S>,
    pub(super) planner: Planner,
    pub(super) objects: Objects,
    pub(super) attachment: Attachment,
    pub(super) epoch: Epoch,
    pub(super) journal: Journal,
    pub(super) writer: Writer,
    pub(super) for_dependants: DependencyState,
    pub(super) phase: Phase,
    pub(super) commands: VecDeque<Command>,
    pub(super) gate: Gate,
    pub(super) is_held: bool,
    /// The resource asks for something else than `cx.spec` says, with whether its spec was edited.
    pub(super) edit: Option<(Change, bool)>,
    /// The changes planned in this round. Their tickets are held until others can see what came of them.
    pub(super) planned: Vec<Change>,
    /// The targets that were planned, until the driver is asked to follow them.
    pub(super) unfollowed: Vec<Name>,
    /// The ticket of the resource's arrival, and until when at most it is held.
    pub(super) arrival: Option<(Change, Instant)>,
    pub(super) resync_at: Option<Instant>,
    /// When a new generation was seen, until the watches are checked against that.
    pub(super) catch_up_with: Option<Instant>,
    pub(super) catching_up: usize,
    pub(super) asked_for_definition: bool,
    /// Whether work was left at the end of the last round, and whether anything had failed.
    pub(super) is_busy: bool,
    pub(super) is_failing: bool,
}

/// What a round does next.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Compile,
    Plan,
    Review,
    Attach,
    Work,
    Read,
    Dependants,
    Publish,
    Rest,
}

/// Whether the resource may write its replicas.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Gate {
    /// No round has run yet. The status with this hash has been taken over.
    Untried(u64),
    Shut,
    Open,
}

impl<S: Surroundings + 'static> Machine<S> {
    /// `for_dependants` is what they have been told so far.
    pub fn new(cx: Context<S>, strip_keys: StripKeys, for_dependants: DependencyState) -> Self {
        let (mut writer, mut journal) = (Writer::default(), Journal::default());
        writer.status_changed(&cx.resource, &mut journal);
        Self {
            planner: Planner::new(strip_keys),
            objects: Objects::default(),
            attachment: Attachment::default(),
            epoch: Epoch::default(),
            phase: Phase::Rest,
            commands: VecDeque::new(),
            gate: Gate::Untried(cx.resource.status_hash()),
            is_held: false,
            edit: None,
            planned: Vec::new(),
            unfollowed: Vec::new(),
            arrival: None,
            resync_at: None,
            catch_up_with: None,
            catching_up: 0,
            asked_for_definition: false,
            is_busy: false,
            is_failing: false,
            cx,
            journal,
            writer,
            for_dependants,
        }
    }

    pub fn context(&self) -> &Context<S> {
        &self.cx
    }

    pub fn into_context(self) -> Context<S> {
        self.cx
    }

    pub fn surroundings(&mut self) -> &mut S {
        &mut self.cx.around
    }

    pub fn objects(&self) -> &Objects {
        &self.objects
    }

    pub fn attachment(&self) -> &Attachment {
        &self.attachment
    }

    pub fn dependency_state(&self) -> &DependencyState {
        &self.for_dependants
    }

    /// Whether the status tells of this very generation, so that there is no new request to answer.
    pub fn is_observed(&self) -> bool {
        self.writer.has_observed(self.cx.resource.generation)
    }

    /// Whether a decision may turn on this Tenant or namespace.
    pub fn depends_on(&self, member: &Member) -> bool {
        let is_planned = |name: &Name| self.cx.targets.knows(name) || self.attachment.awaits(name);
        self.objects.depends_on(member)
            || matches!(member, Member::Namespace(name) if is_planned(name))
    }

    /// An estimate of its memory, apart from the spec and the sources.
    pub fn bytes(&self) -> usize {
        let small = self.cx.targets.planned() + self.attachment.size();
        self.planner.bytes() + OBJECT_BYTES * (self.objects.entries().live() + small / 4)
    }

    pub(super) fn is_active(&self) -> bool {
        self.gate == Gate::Open && !self.cx.is_cordoned()
    }

    pub fn has_job_in(&self, lane: Lane) -> bool {
        self.gate == Gate::Open && self.objects.has_work_in(lane)
    }

    /// Whether the next round has work without any event.
    pub fn has_work(&self) -> bool {
        matches!(self.gate, Gate::Untried(_))
            || self.cx.targets.has_work()
            || self.objects.has_due()
            || self.attachment.has_due()
    }

    pub fn next_timeout(&self) -> Option<Instant> {
        let timers = [
            self.objects.next_timer(),
            self.attachment.next_timer(),
            self.journal.next_timer(self.is_busy),
            self.writer.next_timer(),
            self.arrival.as_ref().map(|(_, until)| *until),
            self.resync_at,
            self.objects
                .rollout()
                .checks
                .next_timer()
                .filter(|_| self.is_active()),
        ];
        timers.into_iter().flatten().min()
    }

    pub(crate) fn facts(&self) -> Facts<'_> {
        Facts {
            cx: &self.cx,
            objects: &self.objects,
            attachment: &self.attachment,
            epoch: &self.epoch,
            journal: &self.journal,
            refusal: self.writer.refusal().cloned(),
        }
    }

    /// Searches the kinds that the resource has recorded, and the objects that its status lists.
    pub(super) fn load_records(&mut self) {
        self.search_recorded_kinds();
        if !self.writer.wrote(&self.cx.resource) {
            for listed in self.objects.load_status(&self.cx) {
                self.search(&listed.type_name);
            }
        }
    }

    pub(super) fn search_recorded_kinds(&mut self) {
        let resource = self.cx.resource.clone();
        resource
            .records
            .kinds
            .iter()
            .for_each(|name| self.search(name));
    }

    fn search(&mut self, name: &TypeName) {
        if !self
            .cx
            .kinds
            .keys()
            .any(|kind| kind.is(name.group(), &name.kind))
        {
            let (name, search) = (name.clone(), Search::UnderWay);
            self.commands.push_back(Command::Search(name.clone()));
            self.note_kind(TrackedKind { name, search }, &[]);
        }
    }

    pub(super) fn note_kind(&mut self, tracked: TrackedKind, claimed: &[ObjectKey]) {
        let kind = Arc::new(tracked.name.group_kind());
        self.objects.kind_searched(&self.cx, &kind, claimed);
        self.cx.kinds.insert(kind, tracked);
    }

    /// Has every target planned again, and every replica that no watch covers read again.
    pub(super) fn resync(&mut self, change: &Change) {
        let cx = &mut self.cx;
        self.planner.forget_limits();
        self.planned.push(change.clone());
        cx.mark_all(change, true);
        self.objects.poll(cx);
        // Up to a tenth later, so that resources which started together spread out.
        let spread = |period: Duration| period.mul_f64(1.5 - cx.now.jitter / 2.0);
        let period = cx.spec.resync.filter(|_| !cx.is_cordoned());
        self.resync_at = period.and_then(|period| cx.now.at.checked_add(spread(period)));
    }
}
