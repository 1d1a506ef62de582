//! `downbeat campaign`, driven from a shell as its users do, in real repositories.

mod camp;
mod gate;
mod jobs;
mod landing;
mod quests;
mod reviews;
