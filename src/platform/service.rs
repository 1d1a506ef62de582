//! `downbeat run` as a user's service, under systemd or launchd.

use std::path::{Path, PathBuf};

const LABEL: &str = "dev.downbeat";

pub struct Service {
    pub command: Vec<String>,
    pub folder: String,
    pub env: Vec<(String, String)>,
}

#[derive(Clone, Copy)]
pub enum Manager {
    Systemd,
    Launchd,
}

impl Manager {
    pub fn here() -> Self {
        if super::IS_LINUX { Self::Systemd } else { Self::Launchd }
    }

    pub fn file(self, home: &Path) -> PathBuf {
        let config = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        match self {
            Self::Systemd => config.unwrap_or(home.join(".config")).join("systemd/user/downbeat.service"),
            Self::Launchd => home.join(format!("Library/LaunchAgents/{LABEL}.plist")),
        }
    }

    /// Ends the service, and keeps it from starting by itself.
    pub fn stop(self) -> String {
        match self {
            Self::Systemd => "systemctl --user disable --now downbeat".into(),
            Self::Launchd => format!("launchctl bootout gui/$(id -u)/{LABEL}"),
        }
    }

    /// A script that takes the service's file as `$0`.
    pub fn start(self) -> &'static str {
        match self {
            Self::Systemd => "systemctl --user daemon-reload && systemctl --user enable --now downbeat",
            Self::Launchd => "launchctl bootstrap gui/$(id -u) \"$0\"",
        }
    }

    pub fn advice(self) -> &'static str {
        match self {
            Self::Systemd => "To keep it running while you are logged out, run `loginctl enable-linger`.",
            Self::Launchd => "It runs whenever you are logged in.",
        }
    }

    pub fn definition(self, service: &Service) -> String {
        match self {
            Self::Systemd => unit(service),
            Self::Launchd => property_list(service),
        }
    }
}

fn unit(service: &Service) -> String {
    let quoted = |text: &str| {
        format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace('%', "%%"))
    };
    let command: Vec<String> = service.command.iter().map(|word| quoted(word).replace('$', "$$")).collect();
    let env: String = service
        .env
        .iter()
        .map(|(name, value)| format!("Environment={}\n", quoted(&format!("{name}={value}"))))
        .collect();
    // `mixed` lets Downbeat end its agents itself, in good order.
    format!(
        "[Unit]\nDescription=Downbeat\n\n[Service]\nExecStart={}\nWorkingDirectory={}\n{env}Restart=on-failure\nRestartSec=30\nKillMode=mixed\n\n[Install]\nWantedBy=default.target\n",
        command.join(" "),
        service.folder.replace('%', "%%"),
    )
}

fn property_list(service: &Service) -> String {
    let string = |text: &str| {
        format!("<string>{}</string>", text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
    };
    let command: String = service.command.iter().map(|word| string(word)).collect();
    let env: String = service.env.iter().map(|(name, value)| format!("<key>{name}</key>{}", string(value))).collect();
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0"><dict>
<key>Label</key><string>{LABEL}</string>
<key>ProgramArguments</key><array>{command}</array>
<key>WorkingDirectory</key>{}
<key>EnvironmentVariables</key><dict>{env}</dict>
<key>RunAtLoad</key><true/>
<key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
<key>ThrottleInterval</key><integer>30</integer>
</dict></plist>
"#,
        string(&service.folder)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_paths_stay_paths_for_both_managers() {
        let odd = r#"/a "b" 5% $c & <d>"#.to_owned();
        let service =
            Service { command: vec![odd.clone(), "run".into()], folder: odd.clone(), env: vec![("PATH".into(), odd)] };
        let unit = Manager::Systemd.definition(&service);
        assert!(
            unit.contains(r#"ExecStart="/a \"b\" 5%% $$c & <d>" "run""#)
                && unit.contains(r#"Environment="PATH=/a \"b\" 5%% $c & <d>""#)
        );
        assert_eq!(
            Manager::Launchd.definition(&service).matches(r#"<string>/a "b" 5% $c &amp; &lt;d&gt;</string>"#).count(),
            3
        );
    }
}
