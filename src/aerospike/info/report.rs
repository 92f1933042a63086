//! Statistics under Aerospike's names. A figure that Drumlin does not measure is left out.

use std::fmt::Display;
use std::num::NonZeroU32;
use std::sync::atomic::Ordering;

use percent_encoding::percent_decode_str;

use super::escape;
use super::share::{Membership, Objects, Share};
use crate::aerospike::Service;
use crate::engine::{Namespace, SetStatistics};

/// A set may have any name, and must not be able to end its own entry or start another.
const SEPARATORS: &[u8] = b":;=%";

pub fn node(service: &Service) -> String {
    let objects: u64 = service.namespaces().map(|(it, _)| it.statistics().objects).sum();
    let cluster = Membership::of(service);
    pairs(&[
        ("cluster_size", &cluster.size),
        ("cluster_key", &format_args!("{:X}", cluster.key)),
        ("cluster_integrity", &cluster.has_integrity),
        ("migrate_partitions_remaining", &cluster.migrations),
        ("uptime", &service.started.elapsed().as_secs()),
        ("objects", &objects),
        ("client_connections", &service.node.connections.load(Ordering::Relaxed)),
    ])
}

pub fn namespace(service: &Service, name: &str) -> String {
    let Some((namespace, commands)) = service.namespace(name.as_bytes()) else {
        return "type=unknown".into();
    };
    let (store, config) = (namespace.statistics(), namespace.config());
    let (reads, writes, deletes) = (&commands.reads, &commands.writes, &commands.deletes);
    let percent = |bytes: u64| bytes * 100 / store.total_bytes.max(1);
    let share = Share::of(service, name);
    let objects = match &service.cluster {
        Some(cluster) => Objects::count(cluster, namespace),
        None => Objects { master: store.objects, ..Objects::default() },
    };
    pairs(&[
        ("ns_cluster_size", &share.nodes),
        ("effective_replication_factor", &share.replication_factor),
        ("objects", &store.objects),
        ("master_objects", &objects.master),
        ("prole_objects", &objects.replica),
        ("non_replica_objects", &objects.surplus),
        ("migrate_tx_partitions_remaining", &share.to_send),
        ("migrate_rx_partitions_remaining", &share.to_receive),
        ("unavailable_partitions", &share.unavailable),
        ("stop_writes", &store.stop_writes),
        ("index_used_bytes", &store.index_bytes),
        ("data_total_bytes", &store.total_bytes),
        ("data_used_bytes", &store.used_bytes),
        ("data_used_pct", &percent(store.used_bytes)),
        ("data_avail_pct", &percent(store.available_bytes)),
        ("data_written_bytes", &store.totals.written_bytes),
        ("data_padding_bytes", &store.totals.padding_bytes),
        ("data_flushes", &store.totals.flushes),
        ("data_damaged_reads", &store.totals.damaged_reads),
        ("data_damaged_records", &store.totals.damaged_records),
        ("data_damaged_blocks", &store.totals.damaged_blocks),
        ("data_tombstone_bytes", &store.tombstone_bytes),
        ("defrag_written_bytes", &store.totals.moved_bytes),
        ("defrag_freed_blocks", &store.totals.cleaned_blocks),
        ("devices_draining", &store.draining_devices),
        ("device_failed", &store.has_failed),
        ("index_snapshots", &store.totals.snapshots),
        ("index_snapshot_bytes", &store.totals.snapshot_bytes),
        ("cache_used_bytes", &store.cache_bytes),
        ("clock_unconfirmed_seconds", &(store.unconfirmed_gap_ms / 1000)),
        ("expired_objects", &store.totals.expired),
        ("evicted_objects", &store.evicted),
        ("client_read_success", &reads.success.total()),
        ("client_read_not_found", &reads.not_found.total()),
        ("client_read_timeout", &reads.timeout.total()),
        ("client_read_error", &reads.error.total()),
        ("client_write_success", &writes.success.total()),
        ("client_write_timeout", &writes.timeout.total()),
        ("client_write_error", &(writes.error.total() + writes.not_found.total())),
        ("client_delete_success", &deletes.success.total()),
        ("client_delete_not_found", &deletes.not_found.total()),
        ("client_delete_timeout", &deletes.timeout.total()),
        ("client_delete_error", &deletes.error.total()),
        ("client_proxy_complete", &commands.forwarded.total()),
        ("fail_key_busy", &store.key_busy),
        ("rate_limit_read_delayed", &store.read_rate.delayed),
        ("rate_limit_read_refused", &store.read_rate.refused),
        ("rate_limit_write_delayed", &store.write_rate.delayed),
        ("rate_limit_write_refused", &store.write_rate.refused),
        ("replication-factor", &config.replication_factor),
        ("default-ttl", &config.default_ttl.map_or(0, |ttl| ttl.as_secs())),
        ("max-record-size", &config.max_record_size),
        ("transaction-pending-limit", &config.transaction_pending_limit.unwrap_or(0)),
        ("read-rate-limit", &config.read_rate_limit.map_or(0, NonZeroU32::get)),
        ("write-rate-limit", &config.write_rate_limit.map_or(0, NonZeroU32::get)),
        ("storage-engine", &if config.storage.is_memory() { "memory" } else { "device" }),
        ("storage-engine.stop-writes-used-pct", &config.stop_writes_used_pct),
        ("storage-engine.defrag-lwm-pct", &config.defrag_lwm_pct),
        ("strong-consistency", &false),
    ])
}

/// Answers `sets`, `sets/NAMESPACE` and `sets/NAMESPACE/SET`.
pub fn sets(service: &Service, path: &str) -> String {
    if path.is_empty() {
        return service.namespaces().map(|(namespace, _)| every_set(namespace)).collect();
    }
    let (namespace, set) = path.split_once('/').unwrap_or((path, ""));
    let Some((namespace, _)) = service.namespace(namespace.as_bytes()) else {
        return "ns_type=unknown".into();
    };
    if set.is_empty() {
        return every_set(namespace);
    }
    let name: Vec<u8> = percent_decode_str(set).collect();
    namespace.sets().iter().filter(|set| set.name == name).map(set_figures).collect()
}

fn every_set(namespace: &Namespace) -> String {
    let describe = |set: &SetStatistics| {
        let name = escape(&set.name, SEPARATORS);
        format!("ns={}:set={name}:{}", namespace.name(), set_figures(set))
    };
    namespace.sets().iter().filter(|set| !set.name.is_empty()).map(describe).collect()
}

fn set_figures(set: &SetStatistics) -> String {
    format!("objects={}:data_used_bytes={};", set.objects, set.used_bytes)
}

fn pairs(figures: &[(&str, &dyn Display)]) -> String {
    figures.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(";")
}
