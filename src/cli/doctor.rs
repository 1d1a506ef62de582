use super::{Place, failed, say};
use crate::setup::doctor::{Grade, examine};

#[derive(clap::Args)]
pub struct Arguments {
    /// Check this project alone, and rehearse its set-up, a commit and its checks in a scratch workspace
    project: Option<String>,
    #[command(flatten)]
    place: Place,
}

pub async fn doctor(arguments: Arguments) -> miette::Result<bool> {
    let chapters = examine(&arguments.place.settings()?, arguments.project.as_deref()).await.map_err(failed)?;
    for (subject, findings) in &chapters {
        say(subject);
        for (grade, text) in findings {
            let mark = match grade {
                Grade::Fine => '✓',
                Grade::Doubtful => '!',
                Grade::Wrong => '✗',
                Grade::Said => '·',
            };
            say(&format!("  {mark} {}", text.replace('\n', "\n      ")));
        }
    }
    let wrong = chapters.iter().flat_map(|(_, findings)| findings).filter(|(grade, _)| *grade == Grade::Wrong).count();
    say(&if wrong == 0 {
        "\nReady for `downbeat run`.".into()
    } else {
        format!("\n{} to mend.", crate::model::text::count(wrong, "thing"))
    });
    Ok(wrong == 0)
}
