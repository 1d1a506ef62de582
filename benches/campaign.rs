//! Times campaign's commands with 500 quests and 5,000 jobs. `docs/performance.md` has the figures.

use std::{path::Path, process::Command, time::Instant};

/// Of 500 quests, 400 land, 30 are under way and 70 are planned. The repository has 2,000 files.
const SET_UP: &str = r#"
git init -q -b main . && git config user.name Ana && git config user.email ana@acme.example
git commit -q --allow-empty -m Begin && campaign init --name big
for n in $(seq 500); do
  if test $n = 401; then
    for folder in $(seq 100); do mkdir -p src/$folder; for file in $(seq 20); do seq $file 200 > src/$folder/$file; done; done
    git add src && git commit -qm Grow
  fi
  campaign new q$n --title "Quest $n" --risk low --files "q$n/*" --check test=true --milestone M$((n / 50))
  printf '## Acceptance criteria\n- A1 It works\n' > .campaign/big/quests/q$n.md
  test $n -gt 430 && { git commit -qam criteria; continue; }
  campaign start q$n
  (cd ../big-wt/big/q$n; mkdir q$n; touch q$n/file; git add .; git commit -qm work; campaign verify q$n
   echo "| A1 | $(campaign job submit -- true) |" >> .campaign/big/journal/q$n.md; git commit -qam evidence)
  campaign wait --quest q$n
  test $n -gt 400 || campaign land q$n
done
for n in $(seq 4570); do campaign job submit --quest q$((401 + n % 30)) --unversioned --level none -- "true $n"; done
campaign wait
git init -q ../small && git -C ../small -c user.name=Ana -c user.email=ana@acme.example commit -q --allow-empty -m Begin
"#;

fn shell(folder: &Path, script: &str) -> f64 {
    let (began, mut shell) = (Instant::now(), Command::new("sh"));
    shell.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
    let done = shell
        .env("CAMPAIGN_JOBS", folder.join("jobs"))
        .args(["-ec", script])
        .current_dir(folder.join("big"))
        .output()
        .unwrap();
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    began.elapsed().as_secs_f64() * 1000.0
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_downbeat"), folder.path().join("campaign")).unwrap();
    std::fs::create_dir(folder.path().join("big")).unwrap();
    shell(folder.path(), SET_UP);
    let job = "job submit --sync --force";
    let jobs = [format!("-C ../small {job} -- true"), format!("{job} -- true"), format!("{job} --slot warm -- true")];
    for arguments in
        ["status", "status q430", "check", "brief", "map"].into_iter().chain(jobs.iter().map(String::as_str))
    {
        let mut times: Vec<f64> = (0..11).map(|_| shell(folder.path(), &format!("campaign {arguments}"))).collect();
        times.sort_by(f64::total_cmp);
        println!("campaign {arguments}: {:.0} ms", times[5]);
    }
}
