//! Carrying out commands.

use super::roster::Roster;
use super::{Command, Map, Presence, Refusal, Report, Request, StoreState};

impl Map {
    /// Carries out a command, in the same way on every node. A refusal changes nothing.
    pub fn apply(&mut self, command: &Command) -> Result<(), Refusal> {
        match command {
            Command::Found { .. } if self.version > 0 => {}
            Command::Found { id, founders } => *self = Self::found(*id, founders)?,
            _ if self.version == 0 => return Err(Refusal("the cluster has not formed yet".into())),
            Command::Register(registration) => self.register(registration)?,
            Command::Leave { node, incarnation } => self.leave(*node, *incarnation),
            Command::Requests(requests) => self.answer(requests),
            Command::Drain { node, is_draining } => self.drain(*node, *is_draining)?,
            Command::Remove { node, accept_loss } => self.remove(*node, *accept_loss)?,
            Command::AcceptLoss => self.change(Self::accept_loss),
            Command::Pause(is_paused) => self.change(|map| map.is_paused = *is_paused),
            Command::MigrateRate(rate) => self.change(|map| map.migrate_rate = *rate),
            Command::Abandon(nodes) => self.abandon(nodes)?,
            Command::Report(report) => self.take_report(report),
        }
        Ok(())
    }

    /// Makes a new version: `edit`, and all that follows from it.
    pub(super) fn change(&mut self, edit: impl FnOnce(&mut Self)) {
        self.version += 1;
        edit(self);
        self.settle(&[]);
    }

    /// This is the frequent command, so it looks only at the shards that it names.
    fn answer(&mut self, requests: &[Request]) {
        let version = self.version + 1;
        for requests in requests.chunk_by(|a, b| a.namespace == b.namespace) {
            let name = &requests[0].namespace;
            let Some(layout) = self.namespaces.get_mut(name) else { continue };
            let roster = Roster::new(&self.nodes, name, &layout.shape, &[]);
            for request in requests {
                let number = usize::from(request.shard);
                let shard = layout.shards.get_mut(number);
                if let Some(shard) = shard.filter(|it| it.version == request.version) {
                    shard.consider(request.wish, &roster, version);
                    shard.advance(number, &roster, version);
                    self.version = version;
                }
            }
        }
    }

    fn take_report(&mut self, report: &Report) {
        let mut is_news = false;
        // The nodes whose copies have just become useless; in one namespace, or in all.
        let mut casualties = Vec::new();
        for (id, name, said) in &report.stores {
            let store = self.nodes.get_mut(id).and_then(|it| it.stores.get_mut(name));
            let Some(store) = store else { continue };
            let updated = store.updated(said);
            is_news |= store.differs_in_health(&updated);
            if updated.has_failed && !store.has_failed {
                casualties.push((*id, Some(name)));
            }
            *store = updated;
        }
        for id in &report.overdue {
            if let Some(node) = self.nodes.get_mut(id).filter(|it| !it.is_up()) {
                is_news |= !std::mem::replace(&mut node.is_written_off, true);
            }
        }
        for &(id, incarnation) in &report.down {
            if self.knows(id, incarnation) {
                let presence = Presence::Down { since_ms: report.now_ms };
                self.nodes.entry(id).and_modify(|it| it.presence = presence);
                casualties.push((id, None));
                is_news = true;
            }
        }
        if !is_news && !self.has_room_for_withheld_copies() {
            return;
        }

        self.version += 1;
        for (name, layout) in &mut self.namespaces {
            let roster = Roster::new(&self.nodes, name, &layout.shape, &report.quiet);
            for (id, _) in casualties.iter().filter(|(_, only)| only.is_none_or(|it| it == name)) {
                layout.shards_on(*id).for_each(|it| it.go_on_without(*id, &roster, self.version));
            }
        }
        self.settle(&report.quiet);
    }
}

impl StoreState {
    /// This record, with the figures that its node has since given.
    pub(super) fn updated(&self, said: &Self) -> Self {
        // Another run has to register first, since that is where an old disk is found out.
        if (said.id, said.run) != (self.id, self.run) {
            return self.clone();
        }
        Self {
            sequence: self.sequence.max(said.sequence),
            has_failed: self.has_failed || said.has_failed,
            is_full: said.is_full,
            objects: said.objects,
            used_bytes: said.used_bytes,
            limit_bytes: said.limit_bytes,
            ..self.clone()
        }
    }

    /// Whether they differ in a way that masters must hear of at once.
    pub(super) fn differs_in_health(&self, other: &Self) -> bool {
        (self.has_failed, self.is_full) != (other.has_failed, other.is_full)
    }
}
