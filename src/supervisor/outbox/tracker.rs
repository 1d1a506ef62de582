//! Effects on Linear.

use super::super::{
    hub::{Hub, Project},
    tracker::refresh,
};
use crate::{
    linear::{Linear, NewIssue, own_id},
    model::*,
    store::{Along, Queued},
};
use std::path::Path;

pub(super) async fn write(
    hub: &Hub,
    job: &Queued,
    task: &Task,
    project: &Project,
    write: &TrackerWrite,
) -> Outcome<Option<Event>> {
    let (id, linear) = (task.id(), &project.tracker.linear);
    match write {
        TrackerWrite::Move(asked) => {
            // Linear has no compare-and-set, so this is as near as it gets.
            refresh(hub, linear, std::slice::from_ref(id)).await?;
            if hub.look(id, |view| view.still_wants(asked))? {
                let moved_at = linear.set_state(id, &asked.to.id).await?;
                let known = hub.task(id)?.0.issue.clone();
                let issue =
                    Issue { state: asked.to.clone(), updated_at: moved_at.unwrap_or(known.updated_at), ..known };
                hub.tell(id, Event::Issue(Box::new(issue)))?;
            }
            return Ok(Some(Event::Moved));
        }
        TrackerWrite::Reply { author, reply } => {
            let mut body = format!("**{}** wrote in Slack:\n\n{}", author.name, reply.text);
            for file in &reply.files {
                let name = file.file_name().unwrap_or_default().to_string_lossy();
                body += &match linear.upload(file).await {
                    Ok(url) => format!("\n\n{}", embedded(file, &url)),
                    Err(Failure::Refused(why)) => {
                        hub.queue(
                            Some(id),
                            Along::Once(&format!("{} {name}", job.key)),
                            Notice::Trouble(format!("{name} was left out of the comment. {why}")),
                        )?;
                        String::new()
                    }
                    Err(failure) => return Err(failure),
                };
            }
            comment_or_edit(linear, task, project, reply, &body).await?;
            let tick = ChatWrite::React { ts: Some(reply.ts.clone()), name: "white_check_mark".into(), on: true };
            hub.queue(Some(id), Along::Once(&format!("stored {}", reply.ts)), tick)?;
        }
        TrackerWrite::Comment(body) => linear.comment(&own_id(&job.key), id, body).await?,
        TrackerWrite::Attach(pull) => linear.attach(id, &pull.url, &format!("Pull request #{}", pull.number)).await?,
        TrackerWrite::Share { file, caption } => {
            let url = linear.upload(file).await?;
            linear.comment(&own_id(&job.key), id, &format!("{caption}\n\n{}", embedded(file, &url))).await?;
            return Ok(Some(Event::Shared { caption: caption.clone(), url }));
        }
        TrackerWrite::FollowUp { title, body, blocks } => {
            let backlog = task.issue.states.iter().find(|state| state.kind == StateKind::Backlog);
            let backlog = backlog.ok_or_else(|| {
                Failure::Refused(format!("“{title}” was not filed, as the team has no Backlog state."))
            })?;
            let description = format!("{body}\n\nFound while working on {}.", task.issue.url);
            let new = NewIssue {
                cause: &format!("{} {title}", id.0),
                team: &task.issue.team,
                project: &project.info.id,
                state: &backlog.id,
                title,
                description: &description,
            };
            linear.relate(id, &linear.create_issue(new).await?.id, *blocks).await?;
        }
    }
    Ok(None)
}

async fn comment_or_edit(linear: &Linear, task: &Task, project: &Project, reply: &Reply, body: &str) -> Outcome {
    // An edit can be the first that Linear hears of a reply, as when its `//` was taken off.
    if reply.edit.is_some() {
        match linear.edit_comment(&reply.comment, body).await {
            Err(Failure::Refused(_)) => {}
            edited => return edited,
        }
    }
    let parent = if project.rules().is_managed() { None } else { linear.workpad(task.id()).await? };
    linear.relay(&reply.comment, task.id(), body, parent, Some(reply.at)).await
}

fn embedded(file: &Path, url: &str) -> String {
    let is_shown = mime_guess::from_path(file).iter().any(|kind| ["image", "video"].contains(&kind.type_().as_str()));
    format!("{}[{}]({url})", if is_shown { "!" } else { "" }, file.file_name().unwrap_or_default().to_string_lossy())
}
