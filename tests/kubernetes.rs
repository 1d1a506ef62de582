//! Agents in the cluster of the current kubeconfig, with the rights of `deploy/rights.yaml`. docs/scaling.md says how to run this.

#[allow(dead_code, unused_imports)]
#[path = "stories/day.rs"]
mod day;
#[path = "stories/journey.rs"]
mod journey;

use day::*;
use journey::*;
use std::process::Command;
use tokio::net::{TcpListener, TcpStream};

/// A namespace for one test.
struct Space(String);

impl Drop for Space {
    fn drop(&mut self) {
        self.kubectl(&format!("delete namespace {} --wait=false", self.0));
    }
}

impl Space {
    fn kubectl(&self, arguments: &str) -> String {
        let done = Command::new("sh").args(["-c", &format!("kubectl -n {} {arguments}", self.0)]).output().unwrap();
        assert!(done.status.success() || std::thread::panicking(), "{}", String::from_utf8_lossy(&done.stderr));
        String::from_utf8_lossy(&done.stdout).trim().into()
    }

    async fn comes_to_hold(&self, day: &Day, kinds: &str, count: usize) {
        let mut found = String::new();
        for _ in 0..120 {
            found = self.kubectl(&format!("get {kinds} -o name"));
            if found.lines().count() == count {
                return;
            }
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
        }
        panic!("not {count}: {found}\n{}", day.world.log());
    }
}

/// `level` is the namespace's Pod Security Standard.
async fn in_cluster(level: &str, settings: &str) -> (Day, Space) {
    let (mut day, space) = (Day::new().await, Space(format!("downbeat-test-{:x}", fastrand::u32(..))));
    let name = &space.0;
    space.kubectl(&format!(
        "create namespace {name} && kubectl label namespace {name} pod-security.kubernetes.io/enforce={level}"
    ));
    space.kubectl("apply -f deploy/rights.yaml");
    space.kubectl("wait --for=create serviceaccount/default");
    let mut config: Value = serde_json::from_str(&space.kubectl("config view --minify --flatten -o json")).unwrap();
    config["users"][0]["user"] = json!({"token": space.kubectl("create token downbeat")});
    day.write("kubeconfig", &config.to_string());
    day.env.push(("KUBECONFIG", day.path("kubeconfig").display().to_string()));

    let address = std::env::var("NODE_IP").expect("NODE_IP, at which pods reach this machine");
    let (door, model) = (TcpListener::bind((address, 0)).await.unwrap(), day.world.url.replace("http://", ""));
    day.write(
        "login/config.toml",
        &day.read("home/.codex/config.toml").replace(&model, &door.local_addr().unwrap().to_string()),
    );
    tokio::spawn(async move {
        while let Ok((mut pod, _)) = door.accept().await {
            let mut model = TcpStream::connect(&model).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut pod, &mut model).await });
        }
    });
    space.kubectl(&format!("create secret generic codex --from-file={}", day.path("login").display()));
    day.set(&format!("codex.command = 'codex app-server'\nworker.kubernetes = {{namespace = '{name}', image = 'downbeat-agent:test', secret = 'codex'}}"));
    day.set(settings);
    (day, space)
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn an_issue_travels_through_restricted_pods() {
    let (mut day, space) = in_cluster("restricted", SETTINGS).await;
    space.kubectl("apply --dry-run=server --warnings-as-errors -f deploy/downbeat.yaml");
    travel(&mut day, Some("Kubernetes")).await;
    space.comes_to_hold(&day, "pods,pvc", 0).await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn a_deleted_pod_is_named_and_its_volume_outlasts_it_and_a_kill() {
    let (mut day, space) = in_cluster("restricted", "").await;
    day.start().await;
    let key = at_work(&day).await;
    day.will(
        &key,
        [Step::run("echo seen $(ls /var/run/secrets 2>/dev/null; cat /proc/*/environ | grep -a stand''in).")],
    );
    day.hears(&key, "seen .").await;
    space.kubectl("delete pods --all --wait=false");
    day.thread_says(&key, "Its pod was deleted").await;
    day.hears(&key, "is in your hands").await;

    day.stop(Signal::SIGKILL).await;
    day.with(|it| it.model.requests.clear());
    day.start().await;
    goes_on_and_is_saved(&day, &key).await;
    space.comes_to_hold(&day, "pods,pvc", 0).await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn the_card_says_why_a_pod_does_not_start() {
    let (mut day, space) = in_cluster("restricted", "worker.kubernetes.pod_template = 'pod.yaml'").await;
    day.write("pod.yaml", "spec:\n  nodeSelector: {absent: 'yes'}");
    day.start().await;
    let key = day.issue("Fix the login", "Todo");
    day.card_says(&key, "didn't match Pod's node affinity").await;
    day.stop(Signal::SIGKILL).await;

    day.write(
        "pod.yaml",
        "spec:\n  containers: [{name: agent, image: 'downbeat-absent:test', imagePullPolicy: Never}]",
    );
    day.start().await;
    day.click(&day.card_says(&key, "Its image cannot be pulled").await, "Stop");
    space.comes_to_hold(&day, "pods", 0).await;
}

#[tokio::test]
#[ignore = "needs a cluster"]
async fn without_seccomp_codexs_sandbox_also_hides_its_login() {
    let (mut day, _space) = in_cluster("privileged", "worker.kubernetes.pod_template = 'pod.yaml'").await;
    day.write("pod.yaml", "spec:\n  securityContext: {seccompProfile: {type: Unconfined}}");
    day.save();
    assert!(day.cli(&["doctor"], 0).await.contains("its sandbox works"));
    day.start().await;
    let key = day
        .begin([Step::run("echo seen $(cat /login/config.toml $CODEX_HOME/config.toml README.md 2>/dev/null).")])
        .await;
    day.hears(&key, "seen Hello.").await;
}
