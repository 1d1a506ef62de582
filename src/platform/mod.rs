//! All that differs between Linux and macOS. Nothing elsewhere asks which it is on.

pub mod cores;
pub mod service;

use std::{
    ffi::OsStr,
    path::Path,
    process::{Command, Stdio},
};

pub const IS_LINUX: bool = cfg!(target_os = "linux");

/// Shows a page or a file in the user's browser, if there is one.
pub fn open(target: impl AsRef<OsStr>) {
    let mut opener = Command::new(if IS_LINUX { "xdg-open" } else { "open" });
    let _no_browser = opener.arg(target).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
}

/// Commands that keep the machine from idle sleep until their standard input closes. None on battery.
pub fn sleep_blockers() -> Vec<Vec<&'static str>> {
    let inhibit = |what| vec!["systemd-inhibit", what, "--who=Downbeat", "--why=Agents are at work", "cat"];
    match IS_LINUX {
        // macOS itself honours this on mains power only.
        false => vec![vec!["caffeinate", "-s", "cat"]],
        true if is_on_battery(Path::new("/sys/class/power_supply")) => Vec::new(),
        // Desktops ignore the first, and a service may not be allowed the second.
        true => vec![inhibit("--what=idle"), inhibit("--what=sleep")],
    }
}

/// A mouse has a battery too, whose scope is the device.
fn is_on_battery(supplies: &Path) -> bool {
    supplies.read_dir().into_iter().flatten().flatten().any(|supply| {
        let says = |file: &str, word: &str| {
            std::fs::read_to_string(supply.path().join(file)).is_ok_and(|it| it.trim() == word)
        };
        says("status", "Discharging") && !says("scope", "Device")
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_machines_own_battery_counts() {
        let supplies = tempfile::tempdir().unwrap();
        let set = |path: &str, text: &str| {
            std::fs::create_dir_all(supplies.path().join(path).parent().unwrap()).unwrap();
            std::fs::write(supplies.path().join(path), text).unwrap();
            super::is_on_battery(supplies.path())
        };
        let steps = [
            ("mouse/scope", "Device\n"),
            ("mouse/status", "Discharging\n"),
            ("BAT0/status", "Full\n"),
            ("BAT0/status", "Discharging\n"),
        ];
        assert_eq!(steps.map(|(path, text)| set(path, text)), [false, false, false, true]);
    }
}
