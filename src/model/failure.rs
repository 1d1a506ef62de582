use std::time::Duration;

/// Why something outside Downbeat did not work, sorted by what can be done about it.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Failure {
    /// May work later. A write that ends so may have happened all the same.
    #[error("{0}")]
    Passing(String),
    /// The service asked for a pause.
    #[error("{0}")]
    Limited(String, Duration),
    /// The credential is wrong, which only the operator can mend.
    #[error("{0}")]
    Unauthorized(String),
    /// Asking again would get the same answer.
    #[error("{0}")]
    Refused(String),
}

pub type Outcome<T = ()> = Result<T, Failure>;

pub fn refuse<T>(why: impl Into<String>) -> Outcome<T> {
    Err(Failure::Refused(why.into()))
}

impl Failure {
    /// Whether waiting, without anyone's help, may be enough.
    pub fn passes(&self) -> bool {
        matches!(self, Self::Passing(_) | Self::Limited(..))
    }

    /// A passing failure that names the whole chain of causes.
    pub fn passing(doing: impl std::fmt::Display, error: &dyn std::error::Error) -> Self {
        let mut message = doing.to_string();
        for cause in std::iter::successors(Some(error), |cause| cause.source()) {
            let cause = cause.to_string();
            let cause = cause.lines().next().unwrap_or_default();
            if !message.contains(cause) {
                message = format!("{message}: {cause}");
            }
        }
        Self::Passing(message)
    }
}

/// Says what was being done when a library call failed.
pub trait During<T> {
    fn during(self, doing: impl std::fmt::Display) -> Outcome<T>;
}

impl<T, E: std::error::Error> During<T> for Result<T, E> {
    fn during(self, doing: impl std::fmt::Display) -> Outcome<T> {
        self.map_err(|error| Failure::passing(doing, &error))
    }
}
