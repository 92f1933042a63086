//! `drumlin check`: comparing a running cluster's copies.

use std::io::{self, Write};

use anyhow::ensure;

use super::{action, progress_bar};
use crate::admin::Client;
use crate::admin::cluster::{Check, Findings, NamespaceStatus};

/// How many shards one request covers.
const SHARDS_PER_REQUEST: u16 = 32;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    node: action::Arguments,
    /// Check only this namespace
    #[arg(long)]
    namespace: Option<String>,
    /// Make the replicas like their masters where they differ
    #[arg(long)]
    repair: bool,
}

pub fn run(Arguments { node, namespace, repair }: Arguments) -> anyhow::Result<()> {
    let client = node.client();
    let mut namespaces = client.status()?.namespaces;
    ensure!(!namespaces.is_empty(), "the node has not joined a cluster that has a namespace");
    if let Some(name) = namespace {
        namespaces.retain(|it| it.name == name);
        ensure!(!namespaces.is_empty(), "the cluster has no namespace {name:?}");
    }

    let mut all = Findings::default();
    for namespace in &namespaces {
        let findings = check(&client, namespace, repair)?;
        print(&mut io::stdout().lock(), namespace, &findings)?;
        all.add(findings);
    }
    let advice =
        if repair { "check again to see that they are mended" } else { "--repair mends them" };
    ensure!(all.differences == 0, "copies were found to differ; {advice}");
    ensure!(
        all.skipped + all.incomplete == 0,
        "not every copy could be compared; see `drumlin cluster status`"
    );
    Ok(())
}

fn check(client: &Client, namespace: &NamespaceStatus, repair: bool) -> anyhow::Result<Findings> {
    let NamespaceStatus { name, shards, .. } = namespace;
    let (bar, mut findings) = (progress_bar(name, (*shards).into()), Findings::default());
    for from in (0..*shards).step_by(SHARDS_PER_REQUEST.into()) {
        let to = from.saturating_add(SHARDS_PER_REQUEST).min(*shards);
        findings.add(client.check(&Check { namespace: name.clone(), from, to, repair })?);
        bar.set_position(to.into());
        bar.set_message(format!("{} records, {} differ", findings.records, findings.differences));
    }
    Ok(findings)
}

fn print(out: &mut impl Write, namespace: &NamespaceStatus, findings: &Findings) -> io::Result<()> {
    let NamespaceStatus { name, shards, .. } = namespace;
    let Findings { compared, records, differences, incomplete, .. } = findings;
    writeln!(
        out,
        "namespace {name}: {compared} of {shards} shards compared, {records} records, \
         {differences} differences"
    )?;
    for it in &findings.examples {
        writeln!(out, "  digest {} differs on node {}", it.digest, it.node)?;
    }
    if *incomplete > 0 {
        writeln!(out, "  {incomplete} shards have a copy that is not in sync, and was left out")?;
    }
    findings.errors.iter().try_for_each(|it| writeln!(out, "  {it}"))
}
