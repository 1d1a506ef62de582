//! Keeps jobs off each other's cores, and lets no process slip away. Only Linux can do either.

pub const ADOPTS_ORPHANS: bool = super::IS_LINUX;

#[derive(Clone, Copy)]
pub struct Machine {
    pub cores: usize,
    pub can_reserve_cores: bool,
}

impl Machine {
    pub fn here() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self { cores, can_reserve_cores: super::IS_LINUX && cores > 1 }
    }
}

#[cfg(not(target_os = "linux"))]
pub use elsewhere::*;
#[cfg(target_os = "linux")]
pub use linux::*;

#[cfg(target_os = "linux")]
mod linux {
    use nix::{
        sched::{CpuSet, sched_getaffinity, sched_setaffinity},
        sys::{signal, wait::waitpid},
        unistd::Pid,
    };

    /// The upper half of this process's cores is for a strict job, and the rest for the others.
    fn half(reserved: bool) -> CpuSet {
        let (own, mut half) = (sched_getaffinity(Pid::from_raw(0)).unwrap_or_default(), CpuSet::new());
        let cores: Vec<usize> = (0..CpuSet::count()).filter(|core| own.is_set(*core) == Ok(true)).collect();
        let (shared, upper) = cores.split_at(cores.len().div_ceil(2));
        if reserved { upper } else { shared }.iter().for_each(|core| _ = half.set(*core));
        half
    }

    fn numbers(text: &str) -> Vec<Pid> {
        text.split_whitespace().filter_map(|word| word.parse().ok()).map(Pid::from_raw).collect()
    }

    fn threads(process: Pid) -> Vec<Pid> {
        let entries = std::fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
        entries.flat_map(|entry| numbers(&entry.file_name().to_string_lossy())).collect()
    }

    fn children(process: Pid) -> Vec<Pid> {
        let listed =
            |thread| std::fs::read_to_string(format!("/proc/{process}/task/{thread}/children")).unwrap_or_default();
        threads(process).into_iter().flat_map(|thread| numbers(&listed(thread))).collect()
    }

    /// Moves this process, and all that it has started, to one half of the cores.
    pub fn pin(reserved: bool) {
        let (cores, mut processes) = (half(reserved), vec![Pid::this()]);
        while let Some(process) = processes.pop() {
            threads(process).into_iter().for_each(|thread| _ = sched_setaffinity(thread, &cores));
            processes.extend(children(process));
        }
    }

    /// Makes this process the parent of whatever its children leave behind.
    pub fn adopt_orphans() {
        let _too_old_a_kernel = nix::sys::prctl::set_child_subreaper(true);
    }

    /// Finds even a daemon that has dropped its environment.
    pub fn kill_orphans(except: u32) {
        while let Some(orphan) = children(Pid::this()).into_iter().find(|child| child.as_raw() as u32 != except) {
            if signal::kill(orphan, signal::SIGKILL).and_then(|()| waitpid(orphan, None)).is_err() {
                return;
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod elsewhere {
    pub fn pin(_reserved: bool) {}
    pub fn adopt_orphans() {}
    pub fn kill_orphans(_except: u32) {}
}
