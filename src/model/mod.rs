//! The plain data that every other module shares.
//!
//! Nothing here knows a protocol, reads a clock or touches a disk. A [`Task`] is all that is
//! known about one issue; an [`Event`] tells it something new, and an [`Effect`] is a write
//! that it asks of the outside world.

pub mod criteria;
mod desk;
pub mod documents;
mod effect;
mod event;
mod failure;
pub mod files;
mod gate;
mod heard;
mod issue;
mod notice;
mod plan;
mod pull;
mod task;
pub mod text;
mod words;

pub use desk::*;
pub use effect::*;
pub use event::*;
pub use failure::*;
pub use gate::*;
pub use heard::*;
pub use issue::*;
pub use notice::*;
pub use plan::*;
pub use pull::*;
pub use task::*;
pub use words::word;
pub(crate) use words::words;
