//! Getting ready to run: `init` writes the settings, and `doctor` tries them.

pub mod doctor;
mod files;
pub mod init;
mod rehearsal;
