//! Single scenarios of founding, failover, voters, time and recovery.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use drumlin::cluster::control::{Loss, Recovery, State, StateFolder};
use drumlin::cluster::map::{Command, NodeId};
use drumlin::cluster::{Answer, Question};
use tokio::time::Instant;

use super::clients::Clients;
use super::world::{World, address_of, simulate, wait_ms};
use crate::machine::seeds;

const HOUR_MS: i64 = 3_600_000;

impl World {
    async fn form(&self, seeds: u64, nodes: usize) -> Vec<NodeId> {
        self.set_seeds(seeds);
        (0..nodes).for_each(|_| drop(self.start(self.add())));
        self.settle().await;
        let is_led = |it: State| it.leader.is_some() && it.voters.len() == nodes.min(5);
        self.until("it has its voters", || self.ids().into_iter().all(|id| is_led(self.state(id))))
            .await;
        self.ids()
    }

    fn state(&self, id: NodeId) -> State {
        self.process(id).unwrap().cluster.control.state()
    }

    fn any_state(&self) -> State {
        self.processes()[0].cluster.control.state()
    }

    fn is_member(&self, id: NodeId) -> bool {
        self.machine(id).state.is_member().unwrap()
    }

    async fn failure_of(&self, id: NodeId) -> String {
        let process = self.start(id);
        self.until("the node stops", || process.failure.borrow().is_some()).await;
        self.kill(id);
        process.failure.take().unwrap()
    }
}

#[test]
fn founding_waits_for_every_seed_and_for_one_list() {
    simulate(0, async |world| {
        world.set_seeds(3);
        let [a, b, c, other] = [(); 4].map(|()| world.add());
        [a, b, other].into_iter().for_each(|id| drop(world.start(id)));
        wait_ms(10_000).await;
        assert!(world.state(a).waits_for.unwrap().contains("no answer from host3:3001"));

        world.edit(c, |it| it.config.seeds.push(address_of(4)));
        world.start(c);
        wait_ms(10_000).await;
        assert!(world.state(a).waits_for.unwrap().contains("one list"));
        assert!(!world.ids().into_iter().any(|id| world.is_member(id)));

        world.kill(c);
        world.edit(c, |it| it.config.seeds.pop());
        world.start(c);
        world.settle().await;
        assert!(world.ids().into_iter().all(|id| world.is_member(id)));
    });
}

#[test]
fn seeds_that_are_wiped_while_founding_never_make_two_clusters() {
    for seed in seeds(0..60) {
        simulate(seed, async |world| {
            world.set_seeds(3);
            (0..3).for_each(|_| drop(world.start(world.add())));
            wait_ms(fastrand::u64(..300)).await;
            let wiped = fastrand::choice(world.ids()).unwrap();
            world.start(world.replace(wiped));
            let is_admitted = |it: &Rc<super::node::Process>| it.cluster.is_admitted();
            world.until("all are admitted", || world.processes().iter().all(is_admitted)).await;
            assert!(world.processes().iter().all(|it| it.cluster.map().id == world.map().id));
        });
    }
}

#[test]
fn wiped_seeds_wait_while_another_is_silent() {
    simulate(0, async |world| {
        let ids = world.form(3, 3).await;
        world.kill(ids[0]);
        let wiped = [ids[1], ids[2]].map(|id| world.start(world.replace(id)).cluster.me);
        wait_ms(10_000).await;
        world.start(ids[0]);
        wait_ms(10_000).await;
        assert!(!wiped.into_iter().any(|id| world.is_member(id)));
        assert!(world.state(wiped[0]).waits_for.unwrap().contains("majority"));
    });
}

#[test]
fn a_wiped_sole_seed_draws_in_no_member_of_the_old_cluster() {
    simulate(0, async |world| {
        let (ids, old) = (world.form(1, 3).await, world.map().id);
        world.kill(ids[0]);
        world.edit(ids[0], |it| it.state = StateFolder::Simulated(Arc::default()));
        let wiped = world.start(ids[0]);
        wait_ms(10_000).await;
        assert_ne!(wiped.cluster.map().id, old);
        assert_eq!(wiped.cluster.map().nodes.len(), 1);
        let map = world.process(ids[1]).unwrap().cluster.map();
        assert!(map.id == old && !map.is_up(ids[0]) && map.is_up(ids[2]));
    });
}

#[test]
fn one_node_with_records_grows_and_another_is_refused() {
    simulate(0, async |world| {
        let (first, clients) = (world.form(1, 1).await[0], Clients::new(world));
        clients.write_all().await;
        let copy = world.machine(first).drive.duplicate();
        world.kill(first);
        let stranger = world.add();
        world.edit(stranger, |it| (it.drive, it.config.seeds) = (copy, vec![address_of(1)]));
        world.start(first);
        assert!(world.failure_of(stranger).await.contains("has records"));
        assert!(!world.is_member(stranger));
        world.scrap(stranger);

        (0..2).for_each(|_| drop(world.start(world.add())));
        world.settle().await;
        clients.check().await;
    });
}

#[test]
fn a_survivor_takes_writes_within_two_seconds_of_any_death() {
    for seed in seeds(0..20) {
        simulate(seed, async |world| {
            let (ids, clients) = (world.form(3, 3).await, Clients::new(world));
            wait_ms(2000 + fastrand::u64(..100)).await;
            let leader = world.any_state().leader.unwrap();
            let victim =
                if seed % 4 < 2 { leader } else { *ids.iter().find(|it| **it != leader).unwrap() };
            let death = Instant::now();
            if seed % 2 == 0 {
                world.kill(victim)
            } else {
                world.cut_power(victim)
            }
            world.until("it is down", || !world.map().is_up(victim)).await;
            assert!(death.elapsed() < Duration::from_millis(1400), "{seed}: {:?}", death.elapsed());
            let layout = &world.map().namespaces["test"];
            let serves = |shard: usize| {
                let master = world.process(layout.shards[shard].master).unwrap();
                master.namespace().unwrap().serves(layout.shape.partitions_of(shard).start)
            };
            world.until("all is served", || (0..layout.shards.len()).all(serves)).await;
            clients.write(0).await;
            assert!(death.elapsed() < Duration::from_secs(2), "{seed}: {:?}", death.elapsed());
        });
    }
}

#[test]
fn a_node_that_was_paused_or_cut_off_disturbs_no_other() {
    for (seed, is_leader, is_cut) in
        [(0, true, true), (1, true, false), (2, false, true), (3, false, false)]
    {
        simulate(seed, async |world| {
            let (ids, leader) = (world.form(3, 3).await, world.any_state().leader.unwrap());
            let victim = *ids.iter().find(|it| (**it == leader) == is_leader).unwrap();
            let others: Vec<_> = ids.iter().copied().filter(|it| *it != victim).collect();
            world.start(victim).set_paused(!is_cut);
            for other in others.iter().filter(|_| is_cut) {
                world.network.cut(&address_of(other.0), &address_of(victim.0));
                world.network.cut(&address_of(victim.0), &address_of(other.0));
            }
            wait_ms(10_000).await;
            let leader = world.state(others[0]).leader;
            world.network.heal_all();
            world.start(victim).set_paused(false);
            for _ in 0..500 {
                assert!(
                    others
                        .iter()
                        .all(|it| world.map().is_up(*it) && world.state(*it).leader == leader)
                );
                wait_ms(10).await;
            }
            world.settle().await;
        });
    }
}

#[test]
fn dead_voters_are_replaced_while_there_is_a_majority() {
    simulate(0, async |world| {
        world.form(3, 8).await;
        for _ in 0..6 {
            let mut voters = world.any_state().voters.into_iter();
            let victim = voters.find(|it| world.process(*it).is_some()).unwrap();
            world.kill(victim);
            wait_ms(4000).await;
            assert!(!world.map().is_up(victim));
        }
        world.propose(Command::Pause(true)).await.unwrap();
    });
}

#[test]
fn either_of_two_nodes_can_be_removed() {
    for is_leader in [false, true] {
        simulate(0, async |world| {
            let (ids, leader) = (world.form(2, 2).await, world.any_state().leader.unwrap());
            let node = *ids.iter().find(|it| (**it == leader) == is_leader).unwrap();
            world.propose(Command::Drain { node, is_draining: true }).await.unwrap();
            world.remove(node).await;
            world
                .until("the other leads", || world.any_state().leader == Some(world.ids()[0]))
                .await;
            world.propose(Command::Pause(true)).await.unwrap();
        });
    }
}

#[test]
fn a_leader_that_stops_passes_everything_on_first() {
    simulate(0, async |world| {
        let (ids, leader) = (world.form(3, 3).await, world.any_state().leader.unwrap());
        let (start, process) = (Instant::now(), world.start(leader));
        let stays_listed_for_clients = async {
            wait_ms(1000).await;
            assert_eq!(world.map().count_shards(|it| it.master == leader), 0);
            assert!(world.map().is_up(leader));
        };
        tokio::join!(process.cluster.control.leave(), stays_listed_for_clients);
        assert!(start.elapsed() < Duration::from_secs(2), "{:?}", start.elapsed());
        assert!(!world.map().is_up(leader));
        wait_ms(200).await;
        assert!(ids.iter().all(|id| world.state(*id).leader.is_some_and(|it| it != leader)));
    });
}

#[test]
fn all_but_one_seed_may_move_at_once() {
    simulate(0, async |world| {
        let ids = world.form(1, 5).await;
        ids.iter().for_each(|id| world.kill(*id));
        ids[1..].iter().for_each(|id| world.edit(*id, |it| it.address = address_of(100 + id.0)));
        ids.iter().for_each(|id| drop(world.start(*id)));
        world.settle().await;
        let asker = world.start(ids[1]);
        let answer = asker.cluster.control.ask(ids[2], Question::Traffic).await;
        assert!(matches!(answer, Ok(Answer::Traffic(_))));
    });
}

#[test]
fn a_wrong_clock_raises_an_alarm_and_expires_nothing() {
    simulate(0, async |world| {
        let (ids, clients) = (world.form(3, 3).await, Clients::new(world));
        for (skew_ms, restarted) in
            [(8760 * HOUR_MS, 1), (8760 * HOUR_MS, 3), (-HOUR_MS, 1), (-HOUR_MS, 3)]
        {
            clients.write_all().await;
            world.edit(ids[0], |it| it.skew_ms = skew_ms);
            ids[..restarted].iter().for_each(|id| world.kill(*id));
            ids.iter().for_each(|id| drop(world.start(*id)));
            world.settle().await;
            wait_ms(200).await;
            assert!(world.state(ids[0]).clock_alarm_ms.unwrap().abs_diff(skew_ms) < 100);
            assert_eq!(world.state(ids[1]).clock_alarm_ms, None);
            clients.check().await;
        }
    });
}

#[test]
fn a_long_gap_that_one_clock_shows_waits_for_the_operator() {
    simulate(0, async |world| {
        let (first, clients) = (world.form(1, 1).await[0], Clients::new(world));
        clients.write_all().await;
        wait_ms(6000).await;
        world.kill(first);
        world.edit(first, |it| it.skew_ms = 100 * HOUR_MS);
        let [process, second] = [first, world.add()].map(|id| world.start(id));
        world.settle().await;
        clients.check().await;
        assert!(world.state(first).clock_alarm_ms.is_some());

        process.cluster.control.confirm_time().await.unwrap();
        wait_ms(500).await;
        assert_eq!(world.state(first).clock_alarm_ms, None);
        assert!(second.namespace().unwrap().now_ms() > world.now_ms() + 99 * HOUR_MS as u64);
    });
}

#[test]
fn survivors_recover_from_a_lost_majority_and_the_lost_stay_out() {
    simulate(0, async |world| {
        world.pattern.borrow_mut().namespace.replication_factor = 4;
        let (ids, clients) = (world.form(3, 5).await, Clients::new(world));
        clients.write_all().await;
        let (first, second, lost) = (ids[0], ids[4], &ids[1..4]);
        ids[..4].iter().for_each(|id| world.cut_power(*id));

        let recovery = Recovery::read(world.machine(first).state, first).unwrap();
        let nothing = Loss { namespace: "test".into(), shards: 8, outdated: 0, emptied: 0 };
        assert_eq!(recovery.losses(lost).unwrap(), [nothing]);
        assert!(recovery.losses(&ids[1..]).unwrap()[0].emptied > 0);
        assert!(recovery.losses(&ids).is_err());
        recovery.abandon(lost).unwrap();
        world.start(first);
        assert!(world.failure_of(second).await.contains("start this one again"));
        world.start(second);

        lost.iter().for_each(|id| drop(world.start(*id)));
        for id in lost {
            assert!(world.failure_of(*id).await.contains("recovered without this node"));
            world.scrap(*id);
        }
        world.start(world.add());
        world.settle().await;
        clients.check().await;
    });
}

#[test]
#[ignore = "it takes minutes"]
fn a_hundred_nodes_have_a_balanced_map() {
    const SECONDS: u64 = 5;
    simulate(0, async |world| {
        world.pattern.borrow_mut().shards = 4096;
        let (ids, map) = (world.form(3, 100).await, world.map());
        for id in &ids {
            let masters = map.count_shards(|it| it.master == *id);
            let copies = map.count_shards(|it| it.standing(*id).is_some());
            assert!(
                (40..=41).contains(&masters) && (81..=82).contains(&copies),
                "{masters} {copies}"
            );
        }

        let sent = || ids.iter().map(|id| world.state(*id).traffic).collect::<Vec<_>>();
        let before = sent();
        wait_ms(SECONDS * 1000).await;
        let rates = sent().into_iter().zip(before).map(|(now, then)| {
            let (bytes, messages) =
                (now.sent_bytes - then.sent_bytes, now.sent_messages - then.sent_messages);
            (bytes / SECONDS, messages / SECONDS)
        });
        let mut rates: Vec<_> = rates.collect();
        rates.sort_unstable();
        println!("bytes and messages a second: median {:?}, most {:?}", rates[50], rates[99]);
        assert!(rates[99].0 < 250_000);
    });
}
