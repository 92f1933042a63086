//! `drumlin inspect`: checks a stopped node's devices, and shows how full and how sound they are.

use std::io::{self, Write};

use anyhow::ensure;
use bytesize::ByteSize;

use super::node_config::{NodeConfig, named, start_logging};
use crate::server;
use crate::storage::{DeviceReport, Harm, Inspection};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    config: NodeConfig,
    /// The namespace to inspect [default: all]
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
}

pub fn run(arguments: Arguments) -> anyhow::Result<()> {
    let config = arguments.config.load()?;
    start_logging(&config);
    let (mut out, mut unsound) = (io::stdout(), Vec::new());
    for namespace in named(&config, arguments.namespace.as_deref())? {
        let name = &namespace.name;
        let inspection = server::inspect(&config, namespace);
        match &inspection {
            Ok(Some(inspection)) => show(&mut out, name, inspection)?,
            Ok(None) => writeln!(out, "namespace {name}: nothing is stored")?,
            Err(error) => writeln!(out, "{error:#}")?,
        }
        if !inspection.is_ok_and(|it| it.is_none_or(|it| it.damage.is_empty())) {
            unsound.push(name.as_str());
        }
    }
    ensure!(unsound.is_empty(), "not sound: {}", unsound.join(", "));
    Ok(())
}

fn show(out: &mut impl Write, name: &str, inspection: &Inspection) -> io::Result<()> {
    writeln!(out, "namespace {name}: {} records", inspection.objects)?;
    for set in inspection.sets.iter().filter(|set| set.objects > 0) {
        let (name, bytes) = (set.name.escape_ascii(), ByteSize(set.used_bytes));
        writeln!(out, "  set {name}: {} records, {bytes}", set.objects)?;
    }
    inspection.devices.iter().try_for_each(|device| show_device(out, device))?;
    for damage in &inspection.damage {
        writeln!(
            out,
            "  DAMAGE in {} at byte {}: {}",
            damage.device.display(),
            damage.byte,
            damage.harm
        )?;
    }
    if inspection.damage.is_empty() {
        writeln!(out, "  no damage")?;
    } else if inspection.damage.iter().any(|damage| damage.harm == Harm::Frames) {
        writeln!(out, "  without its index snapshot, the node starts only with --accept-loss")?;
    }
    Ok(())
}

fn show_device(out: &mut impl Write, device: &DeviceReport) -> io::Result<()> {
    let DeviceReport { total_bytes, live_bytes, tombstone_bytes, free_bytes, .. } = *device;
    writeln!(out, "  {}: {}", device.path.display(), ByteSize(total_bytes))?;
    let garbage_bytes = total_bytes.saturating_sub(live_bytes + tombstone_bytes + free_bytes);
    let shares = [
        ("live", live_bytes),
        ("tombstones", tombstone_bytes),
        ("garbage", garbage_bytes),
        ("free", free_bytes),
    ];
    for (what, bytes) in shares {
        let percent = bytes as f64 * 100.0 / total_bytes as f64;
        writeln!(out, "    {what:<12}{:>11}{percent:>7.1}%", ByteSize(bytes).to_string())?;
    }
    let tenths: String = (1..=10).map(|tenth| format!("{:>7}", format!("{tenth}0%"))).collect();
    let counts: String = device.blocks_by_tenth.iter().map(|count| format!("{count:>7}")).collect();
    writeln!(out, "    live up to {tenths}\n    blocks     {counts}")?;
    if let pages @ 1.. = device.table_pages_to_repair {
        writeln!(out, "    {pages} table pages have a bad copy, which the next start repairs")?;
    }
    Ok(())
}
