//! Printing the settings in force, as a file that reads back the same but for secrets.

use std::fmt::{self, Display, Formatter};

use super::Config;
use super::cluster::CLUSTER;
use super::redis::REDIS;
use super::settings::{AEROSPIKE_KEYS, NAMESPACE, NETWORK, SERVICE, Setting};

impl Display for Config {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "[service]")?;
        show_table(f, SERVICE, &self.service)?;
        writeln!(f, "\n[network]")?;
        show_table(f, NETWORK, &self.network)?;
        if let Some(cluster) = &self.cluster {
            writeln!(f, "\n[cluster]")?;
            show_table(f, CLUSTER, cluster)?;
            writeln!(f, "# secret is set, and is not shown")?;
        }
        for namespace in &self.namespaces {
            writeln!(f, "\n[namespace.{}]", namespace.name)?;
            let Some(redis) = &namespace.redis else {
                show_table(f, NAMESPACE, namespace)?;
                continue;
            };
            show_table(
                f,
                NAMESPACE.iter().filter(|it| !AEROSPIKE_KEYS.contains(&it.key)),
                namespace,
            )?;
            show_table(f, REDIS, redis)?;
            if redis.password.is_some() {
                writeln!(f, "# requirepass is set, and is not shown")?;
            }
        }
        Ok(())
    }
}

fn show_table<'a, T: 'a>(
    f: &mut Formatter<'_>,
    settings: impl IntoIterator<Item = &'a Setting<T>>,
    source: &T,
) -> fmt::Result {
    for setting in settings {
        if let Some(value) = (setting.show)(source) {
            writeln!(f, "{} = {value}", setting.key)?;
        }
    }
    Ok(())
}
