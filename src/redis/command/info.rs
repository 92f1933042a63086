//! INFO. Fields keep Redis's names where the meaning is the same, and are otherwise left out.

use std::fmt::{Display, Write};

use rustix::param::{clock_ticks_per_second, page_size};

use super::arguments::is;
use super::roles::Roles;
use super::{Call, Command, Keys, command, table};
use crate::config::RedisMode;
use crate::engine::SetUsage;
use crate::redis::keyspace::set_of;
use crate::redis::pubsub::Topic;
use crate::redis::statistics::{Figure, Usage};
use crate::redis::{Result, Service, VERSION};

pub const COMMANDS: &[Command] = &[command!("info", -1, LOADING | STALE, Keys::None, info)];

type Section = fn(&mut Report, &Call<'_>);

/// Each after its heading, and whether a plain INFO has it.
const SECTIONS: &[(&str, bool, Section)] = &[
    ("Server", true, server),
    ("Clients", true, clients),
    ("Memory", true, memory),
    ("Persistence", true, persistence),
    ("Stats", true, stats),
    ("Replication", true, replication),
    ("CPU", true, cpu),
    ("Commandstats", false, commands),
    ("Errorstats", true, errors),
    ("Cluster", true, cluster),
    ("Keyspace", true, keyspace),
];

struct Report(String);

impl Report {
    fn add(&mut self, name: impl Display, value: impl Display) {
        write!(self.0, "{name}:{value}\r\n").expect("a string takes any write");
    }

    fn add_bytes(&mut self, name: &str, bytes: u64) {
        let units = [(40, "T"), (30, "G"), (20, "M"), (10, "K")];
        let human = match units.into_iter().find(|(bits, _)| bytes >> bits > 0) {
            Some((bits, unit)) => format!("{:.2}{unit}", bytes as f64 / (1u64 << bits) as f64),
            None => format!("{bytes}B"),
        };
        self.add(name, bytes);
        self.add(format_args!("{name}_human"), human);
    }
}

async fn info(call: &mut Call<'_>) -> Result<()> {
    let asks = |word: &str| call.args[1..].iter().any(|argument| is(argument, word));
    let (wants_all, wants_usual) =
        (asks("all") || asks("everything"), asks("default") || call.args.len() == 1);
    let mut report = Report(String::new());
    for &(heading, is_usual, write) in SECTIONS {
        if wants_all || wants_usual && is_usual || asks(heading) {
            let gap = if report.0.is_empty() { "" } else { "\r\n" };
            report.0.extend([gap, "# ", heading, "\r\n"]);
            write(&mut report, call);
        }
    }
    call.reply.verbatim(report.0.as_bytes());
    Ok(())
}

fn server(report: &mut Report, Call { service, client, .. }: &Call<'_>) {
    let seconds = service.uptime.seconds();
    report.add("redis_version", VERSION);
    report.add("drumlin_version", env!("CARGO_PKG_VERSION"));
    report.add("drumlin_namespace", service.namespace().name());
    report.add("redis_mode", service.mode_name());
    report.add("os", format_args!("Linux {}", std::env::consts::ARCH));
    report.add("arch_bits", usize::BITS);
    report.add("process_id", std::process::id());
    report.add("run_id", &service.run_id);
    report.add("tcp_port", client.peer.local_address.port());
    report.add("uptime_in_seconds", seconds);
    report.add("uptime_in_days", seconds / 86_400);
}

fn clients(report: &mut Report, Call { service, .. }: &Call<'_>) {
    let peers = service.clients.all();
    let subscribers = peers.iter().filter(|peer| peer.profile.lock().is_subscriber());
    report.add("connected_clients", peers.len());
    report.add("maxclients", service.settings.max_clients());
    report.add("blocked_clients", service.shared.blocked_clients());
    report.add("pubsub_clients", subscribers.count());
    report.add("watching_clients", service.shared.watching_clients());
}

fn memory(report: &mut Report, Call { service, .. }: &Call<'_>) {
    let namespace = service.namespace();
    let store = namespace.statistics();
    let (scripts, script_bytes) = service.scripts.cache.size();
    if let Some(process) = Process::measure() {
        report.add_bytes("used_memory", process.resident_bytes);
        report.add_bytes("used_memory_rss", process.resident_bytes);
    }
    report.add_bytes("used_memory_index", store.index_bytes);
    report.add_bytes("used_memory_cache", store.cache_bytes);
    report.add_bytes("used_memory_scripts", script_bytes as u64);
    report.add("number_of_cached_scripts", scripts);
    report.add_bytes("maxmemory", 0);
    report.add("maxmemory_policy", namespace.config().eviction_name());
    report.add("mem_allocator", "mimalloc");
}

fn persistence(report: &mut Report, Call { service, .. }: &Call<'_>) {
    let namespace = service.namespace();
    let store = namespace.statistics();
    report.add("loading", 0);
    report.add("rdb_changes_since_last_save", service.shared.figures(namespace).changes);
    report.add("rdb_bgsave_in_progress", 0);
    report.add("aof_enabled", u8::from(!namespace.config().storage.is_memory()));
    report.add("aof_rewrite_in_progress", 0);
    report.add("aof_last_write_status", if store.has_failed { "err" } else { "ok" });
    report.add_bytes("storage_used", store.used_bytes);
    report.add_bytes("storage_total", store.total_bytes);
    report.add("storage_written_bytes", store.totals.written_bytes);
    report.add("storage_flushes", store.totals.flushes);
    report.add("storage_stop_writes", u8::from(store.stop_writes));
}

fn stats(report: &mut Report, Call { service, .. }: &Call<'_>) {
    let totals = service.statistics.totals();
    report.add("total_connections_received", totals.of(Figure::Connections));
    report.add("total_commands_processed", totals.commands());
    report.add("instantaneous_ops_per_sec", service.uptime.commands_per_second());
    report.add("total_net_input_bytes", totals.of(Figure::InputBytes));
    report.add("total_net_output_bytes", totals.of(Figure::OutputBytes));
    report.add("rejected_connections", service.statistics.rejected_connections());
    let names = ["expired_keys", "evicted_keys", "keyspace_hits", "keyspace_misses"];
    names.iter().zip(service.key_events()).for_each(|(name, count)| report.add(name, count));
    report.add("evicted_scripts", service.scripts.cache.evictions());
    report.add("pubsub_channels", service.pubsub.count(Topic::Channel));
    report.add("pubsub_patterns", service.pubsub.count(Topic::Pattern));
    report.add("pubsubshard_channels", service.pubsub.count(Topic::Shard));
    report.add("total_forks", 0);
    report.add("total_error_replies", totals.of(Figure::ErrorReplies));
    report.add("client_query_buffer_limit_disconnections", totals.of(Figure::InputOverflows));
    report.add("client_output_buffer_limit_disconnections", totals.of(Figure::OutputOverflows));
}

fn replication(report: &mut Report, call: &Call<'_>) {
    let (roles, is_master) = (Roles::of(call), call.service.is_master());
    report.add("role", if is_master { "master" } else { "slave" });
    if let Some(Roles { master, .. }) = roles.as_ref().filter(|_| !is_master) {
        report.add("master_host", &master.host);
        report.add("master_port", master.port);
        report.add("master_link_status", if master.is_up { "up" } else { "down" });
    }
    let replicas = || roles.iter().filter(|_| is_master).flat_map(Roles::replicas);
    report.add("connected_slaves", replicas().count());
    for (number, replica) in replicas().enumerate() {
        let (host, port) = (&replica.host, replica.port);
        report.add(
            format_args!("slave{number}"),
            format_args!("ip={host},port={port},state=online,offset=0,lag=0"),
        );
    }
}

fn cluster(report: &mut Report, Call { service, .. }: &Call<'_>) {
    report.add("cluster_enabled", u8::from(service.mode == RedisMode::Cluster));
}

fn cpu(report: &mut Report, _: &Call<'_>) {
    if let Some(process) = Process::measure() {
        report.add("used_cpu_sys", format_args!("{:.6}", process.system_seconds));
        report.add("used_cpu_user", format_args!("{:.6}", process.user_seconds));
    }
}

fn commands(report: &mut Report, Call { service, .. }: &Call<'_>) {
    let totals = service.statistics.totals();
    for command in table::all() {
        let [calls, nanoseconds, rejected, failed] =
            [Usage::Calls, Usage::Nanoseconds, Usage::Rejected, Usage::Failed]
                .map(|usage| totals.usage(command, usage));
        if calls + rejected > 0 {
            let (micros, each) = (nanoseconds / 1000, (nanoseconds / calls.max(1)) as f64 / 1e3);
            report.add(
                format_args!("cmdstat_{}", command.name),
                format_args!(
                    "calls={calls},usec={micros},usec_per_call={each:.2},\
                     rejected_calls={rejected},failed_calls={failed}"
                ),
            );
        }
    }
}

fn errors(report: &mut Report, Call { service, .. }: &Call<'_>) {
    for (code, count) in service.statistics.errors() {
        report.add(format_args!("errorstat_{code}"), format_args!("count={count}"));
    }
}

fn keyspace(report: &mut Report, Call { service, .. }: &Call<'_>) {
    let databases = mastered_keys(service);
    for (number, usage) in databases.iter().enumerate().filter(|(_, usage)| usage.objects > 0) {
        let (keys, expires) = (usage.objects, usage.expiring);
        // Redis too gives 0 for an average that it has not estimated.
        report.add(
            format_args!("db{number}"),
            format_args!("keys={keys},expires={expires},avg_ttl=0"),
        );
    }
}

/// For each database, the keys that this node is master of.
fn mastered_keys(service: &Service) -> Vec<SetUsage> {
    let store = service.namespace().store();
    if service.is_spread() {
        let each = service.placement().mine().into_iter().map(|it| store.keys_in(it.into()));
        let add = |sum: SetUsage, more: SetUsage| SetUsage {
            objects: sum.objects + more.objects,
            expiring: sum.expiring + more.expiring,
        };
        return Vec::from_iter(each.reduce(add));
    }
    let spaces = service.is_master().then(|| service.shared.spaces.table());
    spaces.iter().flatten().map(|space| store.set_usage(&set_of(*space))).collect()
}

/// The whole node, with all its namespaces.
struct Process {
    user_seconds: f64,
    system_seconds: f64,
    resident_bytes: u64,
}

impl Process {
    fn measure() -> Option<Self> {
        let status = std::fs::read_to_string("/proc/self/stat").ok()?;
        // Numbered as in proc(5). The second is the program's name, which may hold spaces.
        let (_, from_third) = status.rsplit_once(") ")?;
        let field = |number: usize| from_third.split(' ').nth(number - 3)?.parse::<u64>().ok();
        let seconds = |ticks| ticks as f64 / clock_ticks_per_second() as f64;
        Some(Self {
            user_seconds: seconds(field(14)?),
            system_seconds: seconds(field(15)?),
            resident_bytes: field(24)? * page_size() as u64,
        })
    }
}
