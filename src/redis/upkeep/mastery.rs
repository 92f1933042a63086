//! What a change of master means for those who only wait or listen.

use std::time::Duration;

use tokio::time::timeout;

use crate::cluster::Cluster;
use crate::config::RedisMode;
use crate::engine::Worker;
use crate::redis::Service;
use crate::redis::client::Signals;
use crate::redis::keyspace::HashSlot;
use crate::redis::placement::{Member, Placement};
use crate::redis::pubsub::Topic;

/// A lease ends without a new map.
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

/// Never ends.
pub async fn follow(service: &Service, cluster: &Cluster, worker: &Worker) {
    let (namespace, mut maps) = (service.namespace(), cluster.watch());
    let (mut master, mut version) = (None, 0);
    loop {
        let placement = service.placement();
        service.shared.displace_waiters(service, &placement);
        if std::mem::replace(&mut version, placement.version()) != version {
            match service.mode {
                RedisMode::Standalone => announce_switch(service, &placement, &mut master),
                RedisMode::Cluster => {
                    let has_moved =
                        |name: &[u8]| !placement.is_mine(HashSlot::of(name).partition());
                    service.pubsub.signal(Topic::Shard, has_moved, Signals::SLOT_MOVED);
                }
                RedisMode::Proxy => {}
            }
        }
        if namespace.serves(0) {
            // So that upkeep need not wait for a request, which would meet any error too.
            let _ = service.shared.spaces.refresh(namespace, worker).await;
        }
        drop(timeout(BETWEEN_LOOKS, maps.changed()).await);
    }
}

/// Tells this node's own subscribers, as a Sentinel does.
fn announce_switch(service: &Service, placement: &Placement<'_>, known: &mut Option<Member>) {
    let Some(new) = placement.master(0).and_then(|node| placement.member(node)) else { return };
    if let Some(old) = known.replace(new.clone()).filter(|old| old.address() != new.address()) {
        let name = service.namespace().name();
        let text = format!("{name} {} {} {} {}", old.host, old.port, new.host, new.port);
        service.pubsub.publish_here(b"+switch-master", text.as_bytes(), false, &[]);
    }
}
