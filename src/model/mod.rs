//! The plain data that every other module shares.
//!
//! Nothing here knows a protocol, reads a clock or touches a disk. A [`Task`] is all that is
//! known about one issue; an [`Event`] tells it something new, and an [`Effect`] is a write
//! that it asks of the outside world.

mod desk;
mod effect;
mod event;
mod failure;
mod heard;
mod issue;
mod notice;
mod pull;
mod task;
pub mod text;

pub use desk::*;
pub use effect::*;
pub use event::*;
pub use failure::*;
pub use heard::*;
pub use issue::*;
pub use notice::*;
pub use pull::*;
pub use task::*;
