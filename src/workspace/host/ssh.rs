//! A host that the user's own `ssh` reaches, with their own configuration.

use super::{Remote, quoted};
use crate::workspace::Site;
use async_trait::async_trait;

pub(super) struct Ssh {
    options: Vec<String>,
    target: String,
}

impl Ssh {
    /// `name` is `[user@]host[:port]`, with an IPv6 address in brackets if it has a port.
    pub fn new(name: &str, site: &Site) -> Self {
        let (target, port) = split(name);
        let mut options =
            vec!["ssh", "-oBatchMode=yes", "-oConnectTimeout=20", "-oServerAliveInterval=15", "-oLogLevel=ERROR"];
        // A forwarded agent's socket has a new name for each connection, so it could not be denied.
        options.extend((!site.settings.pass_env.contains_key("SSH_AUTH_SOCK")).then_some("-a"));
        options.extend(port.into_iter().flat_map(|port| ["-p", port]));
        options.extend(site.settings.worker.ssh_config.iter().flat_map(|file| ["-F", file]));
        Self { options: options.into_iter().map(String::from).collect(), target }
    }

    fn with(&self, terminal: &str, script: &str) -> Vec<String> {
        let last = [terminal.into(), "--".into(), self.target.clone(), quoted(["sh", "-c", script])];
        [&self.options[..], &last].concat()
    }
}

#[async_trait]
impl Remote for Ssh {
    fn line(&self, script: &str) -> Vec<String> {
        self.with("-T", script)
    }

    fn line_in_terminal(&self, script: &str) -> Vec<String> {
        self.with("-t", script)
    }
}

fn split(name: &str) -> (String, Option<&str>) {
    let is_port =
        |(host, port): &(&str, &str)| port.parse::<u16>().is_ok() && (host.ends_with(']') || !host.contains(':'));
    let (target, port) = name.rsplit_once(':').filter(is_port).map_or((name, None), |(host, port)| (host, Some(port)));
    (target.replace(['[', ']'], ""), port)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_port_is_told_from_an_address() {
        for (name, target, port) in [
            ("build", "build", None),
            ("ana@build:2222", "ana@build", Some("2222")),
            ("fe80::1", "fe80::1", None),
            ("ana@[::1]:22", "ana@::1", Some("22")),
        ] {
            assert_eq!(super::split(name), (target.into(), port));
        }
    }
}
