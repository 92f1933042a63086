//! Printing the settings in force, as a file that reads back the same.

use std::fmt::{self, Display, Formatter};

use super::Config;
use super::settings::{NAMESPACE, NETWORK, SERVICE, Setting};

impl Display for Config {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "[service]")?;
        show_table(f, SERVICE, &self.service)?;
        writeln!(f, "\n[network]")?;
        show_table(f, NETWORK, &self.network)?;
        for namespace in &self.namespaces {
            writeln!(f, "\n[namespace.{}]", namespace.name)?;
            show_table(f, NAMESPACE, namespace)?;
        }
        Ok(())
    }
}

fn show_table<T>(f: &mut Formatter<'_>, settings: &[Setting<T>], source: &T) -> fmt::Result {
    for setting in settings {
        if let Some(value) = (setting.show)(source) {
            writeln!(f, "{} = {value}", setting.key)?;
        }
    }
    Ok(())
}
