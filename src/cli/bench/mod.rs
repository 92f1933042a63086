//! `drumlin bench`: loads a server, checks what it answers, and reports throughput and latency.
//!
//! Each `worker` thread has its own runtime and its share of the connections. The main thread only
//! follows the cluster, draws progress and waits for Ctrl-C. The protocols are confined to
//! `aerospike` and `redis`; the rest deals in the requests and outcomes of `request`.

mod aerospike;
mod client;
mod counters;
mod inbox;
mod options;
mod pacer;
mod phase;
mod redis;
mod report;
mod request;
mod tally;
mod value;
mod worker;
mod workload;

use std::io::{self, Write};

use anyhow::ensure;
use tokio::runtime::{Builder, Runtime};
use tokio_util::sync::CancellationToken;

use self::client::Server;
pub use self::options::Arguments;
use self::phase::Phase;
use self::report::Report;
use self::workload::Workload;

pub fn run(arguments: Arguments) -> anyhow::Result<()> {
    arguments.check()?;
    let report = new_runtime()?.block_on(measure(&arguments))?;
    if arguments.json {
        writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&report)?)?;
    } else {
        write!(io::stdout(), "{report}")?;
    }
    ensure!(report.problems.is_empty(), report.problems.join("; "));
    Ok(())
}

fn new_runtime() -> io::Result<Runtime> {
    Builder::new_current_thread().enable_all().build()
}

async fn measure(arguments: &Arguments) -> anyhow::Result<Report> {
    let server = Server::find(arguments).await?;
    let interrupted = watch_for_interrupt();
    let run_phase = |workload| Phase::run(workload, arguments, &server, &interrupted);
    let mut report = Report::new(arguments, server.node_count());

    if arguments.increment {
        let mut reader = server.connect().await?;
        let before = counters::read(&mut reader, arguments.keys).await?;
        let phase = run_phase(Workload::increment(arguments)?).await?;
        report.add_run(&phase);
        let after = counters::read(&mut reader, arguments.keys).await;
        report.add_counters(after.map(|after| counters::check(&before, &after, &phase.tally)));
        return Ok(report);
    }
    if arguments.load {
        report.add_load(&run_phase(Workload::load(arguments)).await?);
    }
    if report.problems.is_empty() && !arguments.duration.is_zero() {
        report.add_run(&run_phase(Workload::mix(arguments)?).await?);
    }
    Ok(report)
}

/// The first Ctrl-C ends the run early, with its report. A second gives up on the report.
fn watch_for_interrupt() -> CancellationToken {
    let interrupted = CancellationToken::new();
    let token = interrupted.clone();
    tokio::spawn(async move {
        while tokio::signal::ctrl_c().await.is_ok() {
            if token.is_cancelled() {
                std::process::exit(130);
            }
            token.cancel();
        }
    });
    interrupted
}
