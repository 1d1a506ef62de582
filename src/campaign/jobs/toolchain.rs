//! What a job takes from whoever submits it.

use crate::model::text::digest;
use std::{collections::BTreeMap, env, os::unix::fs::MetadataExt, path::Path, sync::LazyLock};

const TOOLS: [&str; 22] = [
    "sh", "cc", "c++", "gcc", "clang", "ld", "make", "cmake", "cargo", "rustc", "go", "node", "npm", "pnpm", "python",
    "python3", "ruby", "java", "mvn", "dotnet", "swift", "zig",
];
/// These choose a toolchain or change what it does.
const CHOOSING: [&str; 10] = [
    "CARGO_HOME",
    "RUSTUP_HOME",
    "RUSTUP_TOOLCHAIN",
    "GOROOT",
    "GOPATH",
    "JAVA_HOME",
    "VIRTUAL_ENV",
    "PYENV_ROOT",
    "PYENV_VERSION",
    "HOME",
];
/// These only let it work.
const ENABLING: [&str; 13] = [
    "PATH",
    "USER",
    "LOGNAME",
    "LANG",
    "TMPDIR",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "DEVELOPER_DIR",
];

pub fn inherited() -> BTreeMap<String, String> {
    CHOOSING.iter().chain(&ENABLING).filter_map(|name| Some((name.to_string(), env::var(name).ok()?))).collect()
}

fn stamp(file: &Path) -> Option<String> {
    let about = file.metadata().ok().filter(|about| about.is_file())?;
    Some(format!("{:?} {} {} {}", file.canonicalize().ok()?, about.size(), about.mtime(), about.mtime_nsec()))
}

fn on_path(program: &str) -> Option<String> {
    env::split_paths(&env::var_os("PATH")?)
        .filter(|folder| folder.is_absolute())
        .find_map(|folder| stamp(&folder.join(program)))
}

/// Changes with the machine, the usual compilers, and any program that `command` names. It runs none of them.
pub fn fingerprint(command: &str) -> String {
    static USUAL: LazyLock<String> = LazyLock::new(|| {
        // rustup's programs on the PATH stay the same when the compiler behind them changes.
        let rustup = env::var_os("RUSTUP_HOME").map_or(env::home_dir().unwrap_or_default().join(".rustup"), Into::into);
        let compilers =
            rustup.join("toolchains").read_dir().into_iter().flatten().flatten().map(|it| it.path().join("bin/rustc"));
        let rust = std::collections::BTreeSet::from_iter(
            compilers.chain([rustup.join("settings.toml")]).filter_map(|it| stamp(&it)),
        );
        format!("{:?} {:?} {:?} {rust:?}", nix::unistd::gethostname(), CHOOSING.map(env::var_os), TOOLS.map(on_path))
    });
    let words = command.split(|c: char| c.is_whitespace() || ";&|()'\"".contains(c));
    let programs: Vec<String> =
        words.filter(|word| !word.is_empty() && !word.contains('/')).take(100).filter_map(on_path).collect();
    digest(&format!("{} {programs:?}", *USUAL))
}
