use std::fs;
use std::os::unix::fs::symlink;

use tempfile::TempDir;

use super::*;

mod cluster;

const NAMESPACE: &str = "[namespace.a]\nfiles = ['a.dat']\nfilesize = '1GiB'\n";

fn load_in(folder: &TempDir, contents: impl AsRef<[u8]>) -> Result<Config, ConfigError> {
    let file = folder.path().join("drumlin.toml");
    fs::write(&file, contents).unwrap();
    Config::load(&file)
}

fn load(contents: impl AsRef<[u8]>) -> Result<Config, ConfigError> {
    load_in(&TempDir::new().unwrap(), contents)
}

fn namespace_with(setting: &str) -> Namespace {
    load(format!("{NAMESPACE}{setting}")).unwrap().namespaces.remove(0)
}

#[track_caller]
fn assert_refused(result: Result<Config, ConfigError>, line: usize, cause: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(&format!("drumlin.toml:{line}: ")), "not line {line}: {message}");
    assert!(message.contains(cause), "{cause:?} is not in: {message}");
}

#[test]
fn an_empty_file_gives_the_defaults_beside_it() {
    let folder = TempDir::new().unwrap();
    assert_eq!(load_in(&folder, "").unwrap(), Config::default_in(folder.path()));
}

#[test]
fn the_default_namespace_follows_the_work_directory() {
    let folder = TempDir::new().unwrap();
    let config = load_in(&folder, "service.work-directory = 'state'").unwrap();
    assert_eq!(config.namespaces[0].storage.paths(), [folder.path().join("state/test.dat")]);
}

#[test]
fn every_setting_is_read_and_prints_back() {
    let folder = TempDir::new().unwrap();
    let text = "
        [service]
        work-directory = 'state'
        threads = 3
        io = 'IO_URING'
        proto-fd-max = 1_000
        log-format = 'json'
        [network]
        aerospike = '127.0.0.1:0'
        fabric = '127.0.0.1:3001'
        admin = '127.0.0.1:0'
        [namespace.z]
        flush-max-ms = 250
        filesize = '1GB'
        files = ['1.dat', './new/2.dat']
        replication-factor = 3
        default-ttl = '45d'
        durability = 'buffered'
        transaction-pending-limit = 0
        read-rate-limit = 50_000
        write-rate-limit = 'unlimited'
        max-record-size = '1 mib'
        compression = 'LZ4'
        stop-writes-used-pct = 80
        defrag-lwm-pct = 60
        defrag-rate = 'Unlimited'
        memory-limit = '2 GiB'
        cache-size = 0
        eviction = 'allkeys-lru'
        max-restart-gap = '1w'
        [namespace.a]
        files = 'a.dat'
        filesize = 67108864
        [namespace.m]
        storage = 'memory'
        data-size = '64MiB'";
    let at = |name| folder.path().join(name);
    let any_port = "127.0.0.1:0".parse().unwrap();
    let expected = Config {
        cluster: None,
        service: Service {
            work_directory: at("state"),
            threads: NonZeroUsize::new(3),
            io: IoMode::IoUring,
            proto_fd_max: 1000,
            log_format: LogFormat::Json,
        },
        network: Network { aerospike: any_port, admin: any_port, ..Config::default().network },
        namespaces: vec![
            Namespace {
                name: "z".to_owned(),
                storage: Storage::Files {
                    paths: vec![at("1.dat"), at("new/2.dat")],
                    size: 1_000_000_000,
                },
                replication_factor: 3,
                min_in_sync: 1,
                default_ttl: Some(Duration::from_secs(45 * 86_400)),
                durability: Durability::Buffered { flush_max: Duration::from_millis(250) },
                transaction_pending_limit: None,
                read_rate_limit: NonZeroU32::new(50_000),
                write_rate_limit: None,
                max_record_size: 1 << 20,
                compression: Some(Codec::Lz4),
                stop_writes_used_pct: 80,
                defrag_lwm_pct: 60,
                defrag_rate: None,
                memory_limit: Some(2 << 30),
                cache_size: 0,
                eviction: Some(Eviction { only_volatile: false, order: EvictionOrder::Lru }),
                max_restart_gap: Duration::from_secs(7 * 86_400),
                redis: None,
            },
            Namespace::new("a", Storage::Files { paths: vec![at("a.dat")], size: 64 << 20 }),
            Namespace {
                durability: Durability::Buffered { flush_max: Duration::from_millis(100) },
                cache_size: 0,
                ..Namespace::new("m", Storage::Memory { size: 64 << 20 })
            },
        ],
    };
    assert_eq!(load_in(&folder, text).unwrap(), expected);
    assert_eq!(load_in(&folder, expected.to_string()).unwrap(), expected);
    let from_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(load_in(&folder, from_windows).unwrap(), expected);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1, "loading made a file");
}

#[test]
fn units_allow_any_case_and_spacing() {
    for text in ["2GiB", "2gib", "2 GIB", " 2Gi ", "2048MiB", "2147483648", "2147483648 b"] {
        assert_eq!(parse_size(text), Ok(2 << 30), "{text}");
    }
    assert_eq!(parse_size("1.5 GB"), Ok(1_500_000_000));
    for text in ["5400", "'5400'", "'90m'", "'90 MIN'", "'1H 30m'", "' 1.5 hours '"] {
        let ttl = namespace_with(&format!("default-ttl = {text}")).default_ttl;
        assert_eq!(ttl, Some(Duration::from_secs(5400)), "{text}");
    }
    for text in ["0", "'0s'", "'Never'"] {
        assert_eq!(namespace_with(&format!("default-ttl = {text}")).default_ttl, None, "{text}");
    }
    assert!(namespace_with("default-ttl = '10y'").default_ttl.is_some());
}

#[test]
fn a_mistake_in_a_namespace_names_its_line_and_cause() {
    for (setting, cause) in [
        ("default_ttl = 1", "did you mean `default-ttl`?"),
        ("ttl = 1", "did you mean `default-ttl`?"),
        ("file = 'b'", "did you mean `files`?"),
        ("device = 'b'", "did you mean `devices`?"),
        ("threads = 1", "`threads` belongs under [service]"),
        ("colour = 1", "expected one of devices, files,"),
        ("redis = 6379", "an IP address and a port"),
        (
            "redis = '127.0.0.1:3000'",
            "`network.aerospike` (127.0.0.1:3000) and `namespace.a.redis`",
        ),
        ("requirepass = 'x'", "applies only with `redis"),
        ("min-in-sync = 3", "is above `replication-factor` (2)"),
        ("[netwrok]", "did you mean `network`?"),
        ("default-ttl = '30M'", "write \"30min\" or \"30months\""),
        ("default-ttl = '11y'", "ten years"),
        ("default-ttl = '1500ms'", "whole number of seconds"),
        ("default-ttl = -1", "found -1 (\"never\" is allowed too)"),
        ("default-ttl =\u{a0}1", "in: default-ttl =<U+00A0>1"),
        ("default-ttl = 30d", "not valid TOML"),
        ("filesize = '2GiB'", "duplicate key"),
        ("max-record-size = '1M'", "write \"1MiB\""),
        ("max-record-size = '1Mb'", "bits or bytes"),
        ("max-record-size = '1,5MiB'", "is not a size"),
        ("max-record-size = '9MiB'", "outside 1KiB to 8MiB"),
        ("durability = 'bufferd'", "did you mean \"buffered\"?"),
        ("flush-max-ms = 10", "only with `durability = \"buffered\"`"),
        ("write-rate-limit = 0", "found 0 (\"unlimited\" is allowed too)"),
        ("data-size = '1GiB'", "only with `storage = \"memory\"`"),
        ("replication-factor = 0", "from 1 to 255, found 0"),
        ("stop-writes-used-pct = 0.9", "from 1 to 100, found 0.9"),
    ] {
        assert_refused(load(format!("{NAMESPACE}{setting}\n")), 4, cause);
    }
}

#[test]
fn a_redis_namespace_is_read_and_prints_back_without_its_password() {
    let folder = TempDir::new().unwrap();
    let settings = "
        redis = '127.0.0.1:0'
        redis-mode = 'proxy'
        requirepass = 'hunter2'
        protected-mode = false
        notify-keyspace-events = 'Egx'
        busy-reply-threshold = 100
        script-time-limit = '2s'
        script-memory-limit = '30MiB'
        slowlog-log-slower-than = 'never'
        slowlog-max-len = 4
        client-query-buffer-limit = '5MiB'
        pubsub-buffer-limit = '6MiB'";
    let expected = Redis {
        mode: RedisMode::Proxy,
        access_address: None,
        address: "127.0.0.1:0".parse().unwrap(),
        password: Some(Password::new(b"hunter2")),
        protected_mode: false,
        keyspace_events: EventClass::KEYEVENT | EventClass::GENERIC | EventClass::EXPIRED,
        busy_reply_threshold: Duration::from_millis(100),
        script_time_limit: Duration::from_secs(2),
        script_memory_limit: 30 << 20,
        slowlog_threshold: None,
        slowlog_max_len: 4,
        query_buffer_limit: 5 << 20,
        pubsub_buffer_limit: 6 << 20,
    };
    let config = load_in(&folder, format!("{NAMESPACE}{settings}")).unwrap();
    assert_eq!(config.namespaces[0].redis.as_ref(), Some(&expected));
    let printed = load_in(&folder, config.to_string()).unwrap();
    assert_eq!(printed.namespaces[0].redis, Some(Redis { password: None, ..expected }));
    assert!(!format!("{config} {config:?}").contains("hunter2"));
}

#[test]
fn a_mistake_in_a_redis_namespace_names_its_cause_but_no_password() {
    let with = |setting| load(format!("{NAMESPACE}redis = '127.0.0.1:6379'\n{setting}\n"));
    for (setting, cause) in [
        ("redis-mode = 'clustered'", "did you mean \"cluster\"?"),
        ("default-ttl = '1d'", "does not apply to a namespace that has `redis`"),
        ("max-record-size = '1MiB'", "does not apply"),
        ("transaction-pending-limit = 5", "does not apply"),
        ("notify-keyspace-events = 'Q'", "expected letters from"),
        ("protected-mode = 'no'", "true or false"),
        ("requirepass = ''", "not empty"),
        ("requirepass = 271828", "text in quotes"),
        ("requirepass = a271828", "not valid TOML"),
        ("password = '271828'", "did you mean `requirepass`?"),
        (
            "[namespace.b]\nredis = '0.0.0.0:6379'\nfiles = 'b'\nfilesize = '1GiB'",
            "different ports",
        ),
    ] {
        assert!(!with(setting).unwrap_err().to_string().contains("271828"), "{setting}");
        assert_refused(with(setting), if setting.starts_with('[') { 6 } else { 5 }, cause);
    }
}

#[test]
fn a_mistake_elsewhere_names_its_line_and_cause() {
    for (text, line, cause) in [
        ("\nthreads = 2", 2, "`threads` belongs under [service]"),
        ("[service]\nservice-threads = 2", 2, "did you mean `threads`?"),
        ("[service]\nwork-directory = '~/data'", 2, "not expanded"),
        ("[service]\nwork-directory = 'drumlin.toml'", 2, "is not a folder"),
        ("[network]\naerospike = 3000", 2, "an IP address and a port"),
        ("[network]\naerospike = '0.0.0.0:8081'", 2, "need different ports"),
        ("[network]\n\nadmin = '127.0.0.1:3000'", 3, "need different ports"),
        ("\n[namespace]\nname = 'a'", 2, "[namespace.NAME]"),
        ("\n[[namespace]]\nname = 'a'", 2, "[namespace.NAME]"),
        ("\n[namespace.'a;b']", 2, "letters, digits"),
        ("\n[namespace.a2345678901234567890123456789012]", 2, "1 to 31"),
        ("\n[namespace.a]", 2, "has no storage"),
        ("[namespace.a]\nfiles = ['a']", 2, "needs a size"),
        ("[namespace.a]\nfiles = []", 2, "1 to 128 paths"),
        ("[namespace.a]\nfiles = ['a']\nfilesize = 64", 3, "64 bytes is outside 64MiB"),
        ("[namespace.a]\nfiles = ['a',\n'b']\nfilesize = '33TiB'", 3, "limit of 64TiB"),
        ("[namespace.a]\ndevices = ['a']\nfiles = ['b']", 3, "not both"),
        ("[namespace.a]\ndevices = ['a']\nfilesize = '1GiB'", 3, "used whole"),
        ("[namespace.a]\ndevices = ['absent']", 2, "No such file"),
        ("[namespace.a]\ndevices = ['drumlin.toml']", 2, "not a block device"),
    ] {
        assert_refused(load(text), line, cause);
    }
}

#[test]
fn a_memory_namespace_has_a_size_that_fits_and_no_device_settings() {
    for (settings, line, cause) in [
        ("", 1, "needs a size"),
        ("data-size = '64TiB'", 3, "this machine or container has"),
        ("data-size = '64MiB'\ncache-size = '63TiB'", 3, "leaving nothing for indexes"),
        ("durability = 'sync'\ndata-size = '64MiB'", 3, "`durability`: does not apply"),
        ("flush-max-ms = 5\ndata-size = '64MiB'", 3, "`flush-max-ms`: does not apply"),
        ("files = ['a']\ndata-size = '64MiB'", 3, "`files`: does not apply"),
        ("filesize = '64MiB'", 3, "memory has `data-size`"),
    ] {
        assert_refused(load(format!("[namespace.a]\nstorage = 'memory'\n{settings}")), line, cause);
    }
}

#[test]
fn a_file_path_must_be_usable_and_used_once() {
    let folder = TempDir::new().unwrap();
    symlink(".", folder.path().join("here")).unwrap();
    symlink("nowhere", folder.path().join("broken")).unwrap();
    let second = |path| {
        load_in(&folder, format!("{NAMESPACE}[namespace.b]\nfilesize = '1GiB'\nfiles = ['{path}']"))
    };
    for (path, cause) in [
        ("./a.dat", "already used by [namespace.a]"),
        ("here/a.dat", "already used by [namespace.a]"),
        ("new/../a.dat", "already used by [namespace.a]"),
        ("here", "is a folder"),
        ("drumlin-data", "needs this to be a folder"),
        ("drumlin.toml/b.dat", "Not a directory"),
        ("broken/b.dat", "broken link"),
    ] {
        assert_refused(second(path), 6, cause);
    }
    fs::write(folder.path().join("a.dat"), "").unwrap();
    fs::hard_link(folder.path().join("a.dat"), folder.path().join("b.dat")).unwrap();
    assert_refused(second("b.dat"), 6, "already used by [namespace.a]");
}

#[test]
fn a_node_has_at_most_32_namespaces() {
    let namespaces = |count| -> String {
        (0..count).map(|n| format!("namespace.n{n} = {{files='{n}', filesize='1GiB'}}\n")).collect()
    };
    assert_eq!(load(namespaces(32)).unwrap().namespaces.len(), 32);
    assert_refused(load(namespaces(33)), 33, "at most 32");
}

#[test]
fn utf16_is_named_as_the_cause() {
    for text in ["\u{feff}[service]", "[service]"] {
        let bytes: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_refused(load(bytes), 1, "UTF-16");
    }
}

#[test]
fn the_examples_are_valid_apart_from_this_machine() {
    for (text, namespace) in [
        (include_str!("../../conf/laptop.toml"), "test"),
        (include_str!("../../conf/nvme.toml"), "inbox"),
        (include_str!("../../conf/cluster/node1.toml"), "test"),
        (include_str!("../../conf/cluster/node2.toml"), "test"),
        (include_str!("../../conf/cluster/node3.toml"), "test"),
    ] {
        let (document, folder) = (load::parse(text.as_bytes()).unwrap(), Path::new("/"));
        let config = load::read(value::Value::root(&document, folder), folder).unwrap();
        assert_eq!(config.namespaces[0].name, namespace);
    }
}

#[test]
fn the_manual_lists_every_setting_under_its_table() {
    let manual = include_str!("../../docs/configuration.md");
    for (table, key) in settings::all_keys() {
        let section = manual.split("\n## ").find(|text| text.starts_with(&format!("`{table}`")));
        assert!(section.unwrap().contains(&format!("\n| `{key}` |")), "{table} {key}");
    }
}
