//! The wall clock. Unlike tokio's, it runs on while the machine sleeps.

use jiff::Timestamp;

pub fn now() -> Timestamp {
    #[cfg(test)]
    if let Some((then, instant)) = SIMULATED.get() {
        return then + instant.elapsed();
    }
    Timestamp::now()
}

pub fn local() -> jiff::civil::DateTime {
    jiff::tz::TimeZone::system().to_datetime(now())
}

#[cfg(test)]
thread_local! {
    static SIMULATED: std::cell::Cell<Option<(Timestamp, tokio::time::Instant)>> = const { std::cell::Cell::new(None) };
}

/// From here on, this thread's wall clock follows tokio's paused one.
#[cfg(test)]
pub fn set(now: Timestamp) {
    SIMULATED.set(Some((now, tokio::time::Instant::now())));
}
