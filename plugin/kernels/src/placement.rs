//! Which CPU a thread runs on.
//!
//! Linux often wakes a thread on the CPU of its waker, most of all in a virtual machine, and never moves one that is
//! soon asleep again. A worker left there would be no help to its caller for good.

pub(crate) use system::{current_cpu, leave_cpu};

#[cfg(target_os = "linux")]
mod system {
    use libc::{CPU_CLR, CPU_SETSIZE, cpu_set_t, sched_getaffinity, sched_getcpu, sched_setaffinity};

    pub fn current_cpu() -> Option<usize> {
        // Miri lacks the call. With every thread on one CPU, it checks the others.
        if cfg!(miri) {
            return Some(0);
        }
        // SAFETY: the call has no conditions.
        unsafe { sched_getcpu() }.try_into().ok()
    }

    /// Moves this thread to another of its allowed CPUs, if it has one, and leaves it free to come back.
    pub fn leave_cpu(cpu: usize) {
        // SAFETY: zeros are an empty set, and each call is given a set of the stated size. Thread zero is this one.
        unsafe {
            let mut allowed: cpu_set_t = std::mem::zeroed();
            if cpu < CPU_SETSIZE as usize && sched_getaffinity(0, size_of::<cpu_set_t>(), &mut allowed) == 0 {
                let mut others = allowed;
                CPU_CLR(cpu, &mut others);
                if sched_setaffinity(0, size_of::<cpu_set_t>(), &others) == 0 {
                    sched_setaffinity(0, size_of::<cpu_set_t>(), &allowed);
                }
            }
        }
    }

    #[test]
    fn leaving_a_cpu_keeps_the_threads_affinity() {
        let allowed = || {
            let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
            status.lines().find(|line| line.starts_with("Cpus_allowed:")).unwrap().to_owned()
        };
        let before = allowed();
        [current_cpu().unwrap(), 5000].into_iter().for_each(leave_cpu);
        assert_eq!(allowed(), before);
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub fn current_cpu() -> Option<usize> {
        None
    }

    pub fn leave_cpu(_: usize) {}
}
