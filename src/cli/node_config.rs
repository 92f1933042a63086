//! What the subcommands that act as a node share: its configuration and its log.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

use crate::config::{Config, ConfigError, LogFormat, Namespace, Source};

#[derive(clap::Args)]
pub struct NodeConfig {
    /// The configuration file [default: loopback only, with data under ./drumlin-data]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl NodeConfig {
    pub fn load(&self) -> Result<Config, ConfigError> {
        self.source().load()
    }

    pub fn source(&self) -> Source {
        Source { file: self.config.clone(), threads: None }
    }
}

/// The namespace that `--namespace` names, or all of them.
pub fn named<'a>(config: &'a Config, name: Option<&str>) -> anyhow::Result<Vec<&'a Namespace>> {
    match name {
        None => Ok(config.namespaces.iter().collect()),
        Some(name) => Ok(vec![config.namespace(name).ok_or_else(|| which_namespace(config))?]),
    }
}

pub fn which_namespace(config: &Config) -> anyhow::Error {
    let names: Vec<_> = config.namespaces.iter().map(|each| each.name.as_str()).collect();
    anyhow::anyhow!("give --namespace one of these: {}", names.join(", "))
}

/// Logs to standard error, at the level that `DRUMLIN_LOG` gives.
pub fn start_logging(config: &Config) {
    let filter = EnvFilter::builder()
        .with_default_directive(LevelFilter::INFO.into())
        .with_env_var("DRUMLIN_LOG")
        .from_env_lossy();
    // openraft logs every unanswered call. The control plane says what matters of them.
    let filter = match filter.to_string().contains("openraft") {
        true => filter,
        false => filter.add_directive("openraft=off".parse().expect("it is a directive")),
    };
    // A log that cannot be written must not stop the node.
    let log = tracing_subscriber::fmt().log_internal_errors(false);
    let log = log.with_env_filter(filter).with_writer(io::stderr).with_target(false);
    match config.service.log_format {
        LogFormat::Text => log.with_ansi(io::stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).init(),
    }
}
