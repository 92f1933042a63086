//! Deciding what a shard needs next: a session, a change in the map, or nothing.

use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::task::spawn_local;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::doubts::{Doubts, Ledger};
use super::lane::{GLANCE, Lane};
use super::shard::{Role, Session, Shard, Start, Tenure};
use super::wire::Word;
use crate::cluster::map::{Map, Replica, Request, Standing, Wish};
use crate::engine::Receipt;

/// A request may be lost on its way to the leader.
const REPEAT_AFTER: Duration = Duration::from_millis(300);

impl Lane {
    /// Returns whether the shard waits for something that will not call attention to itself.
    pub fn review(self: &Rc<Self>, number: usize) -> bool {
        let Shard { ledger, role, .. } = &mut *self.namespace.shards[number].lock();
        match role {
            Role::Master(tenure) => return self.review_tenure(number, tenure, ledger),
            Role::Surplus(task @ None) => *task = Some(own(Rc::clone(self).shed(number))),
            Role::Surplus(_) | Role::Replica(_) | Role::Idle => {}
        }
        false
    }

    fn review_tenure(
        self: &Rc<Self>,
        number: usize,
        tenure: &mut Tenure,
        ledger: &mut Ledger,
    ) -> bool {
        if let Start::Pending = tenure.start {
            let start = Rc::clone(self).take_over(number, tenure.entry.epoch, tenure.since_ms);
            tenure.start = Start::Running(own(start));
        }
        let (map, mut wish, mut is_restless) = (self.namespace.local.map(), None, false);
        let replicas: Vec<_> = tenure.replicas().collect();
        for replica in replicas {
            match tenure.session_with(replica.node) {
                Some(session) if session.is_agreed && replica.standing != Standing::InSync => {
                    wish = wish.or(Some(Wish::Admit(replica.node)));
                }
                Some(_) => {}
                None if self.gives_up_on(tenure, replica, &map) => {
                    wish = Some(Wish::Demote(replica.node))
                }
                None => {
                    let run = self.namespace.fit_run(replica.node, &map);
                    is_restless |=
                        run.is_some_and(|it| !self.open_session(number, tenure, replica, it));
                }
            }
        }
        let may_have_doubts = !ledger.doubts.is_empty()
            || tenure.sessions.iter().any(|it| it.is_agreed && it.has_doubts);
        let can_forget = may_have_doubts && tenure.is_agreed() && !tenure.has_lagging_copy();
        if can_forget && tenure.is_settled() {
            forget(number, tenure, ledger);
        } else if can_forget {
            is_restless = true;
        } else if tenure.entry.successor.is_some() && tenure.is_agreed() {
            // Or writes on their way would end with their outcome unknown.
            wish = wish.or(tenure.latest().all(Receipt::is_resolved).then_some(Wish::HandOver));
        }
        is_restless |= tenure.entry.successor.is_some();
        wish.inspect(|wish| self.request(number, tenure, *wish)).is_some() || is_restless
    }

    /// Whether writes wait for a copy with no session, and should do so no longer.
    fn gives_up_on(&self, tenure: &Tenure, replica: Replica, map: &Map) -> bool {
        let is_overdue = || {
            tenure
                .troubles
                .iter()
                .any(|it| it.node == replica.node && it.deadline <= Instant::now())
        };
        // A nominee's admission can only be ruled out by another request.
        tenure.needs(replica)
            && (replica.standing != Standing::InSync
                || self.namespace.fit_run(replica.node, map).is_none()
                || is_overdue())
    }

    /// Returns false if it is too soon.
    fn open_session(
        self: &Rc<Self>,
        shard: usize,
        tenure: &mut Tenure,
        Replica { node, standing }: Replica,
        incarnation: u64,
    ) -> bool {
        if tenure.troubles.iter().any(|it| it.node == node && it.next_try > Instant::now()) {
            return false;
        }
        let number = self.namespace.serial.fetch_add(1, SeqCst);
        let (link, is_open, is_required, is_agreed, latest) = Default::default();
        let _task = own(Rc::clone(self).run_session(shard, number));
        tenure.sessions.push(Session {
            number,
            node,
            standing,
            incarnation,
            link,
            cause: tenure.cause_for(standing),
            is_open,
            is_required,
            is_agreed,
            has_doubts: true,
            latest,
            _task,
        });
        true
    }

    fn request(&self, number: usize, tenure: &mut Tenure, wish: Wish) {
        let version = tenure.entry.version;
        if tenure
            .asked
            .is_some_and(|(a, b, at)| (a, b) == (wish, version) && at.elapsed() < REPEAT_AFTER)
        {
            return;
        }
        if let Wish::Admit(node) = wish {
            tenure.nominees.insert(node, version);
        }
        tenure.asked = Some((wish, version, Instant::now()));
        let namespace = self.namespace.name.clone();
        self.namespace.local.requests.add(Request {
            namespace,
            shard: number as u16,
            version,
            wish,
        });
    }

    /// Waits until the index shows all that the shard took as a replica, and no earlier master can
    /// still be reading it.
    async fn take_over(self: Rc<Self>, number: usize, epoch: u64, since_ms: u64) {
        let (namespace, local) = (&self.namespace, &self.namespace.local);
        if namespace.store.flush_accepted().await.is_err() {
            return;
        }
        let mut pause = GLANCE / 16;
        while !local.leases.are_over(
            local.map().nodes.keys().copied().filter(|it| *it != local.me),
            epoch,
            since_ms,
        ) {
            sleep(pause).await;
            pause = GLANCE.min(pause * 2);
        }
        let shard = &mut *namespace.shards[number].lock();
        let Some(tenure) = shard.tenure().filter(|it| it.entry.epoch == epoch) else { return };
        tenure.start = Start::Done(namespace.era.fetch_add(1, SeqCst) + 1);
        namespace.refresh(number, Some(tenure));
        namespace.inbox_of(number).attend_to(number);
    }
}

/// Drops the doubts of a shard whose listed copies all agree, or are to be compared whole.
fn forget(number: usize, tenure: &mut Tenure, ledger: &mut Ledger) {
    ledger.doubts = Doubts::default();
    for session in tenure.sessions.iter_mut().filter(|it| it.is_agreed) {
        if let (true, Some(link)) = (std::mem::take(&mut session.has_doubts), &session.link) {
            session.latest = Some(link.tell(number, Word::Forget));
        }
    }
}

/// Starts a task that ends when its owner lets go of it.
fn own(task: impl Future<Output = ()> + 'static) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(spawn_local(task))
}
