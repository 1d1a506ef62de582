//! A repository called `shop`, with a campaign, and short words for what people do there.

use serde_json::Value;
use std::{
    path::PathBuf,
    process::Command,
    time::{Duration, Instant},
};

/// For every script. `quest ID [OPTION…]` starts a quest that owns the folder of its name.
const WORDS: &str = r#"
criteria() { id=$1; shift; { echo '## Acceptance criteria'; printf -- '- %s\n' "$@"; } > ".campaign/shop/quests/$id.md"; }
plan() { id=$1; shift; campaign new "$id" --title "The $id" --files "$id/*" --check "test=test -e $id/ok" "$@"; criteria "$id" 'A1 It works'; }
quest() { plan "$@"; campaign start "$1"; }
on() { (cd "$HOME/shop-wt/shop/$1"; eval "$2"; git add -A; git commit -q --allow-empty -m work); }
row() { on "$1" "echo '| $2 | $3 |' >> .campaign/shop/journal/$1.md"; }
build() { on "$1" "mkdir -p $1; echo ok > $1/ok"; }
prove() { campaign verify "$1"; row "$1" A1 "$(campaign job submit --quest "$1" -- test -e "$1/ok")"; campaign wait --quest "$1"; }
review() { mkdir -p .campaign/shop/reviews
  printf 'Commit: %s\nVerdict: %s\n## Findings\n%s\n' "$(git rev-parse "quest/shop/$1")" "$2" "$3" > ".campaign/shop/reviews/$1-${4:-correctness}.md"; }
approve() { review "$1" APPROVE '' "$2"; campaign accept "$1" "${2:-correctness}"; }
ready() { quest "$@"; build "$1"; prove "$1"; approve "$1"; }
"#;

pub struct Camp {
    pub home: PathBuf,
    _folder: tempfile::TempDir,
}

impl Camp {
    pub fn empty() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().canonicalize().unwrap();
        std::fs::create_dir(home.join("bin")).unwrap();
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_downbeat"), home.join("bin/campaign")).unwrap();
        std::fs::write(
            home.join(".gitconfig"),
            "[user]\nname = Ana\nemail = ana@acme.example\n[init]\ndefaultBranch = main\n",
        )
        .unwrap();
        Self { home, _folder: folder }
    }

    pub fn new(script: &str) -> Self {
        let camp = Self::empty();
        camp.ok("git init -q shop; cd shop; echo build > .gitignore; git add .; git commit -qm Begin; campaign init");
        camp.ok(script);
        camp
    }

    pub fn shell(&self, script: &str) -> Command {
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", &format!("{WORDS}\ncd shop 2>/dev/null || true\n{script}")])
            .current_dir(&self.home)
            .env_clear();
        shell.env("PATH", format!("{}/bin:{}", self.home.display(), std::env::var("PATH").unwrap()));
        shell.env("HOME", &self.home).env("CAMPAIGN_JOBS", self.home.join("jobs")).env("GIT_CONFIG_NOSYSTEM", "1");
        shell
    }

    /// Its exit code, and all that it printed.
    pub fn run(&self, script: &str) -> (i32, String) {
        let done = self.shell(script).output().unwrap();
        (done.status.code().unwrap_or(-1), String::from_utf8_lossy(&[done.stdout, done.stderr].concat()).trim().into())
    }

    #[track_caller]
    pub fn exits(&self, code: i32, script: &str, part: &str) -> String {
        let (actual, printed) = self.run(script);
        assert!(
            actual == code && printed.contains(part),
            "`{script}` exited with {actual}, and {part:?} was expected in:\n{printed}"
        );
        printed
    }

    #[track_caller]
    pub fn ok(&self, script: &str) -> String {
        self.exits(0, script, "")
    }

    #[track_caller]
    pub fn says(&self, script: &str, part: &str) -> String {
        self.exits(0, script, part)
    }

    #[track_caller]
    pub fn refuses(&self, script: &str, part: &str) -> String {
        self.exits(2, script, part)
    }

    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("campaign --json {arguments}")).1).unwrap()
    }

    /// The kinds of gap that keep a quest from landing, with main left as it was.
    #[track_caller]
    pub fn held(&self, arguments: &str) -> Vec<String> {
        let (before, answer) = (self.ok("git rev-parse main"), self.json(&format!("land {arguments}")));
        assert_eq!(self.ok("git rev-parse main"), before, "{answer}");
        answer["gaps"]
            .as_array()
            .unwrap_or_else(|| panic!("{answer}"))
            .iter()
            .map(|gap| gap["kind"].as_str().unwrap().into())
            .collect()
    }

    #[track_caller]
    pub fn until(&self, script: &str) {
        let began = Instant::now();
        while self.run(script).0 != 0 {
            assert!(began.elapsed() < Duration::from_secs(45), "`{script}` never held");
            std::thread::sleep(Duration::from_millis(30));
        }
    }
}

impl Drop for Camp {
    fn drop(&mut self) {
        self.run("for job in $(campaign job list --all | awk '/ (queued|running) / {print $1}' | sort -r); do campaign job cancel $job; done");
    }
}
