//! `campaign run`.

use super::Arguments;
use crate::{
    campaign::{Home, command, refuse, setup, state, views::Report},
    model::*,
    settings::Settings,
    supervisor,
    workspace::Folders,
};
use serde_json::json;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Run {
    /// What is to be true in the end. Without it, the campaign goes on from where it stands
    #[arg(value_parser = state::reason)]
    goal: Vec<String>,
    /// Take roles, limits, `setup` and the Codex command from this configuration
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Run {
    pub fn run(&self, it: &Arguments) -> Outcome<Report> {
        let goal = Some(self.goal.join(" ")).filter(|goal| !goal.is_empty());
        let home: Home = match (&goal, setup::is_there(&it.folder, it.campaign.as_deref())?) {
            (_, true) => it.lead()?,
            (Some(_), false) => setup::init(&it.folder, it.campaign.clone(), None, false)?,
            (None, false) => {
                return refuse(format!("There is no campaign here yet. Begin one with `{}`.", command("run GOAL")));
            }
        };
        let (name, folder) = (home.name().to_owned(), home.git.root.join(home.path("")));
        let is_empty = home.state.quests.is_empty();
        drop(home);
        let explain = |report: miette::Report| Failure::Refused(crate::settings::explain(&report));
        let settings = Settings::of_campaign(&name, &folder, self.config.as_deref()).map_err(explain)?;
        crate::cli::start_logging(&Folders::create(&settings.data_dir)?.private().join("log"), None)
            .map_err(explain)?;
        let left = crate::cli::block_on(async {
            Ok(supervisor::lead(settings, goal.clone(), crate::cli::stop_signal()?).await)
        });
        let again = command("run");
        Ok(match left.map_err(explain)?? {
            None => Report::new(format!("\nStopped. `{again}` goes on."), json!({"stopped": true})).exiting(3),
            Some(left) if !left.is_empty() => {
                let text = format!("\nThis waits for you. `{again}` goes on.\n  {}", left.join("\n  "));
                Report::new(text, json!({"left": left})).exiting(3)
            }
            Some(_) if is_empty && it.home()?.state.quests.is_empty() => {
                return refuse(format!("{name} has no quest. Give it a goal with `{}`.", command("run GOAL")));
            }
            Some(_) => {
                Report::new(format!("\nNo quest is left. `{}` shows what landed.", command("map")), json!({"left": []}))
            }
        })
    }
}
