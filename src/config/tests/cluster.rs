use jiff::civil::time;

use super::*;

const CLUSTER: &str = "[cluster]\nname = 'a'\nseeds = '127.0.0.1:3001'\n";
const SECRET: &str = "secret = '2718281828459045'\n";

fn with(setting: &str) -> Result<Config, ConfigError> {
    load(format!("{CLUSTER}{SECRET}{setting}\n"))
}

#[test]
fn every_setting_is_read_and_prints_back_without_the_secret() {
    let folder = TempDir::new().unwrap();
    let text = "
        [network]
        fabric-access-address = '::1'
        access-address = 'DB1.example.com'
        alternate-access-address = '192.0.2.1:4000'
        [cluster]
        name = 'push'
        seeds = ['db1:3001', ' [::1]:3101 ']
        secret = '2718281828459045'
        rack-id = 7
        witness = true
        failure-timeout = '2500ms'
        repair-delay = 0
        migrate-rate = 'paused'
        repair-rate = 'unlimited'
        migrate-schedule = { '22:00-6:30' = 'unlimited', '08:00 - 22:00' = '20MiB' }";
    let config = load_in(&folder, text).unwrap();
    let cluster = config.cluster.clone().unwrap();
    let seeds = vec!["db1:3001".to_owned(), "[::1]:3101".to_owned()];
    let expected = Cluster {
        rack_id: 7,
        witness: true,
        failure_timeout: Duration::from_millis(2500),
        repair_delay: Duration::ZERO,
        migrate_rate: Some(0),
        migrate_schedule: cluster.migrate_schedule.clone(),
        repair_rate: None,
        ..Cluster::new("push", seeds, Secret(b"2718281828459045".to_vec()))
    };
    assert_eq!(cluster, expected);
    assert!(config.namespaces.is_empty());
    let at = |(hour, minute)| cluster.migrate_schedule.rate_at(time(hour, minute, 0, 0), Some(1));
    let rates = [(0, 0), (6, 29), (6, 30), (8, 0), (21, 59), (22, 0)].map(at);
    assert_eq!(rates, [None, None, Some(1), Some(20 << 20), Some(20 << 20), None]);
    let Network { fabric_access_address, access_address, alternate_access_address, .. } =
        config.network.clone();
    let told = [fabric_access_address, access_address, alternate_access_address];
    assert_eq!(
        told.map(|it| it.unwrap().or_port(9)),
        ["[::1]:9", "db1.example.com:9", "192.0.2.1:4000"]
    );
    assert!(!format!("{config} {config:?}").contains("271828"));
    assert_eq!(load_in(&folder, format!("{config}{SECRET}")).unwrap(), config);
}

#[test]
fn a_secret_file_means_the_same_from_any_editor() {
    let folder = TempDir::new().unwrap();
    let from_file = |contents: &[u8]| {
        fs::write(folder.path().join("secret"), contents).unwrap();
        load_in(&folder, format!("{CLUSTER}secret-file = 'secret'"))
    };
    for contents in ["2718281828459045", "2718281828459045\n", "\u{feff}2718281828459045\r\n"] {
        assert_eq!(from_file(contents.as_bytes()).unwrap().cluster, with("").unwrap().cluster);
    }
    let utf16: Vec<_> =
        "\u{feff}2718281828459045".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_refused(from_file(&utf16), 4, "UTF-16");
    assert_refused(from_file(b"271828182845904\n"), 4, "16 to 4096 bytes");
    assert_refused(from_file(&[b'a'; 100_000]), 4, "16 to 4096 bytes");
}

#[test]
fn a_mistake_names_its_line_and_cause_but_no_secret() {
    for (setting, cause) in [
        ("secret-file = '2718281828459045'", "cannot read the file"),
        ("secret = 2718281828459045a", "not valid TOML"),
        ("failure-timeout = 1200", "\"200ms\" to \"1m\""),
        ("migrate-rate = 0", "\"paused\" is allowed"),
        ("repair-rate = 'paused'", "is not a size"),
        ("migrate-schedule = '08:00-20:00'", "a table such as"),
        ("migrate-schedule = { '8am-8pm' = '1MiB' }", "24-hour clock"),
        ("migrate-schedule = { '08:00-08:00' = '1MiB' }", "is empty"),
        ("migrate-schedule = { '22:00-09:00' = '1MiB', '08:00-10:00' = '1MiB' }", "overlaps"),
        ("[namespace.a]\n[cluster.x]", "unknown key `x` in [cluster]"),
        ("[network]\naccess-address = '0.0.0.0'", "others can connect to"),
        ("[network]\naccess-address = '10.0.0.256'", "expected a host"),
        ("[network]\nfabric = '127.0.0.1:3000'", "different ports"),
        ("witness = true\n[namespace.a]", "has no namespaces"),
    ] {
        assert!(!with(setting).unwrap_err().to_string().contains("271828"), "{setting}");
        assert_refused(with(setting), 4 + setting.lines().count(), cause);
    }
    for (seeds, cause) in [
        ("[]", "1 to 64 seeds"),
        ("['db1']", "needs its fabric port"),
        ("'db1:3001,db2:3001'", "expected a host"),
        ("['db1:3001', 'DB1:3001']", "listed twice"),
        ("['192.0.2.1:3001']", "set `fabric` under [network]"),
    ] {
        assert_refused(load(format!("[cluster]\nname = 'a'\nseeds = {seeds}\n{SECRET}")), 3, cause);
    }
    assert_refused(load(CLUSTER), 1, "needs `secret` or `secret-file`");
    assert_refused(load(format!("[cluster]\n{SECRET}")), 1, "needs `name`");
}

#[test]
fn a_reload_changes_rates_but_not_what_the_cluster_knows_a_node_by() {
    let folder = TempDir::new().unwrap();
    let read = |text: &str| load_in(&folder, text).unwrap();
    let running = format!("{CLUSTER}{SECRET}");
    let plan = |wanted: &str| Plan::between(&read(&running), &read(wanted));
    let slower = plan(&format!("{running}migrate-schedule = {{ '00:00-24:00' = 'paused' }}"));
    let change = "[cluster] migrate-schedule: {} -> { \"00:00-24:00\" = \"paused\" }";
    assert_eq!(slower.unwrap().describe(), [change]);
    for (wanted, cause) in [
        (String::new(), "[cluster] removed"),
        (running.replace("9045", "9046"), "[cluster] secret"),
        (format!("{running}rack-id = 1"), "rack-id: 0 -> 1"),
    ] {
        assert!(plan(&wanted).unwrap_err().to_string().ends_with(cause), "{cause}");
    }
}
